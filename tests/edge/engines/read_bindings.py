"""Run by test_bindings.py in the Python that has the real bindings: prints what each dotted name is, as JSON."""

import functools
import importlib
import inspect
import json
import sys


def describe(module, name):
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        return None
    return f"def{inspect.signature(found)}" if inspect.isfunction(found) else found.__doc__ or ""


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    json.dump({name: describe(module, name) for name in sys.argv[2:]}, sys.stdout)
