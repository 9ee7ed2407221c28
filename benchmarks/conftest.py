from contextlib import closing

import pytest

from benchmarks.inputs import film, film_4k, forest, kept, large_stills, orthomosaic, survey  # noqa: F401
from tests.conftest import _private_cache, archive, bundle, data, database, filmed, flight  # noqa: F401
from treescout.edge.buffer import Buffer
from treescout.edge.config import Config
from treescout.edge.engines.selection import open_engine
from treescout.edge.finder import CrownFinder
from treescout.edge.loop import Loop
from treescout.edge.progress import silent
from treescout.edge.sources.discovery import open_source


@pytest.fixture(scope="session")
def timed(pytestconfig):
    """For benchmarks that are too long to be run only to see that they work."""
    if pytestconfig.getoption("benchmark_disable"):
        pytest.skip("too long to run untimed")


@pytest.fixture(scope="session")
def brighton(data):  # noqa: F811
    return data / "flights/brighton-beach/images"


@pytest.fixture(scope="module")
def loop(bundle, tmp_path_factory):  # noqa: F811
    """Maps a source on a warm engine, from listing its files to the last commit, and returns the buffer's path."""
    card = bundle.manifest.finder

    def fly(source):
        with closing(Buffer.create(tmp_path_factory.mktemp("loop") / "buffer.sqlite", {})) as buffer:
            finder = CrownFinder(engine.crown_maps, card.gsd_m, card.threshold)
            Loop(finder, engine, buffer).run(open_source(source, Config(), bundle.manifest), silent)
        return buffer.path

    with open_engine(bundle) as engine:
        yield fly
