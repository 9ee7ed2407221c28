"""The optional dependencies that some commands need."""

from importlib.util import find_spec

from treescout.edge.errors import InputError


def require_torch(command: str) -> None:
    if not all(map(find_spec, ("torch", "timm", "onnxscript", "transformers", "matplotlib", "sklearn"))):
        raise InputError(f'`treescout {command}` needs PyTorch: install the `train` extra, pip install ".[train]"')
