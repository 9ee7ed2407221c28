import os
import shutil
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

from treescout.edge.bundle import Bundle
from treescout.edge.engines.offline import import_onnxruntime
from treescout.simulation.flight import Survey
from treescout.workflows import run, simulate

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")
import_onnxruntime()  # with its reporting off, before a test or a library can import it plainly

SMALL_SURVEY = Survey(seed=3, size_m=(90, 70), image_px=(1000, 750), speed_m_s=16, wait_s=3)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREESCOUT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real flights and labels."""
    folder = os.environ.get("TREESCOUT_DATA")
    if not folder:
        pytest.skip("needs real data: set TREESCOUT_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def bundle():
    return Bundle.open()


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """A small simulated flight: `images/` and `truth.geojson`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("flight")
    simulate(folder, SMALL_SURVEY)
    return folder


@pytest.fixture(scope="session")
def filmed(flight, tmp_path_factory):
    """The same flight with `video/` as well. Tests must not change it."""
    pytest.importorskip("av", reason="needs the rehearsal extra")
    from treescout.simulation.recording import record

    folder = shutil.copytree(flight, tmp_path_factory.mktemp("filmed"), dirs_exist_ok=True)
    record(SMALL_SURVEY, folder / "video")
    return folder


@pytest.fixture(scope="session")
def mapped(flight, tmp_path_factory):
    """The map of that flight's stills."""
    out = tmp_path_factory.mktemp("mapped")
    run(flight / "images", out)
    return out


@pytest.fixture
def database():
    """The URL of a new, empty database."""
    server = os.environ.get("TREESCOUT_POSTGIS") or pytest.skip("needs a PostGIS server: see .ci/postgis")
    psycopg, name = pytest.importorskip("psycopg", reason="needs the postgis extra"), f"test_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {admin.info.dbname}_template")
        yield f"{server.rpartition('/')[0]}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["gpkg", "postgis"])
def archive(request, tmp_path):
    """The name of an archive that does not exist yet, in each kind of store."""
    return tmp_path / "archive.gpkg" if request.param == "gpkg" else request.getfixturevalue("database")


@pytest.fixture(scope="session")
def park():
    return SMALL_SURVEY.park()
