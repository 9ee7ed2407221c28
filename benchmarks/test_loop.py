"""The whole loop, with its decoding and its commits, beside the cost of only opening the images."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np
import pytest

from tests.rasters import write_geotiff
from treescout.edge.buffer import Buffer
from treescout.edge.config import Config
from treescout.edge.engines.selection import open_engine
from treescout.edge.finder import CrownFinder
from treescout.edge.loop import Loop
from treescout.edge.progress import silent
from treescout.edge.sources.discovery import open_source
from treescout.simulation.park import make_park

ROUNDS = 7


@pytest.fixture
def time_loop(benchmark, bundle, tmp_path_factory):
    def timed(path):
        card = bundle.manifest.finder
        with open_engine(bundle) as engine:

            def fly():
                with closing(Buffer.create(tmp_path_factory.mktemp("loop") / "buffer.sqlite", {})) as buffer:
                    loop = Loop(CrownFinder(engine.crown_maps, card.gsd_m, card.threshold), engine, buffer)
                    loop.run(open_source(path, Config(), bundle.manifest), silent)
                return loop.trees

            return benchmark.pedantic(fly, rounds=ROUNDS, warmup_rounds=1)

    return timed


@pytest.mark.benchmark(group="Brighton: 18 stills of 9 megapixels")
def test_loop(time_loop, data):
    assert time_loop(data / "flights/brighton-beach/images") > 30


@pytest.mark.benchmark(group="Brighton: 18 stills of 9 megapixels")
def test_imread_on_two_threads(benchmark, data):
    paths = [str(path) for path in (data / "flights/brighton-beach/images").iterdir()]
    with ThreadPoolExecutor(2) as pool:
        shapes = benchmark.pedantic(lambda: list(pool.map(lambda path: cv2.imread(path).shape, paths)), rounds=ROUNDS)
    assert len(shapes) == 18


@pytest.mark.benchmark(group="An orthomosaic: 16 hectares at 5 cm")
def test_orthomosaic(time_loop, tmp_path):
    picture = np.tile(make_park((100, 100), seed=12, gsd_m=0.05).orthophoto(), (4, 4, 1))
    assert time_loop(write_geotiff(tmp_path / "ortho.tif", picture, gsd=0.05, tiled=True)) > 500
