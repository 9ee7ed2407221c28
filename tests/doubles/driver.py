"""Stands in for `pycuda.driver`. It has the names that TreeScout uses and no others."""

import ctypes
import struct

import numpy as np

from tests.doubles import machine


class Error(Exception):
    pass


def init():
    if machine.current.gpu is None:
        raise Error("cuInit failed: no CUDA-capable device is detected")


class Device:
    def __init__(self, number, /):
        assert number == 0

    def name(self):
        return machine.current.gpu

    def compute_capability(self):
        return machine.current.capability

    def retain_primary_context(self):
        return Context()


class Context:
    def push(self):
        machine.current.depth += 1

    def pop(self):
        machine.current.require_context()
        machine.current.depth -= 1


class Stream:
    handle = None

    def __init__(self):
        self.handle = id(self)
        machine.current.adopt(self)
        machine.current.streams[self.handle] = self
        self.follows = set()

    def wait_for_event(self, event, /):
        machine.current.require_context()
        self.follows |= event.follows

    def synchronize(self):
        machine.current.finish(self.follows)
        self.follows = set()


class Event:
    def __init__(self):
        machine.current.adopt(self)

    def record(self, stream, /):
        self.follows = set(stream.follows)
        return self


class DeviceAllocation:
    def __init__(self, size):
        self._array = np.full(size, 0xAB, np.uint8)
        machine.current.memory[self._array.ctypes.data] = self._array

    def __int__(self):
        return self._array.ctypes.data

    def free(self):
        machine.current.require_context()
        machine.current.require_idle(self._array.ctypes.data, "freed")
        del machine.current.memory[self._array.ctypes.data]


def mem_alloc(size, /):
    machine.current.require_context()
    if size + sum(each.size for each in machine.current.memory.values()) > machine.current.free_bytes:
        raise Error("cuMemAlloc failed: out of memory")
    machine.current.history.append("allocate")
    return DeviceAllocation(size)


class _Pinned(np.ndarray):
    """Host memory that may not be touched while a copy is in flight."""

    def _plain(self, action):
        machine.current.require_idle(self.ctypes.data, action)
        return self.view(np.ndarray)

    def copy(self):
        return self._plain("read").copy()

    def astype(self, dtype):
        return self._plain("read").astype(dtype)

    def __setitem__(self, key, value):
        self._plain("written")[key] = value


def pagelocked_empty(shape, dtype, /):
    array = _Pinned(shape, dtype)
    machine.current.adopt(array)
    machine.current.history.append("allocate")
    return array


def _bytes_of(host):
    assert isinstance(host, _Pinned), "a copy of pageable memory would block"
    assert host.flags.c_contiguous
    return host.view(np.ndarray).reshape(-1).view(np.uint8)


def memcpy_htod_async(dest, src, stream, /):
    host, device = _bytes_of(src), machine.current.device(dest, src.nbytes)
    machine.current.queue(stream, machine.Job("upload", {src.ctypes.data}, {dest}, lambda: np.copyto(device, host)))


def memcpy_dtoh_async(dest, src, stream, /):
    host, device = _bytes_of(dest), machine.current.device(src, dest.nbytes)
    machine.current.queue(stream, machine.Job("download", {src}, {dest.ctypes.data}, lambda: np.copyto(host, device)))
    host[:] = 0xFF  # NaN, for a read that `_Pinned` does not see


class Function:
    def __init__(self):
        machine.current.adopt(self)

    def prepare(self, arg_types, /):
        self._format = arg_types
        return self

    def prepared_async_call(self, grid, block, stream, /, *args):
        frame, _, windows, crops, side = args
        for address, size in ((frame, 0), (windows, grid[2] * 16), (crops, grid[2] * side * side * 3)):
            machine.current.device(address, size)
        assert min(grid) > 0
        assert np.prod(block) <= 1024
        packed = struct.pack(self._format, *args)

        def run():
            machine.current.kernel((ctypes.c_int * 3)(*grid), (ctypes.c_int * 3)(*block), packed)
            if "kernel" in machine.current.wrong:
                machine.current.device(crops)[:100] = 0

        machine.current.queue(stream, machine.Job("kernel", {frame, windows}, {crops}, run))


class Module:
    def get_function(self, name, /):
        assert name == "cut_crops"
        return Function()


def module_from_buffer(buffer, /):
    machine.current.require_context()
    if buffer != b"sm_%d%d" % machine.current.capability:
        raise Error("cuModuleLoadDataEx failed: no kernel image is available for execution on the device")
    return Module()
