"""The TensorRT back end. Each promise is tested on the pretend GPU, and on a real one where there is one."""

from contextlib import nullcontext

import numpy as np
import pytest

from tests.doubles import driver, tensorrt
from treescout.edge.crops import cut_crops
from treescout.edge.engines import tensorrt as back_end
from treescout.edge.engines.base import MAX_BATCH, PRECISIONS
from treescout.edge.engines.crop_kernel import MAX_DIFFERENCE
from treescout.edge.engines.cuda import Buffer, Gpu, open_gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.onnxruntime import OnnxRuntimeEngine
from treescout.edge.engines.reference import MAX_ERROR, relative_error
from treescout.edge.engines.tensorrt import TensorRtEngine
from treescout.edge.errors import InputError
from treescout.edge.tiling import MAX_TILE_PX, STRIDE_PX
from treescout.workflows.engines import ready_engine


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def _either_gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")
        return
    try:
        TensorRtEngine.describe()
    except EngineError as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.fixture
def engine(_either_gpu, bundle):
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        yield engine


@pytest.fixture(scope="module")
def on_cpu(bundle):
    with OnnxRuntimeEngine(bundle, "fp32") as engine:
        yield engine


def random_boxes(count, largest_px=90):
    rng = np.random.default_rng(1)
    corners = rng.uniform(20, 220, (count, 2))
    return np.hstack([corners, corners + rng.uniform(8, largest_px, (count, 2))])


@pytest.mark.usefixtures("_either_gpu")
@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_precision_builds_and_reproduces_the_reference(bundle, reference, precision):
    with ready_engine(bundle, "tensorrt", precision) as engine:
        assert (engine.name, engine.precision) == ("tensorrt", precision)
        assert relative_error(engine.embed(reference.crops), reference.embeddings) < MAX_ERROR[precision]


@pytest.mark.parametrize("sides_px", [(STRIDE_PX, STRIDE_PX), (96, 320), (MAX_TILE_PX, MAX_TILE_PX)])
def test_the_finder_takes_every_tile_size(engine, on_cpu, reference, sides_px):
    image = np.tile(reference.images, (1, 7, 7, 1))[:, : sides_px[0], : sides_px[1]]
    np.testing.assert_allclose(engine.crown_maps(image), on_cpu.crown_maps(image), atol=0.01)


@pytest.mark.parametrize("count", [0, 1, MAX_BATCH, 2 * MAX_BATCH + 3])
def test_crops_and_embeddings_keep_their_order_across_batches(engine, on_cpu, reference, count):
    image, boxes = reference.images[0], random_boxes(count)
    crops, embeddings = engine.embed_boxes(image, boxes)
    np.testing.assert_allclose(crops.astype(int), on_cpu.embed_boxes(image, boxes)[0], atol=MAX_DIFFERENCE)
    np.testing.assert_allclose(embeddings, on_cpu.embed(crops), atol=0.01)
    np.testing.assert_allclose(engine.embed(crops), embeddings, atol=0.01)


def test_the_kernel_matches_the_host_on_noise_at_every_scale_and_edge(engine):
    if engine._kernel is None:
        pytest.skip("needs nvcc")
    image = np.random.default_rng(2).integers(256, size=(1100, 1301, 3), dtype=np.uint8)
    side = engine.card.input_px
    sizes = [(1, 1), (3, 500), (side, side), (2 * side - 1, 300), (2 * side, 2 * side), (401, 389), (1301, 1100)]
    boxes = np.array([*([0, 0, *size] for size in sizes), [-40.2, -9.7, 55.5, 70.1], [1200, 900, 1500, 1300]])
    crops, _ = engine.embed_boxes(image, boxes)
    difference = np.abs(crops.astype(int) - cut_crops(image, boxes, side, engine.card.crop_margin))
    assert difference.max() <= MAX_DIFFERENCE
    assert difference.mean() < 0.3


def test_results_belong_to_the_caller(engine, reference):
    first = engine.embed(reference.crops[:2])
    kept = first.copy()
    engine.embed(reference.crops[2:])
    np.testing.assert_array_equal(first, kept)


