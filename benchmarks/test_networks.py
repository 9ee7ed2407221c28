"""Each network alone, on each CPU engine."""

from functools import partial

import numpy as np
import pytest

from benchmarks.measuring import in_turn, table
from treescout.edge.engines.onnxruntime import open_session
from treescout.edge.engines.openvino import OpenVinoEngine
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


@pytest.mark.usefixtures("timed")
def test_against_timms_mobilevit(bundle, tmp_path):
    """At the default's input size, each at its best batch, and ours at its best precision. `xs` has random weights."""
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    from treescout.export.comparisons import comparison_bundle

    side, rng = bundle.manifest.treespecvit.input_px, np.random.default_rng(0)
    xs, _ = comparison_bundle("TreeSpecViT xs", bundle, ["int8"], tmp_path, side)
    network = timm.create_model("mobilevit_xs").eval()
    example, free = (torch.zeros(2, 3, side, side),), ({0: "batch"},)
    graph = torch.onnx.export(network, example, input_names=["images"], dynamic_shapes=free, verbose=False).model_proto
    session = open_session(graph.SerializeToString())
    engines = {
        (name, precision): OpenVinoEngine(each, precision)
        for name, each in (("lite", bundle), ("xs", xs))
        for precision in ("int8", "fp32")
    }

    works = {}
    for batch in (1, 8, 32):
        crops, floats = rng.integers(256, size=(batch, side, side, 3), dtype=np.uint8), torch.rand(batch, 3, side, side)
        works["PyTorch", batch] = partial(torch.inference_mode()(network), floats)
        works["ONNX Runtime", batch] = partial(session.run, None, {"images": floats.numpy()})
        works |= {(*key, batch): partial(engine.embed, crops) for key, engine in engines.items()}
    crop_ms = {key: 1000 * seconds / key[-1] for key, seconds in in_turn(works, 15).items()}
    best = {key[0]: key for key in sorted(crop_ms, key=crop_ms.get, reverse=True)}
    gains = {name: [crop_ms[best[peer]] / crop_ms[best[name]] for peer in ("PyTorch", "ONNX Runtime")] for name in best}
    rows = [[key, crop_ms[key], *gains[name]] for name, key in best.items()]
    table("A crop", ["Network and batch", "ms", "Times PyTorch's speed", "Times ONNX Runtime's"], rows)
    assert np.greater_equal(gains["lite"], (7, 4)).all()
    assert np.greater(gains["xs"], 1).all()
    if not np.greater_equal(gains["xs"], (3, 2)).all():
        pytest.xfail("`xs` is short of its target: see docs/performance.md")
