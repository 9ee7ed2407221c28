"""The state of a pretend GPU, which `tensorrt.py` and `driver.py` give NVIDIA's interfaces to.

Work that is queued on a stream is done only when the host waits for it, as late as a real GPU may. Misuse that a
real GPU punishes now and then is an AssertionError here every time.
"""

import gc
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Job:
    name: str
    reads: set[int]  # addresses
    writes: set[int]
    run: Callable[[], None]


@dataclass
class Machine:
    # What a test may set.
    gpu: str | None = "Orin"
    capability: tuple[int, int] = (8, 7)
    free_bytes: int = 1 << 30
    unparsable: set[str] = field(default_factory=set)  # precisions
    unbuildable: set[str] = field(default_factory=set)
    unloadable: set[str] = field(default_factory=set)
    unrunnable: set[str] = field(default_factory=set)
    wrong: set[str] = field(default_factory=set)  # precisions, or "kernel"
    kernel: Callable | None = None
    # What a test may read.
    builds: list = field(default_factory=list)
    history: list[str] = field(default_factory=list)
    overlaps: set[tuple[str, str]] = field(default_factory=set)  # jobs that were free to run at the same time

    depth: int = 0  # of the context stack
    memory: dict[int, np.ndarray] = field(default_factory=dict)
    pending: list[Job] = field(default_factory=list)
    streams: weakref.WeakValueDictionary = field(default_factory=weakref.WeakValueDictionary)
    objects: weakref.WeakValueDictionary = field(default_factory=weakref.WeakValueDictionary)

    def require_context(self):
        assert self.depth, "the GPU's context is not current"

    def adopt(self, resource):
        self.require_context()
        self.objects[id(resource)] = resource

    def device(self, address, size=0):
        assert address in self.memory, f"{address} is not the address of device memory"
        assert size <= self.memory[address].size, "past the end of device memory"
        return self.memory[address][: size or None]

    def queue(self, stream, job):
        self.require_context()
        for other in (each for each in self.pending if each not in stream.follows):
            clash = job.writes & (other.reads | other.writes) or job.reads & other.writes
            assert not clash, f"{job.name} races with {other.name} on another stream"
            self.overlaps.add((other.name, job.name))
        stream.follows.add(job)
        self.pending.append(job)
        self.history.append(job.name)

    def finish(self, jobs):
        self.require_context()
        for job in [each for each in self.pending if each in jobs]:
            self.pending.remove(job)
            job.run()

    def require_idle(self, address, action):
        for job in self.pending:
            assert address not in job.reads | job.writes, f"{action} before synchronising with {job.name}"

    def require_clean(self):
        gc.collect()
        assert not self.depth, "a context was left current"
        assert not self.pending, "work was left queued"
        assert not self.memory, "device memory leaked"
        assert not self.objects, f"leaked: {[type(each).__name__ for each in self.objects.values()]}"


current = Machine()
