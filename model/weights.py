"""Weights on disk, as safetensors."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from treescout.edge.errors import InputError


def save_weights(network: nn.Module, path: Path) -> None:
    """Save matrices at half precision, and round the network to match, so that it is what the file holds."""
    state = {name: (each.half() if each.ndim > 1 else each).contiguous() for name, each in network.state_dict().items()}
    network.load_state_dict(state)
    save_file(state, path)


def load_weights(network: nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} does not hold this network's weights: {str(error)[:200]}") from error
    network.eval()
