"""The CPU engines keep one contract and give one answer."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from treescout.edge.engines.base import MAX_BATCH
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine, open_session
from treescout.edge.engines.reference import Reference, relative_error
from treescout.edge.engines.selection import BACK_ENDS, back_ends, open_engine


@pytest.fixture(params=["openvino", "onnxruntime"])
def name(request):
    if request.param not in back_ends():
        pytest.skip(f"{request.param} is not installed on this platform")
    return request.param


@pytest.fixture(scope="module")
def standard(bundle):
    with OnnxRuntimeEngine(bundle, "fp32") as engine:
        yield engine


def test_fp32_agrees_at_other_sizes_than_the_reference(name, bundle, reference, standard):
    images = np.tile(reference.images, (1, 1, 2, 1))[:, :96, :416]
    crops = np.resize(reference.crops[:7], (MAX_BATCH + 2, *reference.crops.shape[1:]))
    with open_engine(bundle, name, "fp32") as engine:
        np.testing.assert_allclose(engine.crown_maps(images), standard.crown_maps(images), atol=2e-3)
        np.testing.assert_allclose(engine.embed(crops), standard.embed(crops), atol=2e-3)
        assert engine.embed(crops[:0]).shape == (0, engine.card.embedding_size)


def test_int8_kernels_lose_no_more_than_the_graph_that_passed_the_gate(name, bundle, reference):
    """Without VNNI, x86 kernels saturate unless the quantizer leaves them room."""
    with BACK_ENDS[name](bundle, "int8") as engine:
        for network, infer, images, expected in (
            ("finder", engine.crown_maps, reference.images, reference.maps),
            ("treespecvit", engine.embed, reference.crops, reference.embeddings),
        ):
            session = open_session(bundle.graph(network, "int8").read_bytes(), literal=True)
            as_written = relative_error(session.run(None, {"images": images})[0], expected)
            assert relative_error(infer(images), expected) < 1.3 * as_written, network


def test_results_belong_to_the_caller(name, bundle, reference):
    with open_engine(bundle, name, "fp32") as engine:
        first = engine.embed(reference.crops[:2]), engine.crown_maps(reference.images)
        engine.embed(reference.crops[2:4]), engine.crown_maps(reference.images[:, ::-1])
    np.testing.assert_allclose(first[0], reference.embeddings[:2], atol=2e-3)
    np.testing.assert_allclose(first[1], reference.maps, atol=2e-3)


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        ((1, 33, 64, 3), np.uint8, "multiples of 32"),
        ((1, 32, 4096, 3), np.uint8, "up to 2048"),
        ((2, 32, 32, 3), np.uint8, "of shape"),
        ((1, 32, 32, 3), np.float32, "expected uint8"),
    ],
)
def test_images_that_no_engine_takes_are_refused(standard, shape, dtype, message):
    with pytest.raises(ValueError, match=message):
        standard.crown_maps(np.zeros(shape, dtype))


@pytest.mark.parametrize(("field", "network"), [("maps", "finder"), ("embeddings", "treespecvit")])
@pytest.mark.parametrize("factor", [1.1, np.nan])
def test_the_self_check_catches_either_network(standard, reference, field, network, factor):
    spoilt = Reference(**vars(reference) | {field: getattr(reference, field) * factor})
    with pytest.raises(EngineError, match=f"the {network} error"):
        spoilt.check(standard)


@pytest.mark.skipif(not find_spec("openvino"), reason="needs OpenVINO")
def test_ctrl_c_works_after_two_engines_are_closed_out_of_order():
    script = """
import signal
from treescout.edge.bundle import Bundle
from treescout.edge.engines.openvino import OpenVinoEngine

for engine in [OpenVinoEngine(Bundle.open(), "fp32") for _ in range(2)]:
    engine.close()
signal.signal(signal.SIGINT, lambda *_: print("heard"))
signal.raise_signal(signal.SIGINT)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "heard\n"
