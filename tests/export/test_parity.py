# ruff: noqa: E402
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine, open_session
from treescout.edge.engines.reference import relative_error
from treescout.edge.manifest import Architecture
from treescout.export.graphs import treespecvit_graph
from treescout.model.finder.network import FinderNetwork
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.weights import load_weights


def in_pytorch(network, images):
    with torch.no_grad():
        return network(torch.from_numpy(np.ascontiguousarray(images))).numpy()


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-3), ("fp16", 0.03), ("int8", 0.15)])
def test_the_shipped_graphs_follow_the_shipped_weights_at_any_size(bundle, park, precision, limit):
    card, picture = bundle.manifest.treespecvit, park.orthophoto()
    finder, treespecvit = FinderNetwork(), TreeSpecViT(card.architecture)
    load_weights(finder, bundle.file("finder.safetensors"))
    load_weights(treespecvit, bundle.file("treespecvit.safetensors"))
    with OnnxRuntimeEngine(bundle, precision) as engine:
        for images in (picture[None, :256, :608], picture[None, :544, :288]):
            assert relative_error(engine.crown_maps(images), in_pytorch(finder, images)) < limit
        for count in (1, 5, 40):
            crops = np.array([picture[12 * at :, 15 * at :][: card.input_px, : card.input_px] for at in range(count)])
            assert relative_error(engine.embed(crops), in_pytorch(treespecvit, crops)) < limit


def test_xs_exports_at_the_papers_size(park):
    torch.manual_seed(0)
    network = TreeSpecViT(Architecture(variant="xs")).eval()
    for parameter in network.parameters():  # zeros would hide the transformers and FGF
        parameter.data += 0.02 * torch.randn_like(parameter)
    crops = np.array([park.orthophoto()[at : at + 224, :224] for at in (0, 100, 200)])
    graph = treespecvit_graph(network, 224).SerializeToString()
    assert relative_error(open_session(graph).run(None, {"images": crops})[0], in_pytorch(network, crops)) < 1e-3
    assert b"site-packages" not in graph
