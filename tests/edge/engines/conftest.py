import pytest

from treescout.edge.bundle import REFERENCE
from treescout.edge.engines.reference import Reference


@pytest.fixture(scope="session")
def reference(bundle):
    return Reference.load(bundle.file(REFERENCE))
