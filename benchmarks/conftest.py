from tests.conftest import _private_cache, bundle, data  # noqa: F401
