"""Each network alone, on each CPU engine."""

import numpy as np
import pytest

from treescout.edge.engines.selection import open_engine
from treescout.edge.finder import CrownFinder
from treescout.simulation.park import make_park

BATCH = 16


@pytest.fixture(scope="module")
def megapixel():
    return make_park((102.4, 99.2), seed=11, gsd_m=0.1, trees_per_ha=150).orthophoto()


@pytest.fixture(
    params=[(name, precision) for name in ("openvino", "onnxruntime") for precision in ("int8", "fp32")], ids="-".join
)
def engine(request, bundle):
    with open_engine(bundle, *request.param) as opened:
        yield opened


@pytest.mark.benchmark(group="finder: one megapixel, with its outlines")
def test_finder(benchmark, engine, bundle, megapixel):
    card = bundle.manifest.finder
    assert len(benchmark(CrownFinder(engine.crown_maps, card.gsd_m, card.threshold).find, megapixel, card.gsd_m)) > 50


@pytest.mark.benchmark(group=f"TreeSpecViT: {BATCH} crops")
def test_treespecvit(benchmark, engine, bundle, megapixel):
    side = bundle.manifest.treespecvit.input_px
    crops = np.array([megapixel[50 * at :, 50 * at :][:side, :side] for at in range(BATCH)])
    assert len(benchmark(engine.embed, crops)) == BATCH
