"""The doubles are only as good as their likeness, so hold them against NVIDIA's and pycuda's real bindings.

Our code runs against the doubles while every call is recorded. Each call must then fit a real signature.
`.ci/bindings FOLDER` installs the bindings, and TREESCOUT_BINDINGS names that folder.
"""

import enum
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.doubles import driver, tensorrt
from treescout.edge.errors import InputError
from treescout.workflows.engines import ready_engine

LIBRARIES = {"tensorrt-10.3": tensorrt, "tensorrt-10.16": tensorrt, "tensorrt-11": tensorrt, "pycuda": driver}
# What the bindings' signatures call each of our types, where that is not its own name.
SPELLINGS = {
    "int": "int|SupportsInt",
    "bytes": "[bB]uffer",
    "tuple": "tuple|Dims",
    "Logger": "ILogger",
    "NoneType": "None",
    "ParserError": "I?ParserError",
}


@pytest.fixture(scope="module")
def bindings():
    if "TREESCOUT_BINDINGS" not in os.environ:
        pytest.skip("needs the real bindings: run .ci/bindings FOLDER and set TREESCOUT_BINDINGS")
    return Path(os.environ["TREESCOUT_BINDINGS"])


def read_real(bindings, library, names):
    module = "pycuda.driver" if library == "pycuda" else "tensorrt_bindings"
    command = [bindings / "python/bin/python", Path(__file__).with_name("read_bindings.py")]
    environment = {"LD_LIBRARY_PATH": str(bindings / "placeholders"), "PYTHONPATH": str(bindings / library)}
    return json.loads(subprocess.check_output([*command, module, *names], env=environment))


def public_names(owner, module, prefix=""):
    """Each name that the double offers, with whether it is a function."""
    members = owner.__members__ if isinstance(owner, enum.EnumMeta) else vars(owner)
    for name, member in members.items():
        if not name.startswith("_") and (prefix or getattr(member, "__module__", None) == module.__name__):
            yield prefix + name, hasattr(member, "__code__")
            if isinstance(member, type):
                yield from public_names(member, module, f"{prefix}{name}.")


def record_calls(module, exercise):
    """Each call from the product into `module`, as its name, its arguments' types and its result's type."""
    calls, arguments = set(), {}

    def watch(frame, event, result):
        code = frame.f_code
        if frame.f_globals is not vars(module) or not frame.f_back.f_globals["__name__"].startswith("treescout."):
            return
        if event == "call":
            given = {name: frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]}
            owner = f"{type(given.pop('self')).__name__}." if "self" in given else ""
            arguments[frame] = owner + code.co_name, tuple(type(each).__name__ for each in given.values())
        elif event == "return":
            calls.add((*arguments.pop(frame), type(result).__name__))

    sys.setprofile(watch)
    try:
        exercise()
    finally:
        sys.setprofile(None)
    return calls


def overloads(name, documentation):
    """Each signature, as its parameters' types, how many of them are required, and its result's type."""
    if documentation.startswith("def"):  # written in Python, with no types
        parameters = [each for each in documentation[4:-1].split(", ")[1:] if not each.startswith("*")]
        yield ["object"] * len(parameters), sum("=" not in each for each in parameters), "object"
    for listed, result in re.findall(rf"^(?:\d\. )?{name.split('.')[-1]}\((.*)\) -> (\S+)", documentation, re.M):
        if listed.startswith("self:"):  # pybind11: (self: Builder, flags: int = 0)
            parameters = re.split(r", (?=\w+: )", listed)[1:]
            yield [each.split(": ")[1] for each in parameters], sum(" = " not in each for each in parameters), result
        else:  # Boost.Python: ( (Event)arg1 [, (object)stream=None])
            kinds, needed = (re.findall(r"\((\w+)\)", part)["." in name :] for part in (listed, listed.split("[")[0]))
            yield kinds, len(needed), result


def is_kind(ours, theirs):
    return theirs == "object" or re.search(rf"\b({SPELLINGS.get(ours, ours)})\b", theirs)


def fits(call, documentation):
    name, arguments, result = call
    return any(
        needed <= len(arguments) <= len(kinds) and all(map(is_kind, (result, *arguments), (returned, *kinds)))
        for kinds, needed, returned in overloads(name, documentation)
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_name_and_call_fits_the_real_library(bindings, pretend_gpu, bundle, reference, library):
    def exercise():
        with ready_engine(bundle, "tensorrt", "fp32") as engine:
            engine.embed_boxes(reference.images[0], np.array([[0, 0, 50, 50]]))
        pretend_gpu.unparsable = {"int8"}
        with pytest.raises(InputError):
            ready_engine(bundle, "tensorrt", "int8")

    double = LIBRARIES[library]
    names, calls = dict(public_names(double, double)), record_calls(double, exercise)
    calls = {call for call in calls if not call[0].startswith("_")}  # a pinned array is numpy's
    called = {name for name, _, _ in calls}
    assert {name for name, is_function in names.items() if is_function} <= called

    real = read_real(bindings, library, {*names, *called})
    assert [name for name, documentation in real.items() if documentation is None] == []
    assert [call for call in calls if not fits(call, real[call[0]])] == []


def test_a_name_or_call_that_does_not_fit_is_caught(bindings):
    name, removed = "IExecutionContext.execute_async_v3", "BuilderFlag.INT8"
    real = read_real(bindings, "tensorrt-11", [name, removed])
    assert real[removed] is None
    assert fits((name, ("int",), "bool"), real[name])
    for arguments, result in [(("Stream",), "bool"), ((), "bool"), (("int", "int"), "bool"), (("int",), "NoneType")]:
        assert not fits((name, arguments, result), real[name])
