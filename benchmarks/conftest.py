import pytest

from tests.conftest import _private_cache, archive, bundle, data, database, filmed, flight  # noqa: F401


@pytest.fixture(scope="session")
def timed(pytestconfig):
    """For benchmarks that are too long to be run only to see that they work."""
    if pytestconfig.getoption("benchmark_disable"):
        pytest.skip("too long to run untimed")
