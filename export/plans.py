"""ONNX to TensorRT, on the GPU that will run the result. Needs no torch."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from treescout.edge.bundle import Bundle, graph_name
from treescout.edge.cache import CacheEntry, require_writable_cache
from treescout.edge.engines.cuda import open_gpu
from treescout.edge.engines.errors import EngineError
from treescout.edge.engines.plans import (
    INPUT,
    Profile,
    describe_target,
    input_profile,
    load_tensorrt,
    plan_entry,
    required,
)
from treescout.edge.manifest import NETWORKS, Network, Precision
from treescout.edge.progress import Progress

log = logging.getLogger(__name__)

WORKSPACE_BYTES = 1 << 30  # by default it may take all of the GPU's memory, which a Jetson shares with the system


def build_plans(bundle: Bundle, precision: Precision, progress: Progress, *, retry: bool, force: bool = False) -> None:
    """Put both networks' plans in the cache, unless they are there.

    A build can take minutes to fail, so a failure is remembered, and tried again only with `retry`.
    """
    missing = [network for network in NETWORKS if force or plan_entry(bundle, network, precision).read() is None]
    for network in missing:
        if not retry and (failure := plan_entry(bundle, network, precision, "failure").read()):
            raise EngineError(f"{failure.decode()} (in an earlier build; `treescout build` tries again)")
    for done, network in enumerate(missing):
        progress(f"Building {precision} engines", done, len(missing))
        with _deferring_interrupt():
            _build_into_cache(bundle, network, precision)
        progress(f"Building {precision} engines", done + 1, len(missing))


@contextmanager
def _deferring_interrupt() -> Iterator[None]:
    """Ctrl-C would be raised within our logger, where TensorRT swallows it. Hold it until the plan is saved."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        log.warning("Stopping once this engine is built. Press Ctrl-C again to stop now.")

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, usual) is not hold:
            signal.raise_signal(signal.SIGINT)


def _build_into_cache(bundle: Bundle, network: Network, precision: Precision) -> None:
    require_writable_cache()
    name, library = graph_name(network, precision), load_tensorrt()
    graph = bundle.graph(network, precision).read_bytes()
    tactics = CacheEntry("tactics.cache", describe_target())
    failure = plan_entry(bundle, network, precision, "failure")
    log.info("Building a TensorRT engine from %s. This is done once, and can take minutes.", name)
    try:
        with open_gpu().current(), library.attempt(f"build {name}"):
            plan, timings = build_plan(graph, input_profile(bundle, network), precision, tactics.read() or b"")
    except EngineError as error:
        failure.write(str(error).encode())
        raise
    plan_entry(bundle, network, precision).write(plan)
    tactics.write(timings)
    failure.path.unlink(missing_ok=True)


def build_plan(graph: bytes, profile: Profile, precision: Precision, timings: bytes) -> tuple[bytes, bytes]:
    """The plan, and the timing cache with this build's measurements added.

    The network is strongly typed: each layer computes in the type that the graph gives it. That is the one way
    to set precision that TensorRT 10 and 11 share.
    """
    library = load_tensorrt()
    api = library.api
    builder = api.Builder(library.logger)
    network = required(builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)))
    parser = api.OnnxParser(network, library.logger)
    if not parser.parse(graph):
        library.errors[:0] = [parser.get_error(index).desc() for index in range(parser.num_errors)]
        raise RuntimeError("the graph does not parse")

    config = required(builder.create_builder_config())
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    if precision == "fp32":  # the last resort, so it keeps every digit
        config.clear_flag(api.BuilderFlag.TF32)
    shapes = builder.create_optimization_profile()
    shapes.set_shape(INPUT, *profile)
    required(config.add_optimization_profile(shapes) >= 0)
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):  # a driver update can make it stale
        cache = required(config.create_timing_cache(b""))
        required(config.set_timing_cache(cache, False))
        library.errors.clear()
    return bytes(required(builder.build_serialized_network(network, config))), bytes(cache.serialize())
