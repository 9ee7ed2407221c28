"""Stands in for `tensorrt`, and computes with ONNX Runtime. It has the names that TreeScout uses and no others.

Like TensorRT, it reports most failures by logging the cause and returning None or False.
"""

import enum
import functools
import json
import math
import types
import weakref

import numpy as np
import onnx

from tests.doubles import machine
from treescout.edge.engines.onnxruntime import open_session
from treescout.edge.outlines import CELL_PX

__version__ = "10.3.0"

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 5})  # it varies
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
BuilderFlag = enum.Enum("BuilderFlag", "TF32")


class ILogger:
    Severity = enum.IntEnum("Severity", {"ERROR": 1, "WARNING": 2})


def _fail(logger, cause, result=None):
    logger.log(ILogger.Severity.WARNING, "a warning that is not the cause")
    logger.log(ILogger.Severity.ERROR, cause)
    logger.log(ILogger.Severity.ERROR, "an error that only follows")
    return result


def _target():
    return [__version__, machine.current.gpu, list(machine.current.capability)]


@functools.lru_cache(maxsize=8)
def _load(graph):
    model = onnx.load_from_string(graph)
    kinds = {each.data_type for each in model.graph.initializer}
    precision = "int8" if onnx.TensorProto.INT8 in kinds else "fp16" if onnx.TensorProto.FLOAT16 in kinds else "fp32"
    session = open_session(graph, literal=True)
    return types.SimpleNamespace(precision=precision, session=session, output=session.get_outputs()[0])


class IHostMemory(bytes):
    pass


class Dims(tuple):
    pass


class INetworkDefinition:
    _graph = None


class ParserError:
    def desc(self):
        return "an operator is not supported"


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger, /):
        self._network = network

    def parse(self, model, /):
        self.num_errors = int(_load(model).precision in machine.current.unparsable)
        self._network._graph = None if self.num_errors else model
        return not self.num_errors

    def get_error(self, index, /):
        assert index < self.num_errors
        return ParserError()


class IOptimizationProfile:
    def set_shape(self, name, smallest, typical, largest, /):
        assert name == "images"
        assert (np.diff([smallest, typical, largest], axis=0) >= 0).all()
        self._shapes = smallest, largest


class ITimingCache:
    def __init__(self, content):
        self._content = json.loads(content) if content else {"gpu": machine.current.gpu, "builds": 0}

    def serialize(self):
        return IHostMemory(json.dumps(self._content).encode())


class IBuilderConfig:
    _tf32, _cache, _profile = True, None, None

    def set_memory_pool_limit(self, pool, size, /):
        assert size > 0

    def clear_flag(self, flag, /):
        self._tf32 = False

    def add_optimization_profile(self, profile, /):
        self._profile = profile._shapes
        return 0

    def create_timing_cache(self, content, /):
        return ITimingCache(content)

    def set_timing_cache(self, cache, ignore_mismatch, /):
        matches = ignore_mismatch or cache._content["gpu"] == machine.current.gpu
        self._cache = weakref.ref(cache) if matches else None  # TensorRT does not keep it alive
        return matches


class Builder:
    def __init__(self, logger, /):
        machine.current.adopt(self)
        self._logger = logger

    def create_network(self, flags, /):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config, /):
        machine.current.require_context()
        assert config._profile, "dynamic shapes need a profile"
        precision, cache = _load(network._graph).precision, config._cache()._content
        machine.current.builds.append(types.SimpleNamespace(precision=precision, tf32=config._tf32, **cache))
        if precision in machine.current.unbuildable:
            return _fail(self._logger, "could not find any implementation for a node")
        cache["builds"] += 1
        return IHostMemory(json.dumps([_target(), config._profile]).encode() + b"\n" + network._graph)


class Runtime:
    def __init__(self, logger, /):
        machine.current.adopt(self)
        self._logger = logger

    def deserialize_cuda_engine(self, plan, /):
        header, _, graph = plan.partition(b"\n")
        target, profile = json.loads(header)
        assert target == _target(), "this plan was built for another GPU or version"
        if _load(graph).precision in machine.current.unloadable:
            return _fail(self._logger, "the plan cannot be deserialized")
        return ICudaEngine(self, _load(graph), profile)


class ICudaEngine:
    num_io_tensors = 2

    def __init__(self, runtime, network, profile):
        machine.current.adopt(self)
        self._runtime, self._network, self._profile = weakref.proxy(runtime), network, profile

    def get_tensor_name(self, index, /):
        return [self._network.output.name, "images"][index]

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    """Holds its engine weakly, so that using it after the engine or the runtime has gone is an error."""

    def __init__(self, engine):
        machine.current.adopt(self)
        self._engine, self._shape, self._addresses = weakref.proxy(engine), None, {}

    def set_input_shape(self, name, shape, /):
        assert name == "images"
        machine.current.require_idle(id(self), "reshaped")
        smallest, largest = self._engine._profile
        if (np.diff([smallest, shape, largest], axis=0) < 0).any():
            return _fail(self._engine._runtime._logger, "the shape is outside the profile", False)
        self._shape = shape
        return True

    def get_tensor_shape(self, name, /):
        assert name == self._engine._network.output.name
        return Dims(self._output_shape())

    def set_tensor_address(self, name, address, /):
        assert name in ("images", self._engine._network.output.name)
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream_handle, /):
        network, logger = self._engine._network, self._engine._runtime._logger
        assert len(self._addresses) == 2, "a tensor's address is not set"
        assert stream_handle in machine.current.streams, "not the handle of a stream"
        if network.precision in machine.current.unrunnable:
            return _fail(logger, "an illegal memory access was encountered", False)
        source, sink = self._addresses["images"], self._addresses[network.output.name]
        images = machine.current.device(source, math.prod(self._shape)).reshape(self._shape)
        output = machine.current.device(sink, 4 * math.prod(self._output_shape())).view(np.float32)

        def run():
            result = network.session.run(None, {"images": images})[0].ravel()
            output[:] = result[::-1] if network.precision in machine.current.wrong else result

        job = machine.Job("compute", {source}, {sink, id(self)}, run)
        machine.current.queue(machine.current.streams[stream_handle], job)
        return True

    def _output_shape(self):
        assert self._shape, "the input's shape is not set"
        batch, height, width, _ = self._shape
        _, channels, *sides = self._engine._network.output.shape
        return (batch, channels, height // CELL_PX, width // CELL_PX) if sides else (batch, channels)