def test_nothing_is_allocated_in_flight_and_copies_overlap_compute(pretend_gpu, bundle, reference):
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        pretend_gpu.history.clear()
        engine.crown_maps(reference.images)
        crops, _ = engine.embed_boxes(reference.images[0], random_boxes(MAX_BATCH + 1))
        assert pretend_gpu.history.count("kernel") == 2
        assert ("download", "compute") in pretend_gpu.overlaps
        engine.embed(crops)
        assert ("compute", "upload") in pretend_gpu.overlaps
        assert "allocate" not in pretend_gpu.history


def test_a_frame_too_large_for_the_gpu_is_cut_on_the_host(pretend_gpu, bundle, on_cpu, monkeypatch):
    monkeypatch.setattr(back_end, "FRAME_BYTES", 1 << 20)
    image = np.random.default_rng(3).integers(256, size=(900, 900, 3), dtype=np.uint8)
    boxes = np.array([[0, 0, 50, 50], [800, 800, 900, 900]])
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        np.testing.assert_array_equal(engine.embed_boxes(image, boxes)[0], on_cpu.embed_boxes(image, boxes)[0])


def test_a_kernel_that_disagrees_is_not_used(pretend_gpu, bundle, reference, on_cpu, caplog):
    pretend_gpu.wrong = {"kernel"}
    image, boxes = reference.images[0], random_boxes(3)
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        np.testing.assert_array_equal(engine.embed_boxes(image, boxes)[0], on_cpu.embed_boxes(image, boxes)[0])
    assert "Crops are cut on the CPU: the crop kernel differs" in caplog.text


def test_running_out_of_memory_is_explained_and_leaks_nothing(pretend_gpu, bundle):
    pretend_gpu.free_bytes = 20 << 20
    with pytest.raises(InputError, match=r"CUDA failed on the Orin: .*out of memory"):
        ready_engine(bundle, "tensorrt", "fp32")


def test_a_failure_in_flight_names_its_first_cause(pretend_gpu, bundle, reference):
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        pretend_gpu.unrunnable = {"fp32"}
        with pytest.raises(EngineError, match="cannot run the finder at fp32: an illegal memory access"):
            engine.crown_maps(reference.images)


def test_closing_twice_is_harmless(pretend_gpu, bundle):
    with ready_engine(bundle, "tensorrt", "fp32") as engine:
        engine.close()
        pretend_gpu.require_clean()


class TestTheDoubleIsStrict:
    """Break the back end in each way that a real GPU punishes, and see the double object."""

    @pytest.fixture
    def broken(self, pretend_gpu, bundle, reference, monkeypatch):
        def run(owner, name, replacement):
            with ready_engine(bundle, "tensorrt", "fp32") as engine, monkeypatch.context() as patch:
                patch.setattr(owner, name, replacement)
                engine.embed_boxes(reference.images[0], random_boxes(2))

        return run

    def test_about_a_read_before_synchronising(self, broken):
        with pytest.raises(AssertionError, match="read before synchronising"):
            broken(driver.Stream, "synchronize", lambda stream: None)

    def test_about_streams_that_race(self, broken):
        with pytest.raises(AssertionError, match="races with kernel"):
            broken(TensorRtEngine, "_follow", lambda *_: None)

    def test_about_the_context(self, broken):
        with pytest.raises(AssertionError, match="context is not current"):
            broken(Gpu, "current", lambda gpu: nullcontext())

    def test_about_an_unset_address(self, pretend_gpu, bundle, monkeypatch):
        monkeypatch.setattr(tensorrt.IExecutionContext, "set_tensor_address", lambda *_: True)
        with pytest.raises(AssertionError, match="address is not set"):
            ready_engine(bundle, "tensorrt", "fp32")

    def test_about_a_leak(self, pretend_gpu):
        with open_gpu().current():
            buffer = Buffer(open_gpu(), 256)
        with pytest.raises(AssertionError, match="device memory leaked"):
            pretend_gpu.require_clean()
        with open_gpu().current():
            buffer.free()
