"""Pretrained models, from Hugging Face or from disk. Only safetensors are read, since other formats are pickles."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from torch import nn

from treescout.edge.errors import InputError

Pretrained = bool | str
"""Whether to take timm's own ImageNet weights; or a name on Hugging Face, or a .safetensors file."""


def timm_model(name: str, pretrained: Pretrained, **options: Any) -> Any:
    if not timm.is_model(name):
        raise InputError(f"timm has no model called {name}")
    if not pretrained:
        return timm.create_model(name, **options)
    source = timm.get_pretrained_cfg(name).hf_hub_id if pretrained is True else pretrained
    if Path(source).is_file() and not source.endswith(".safetensors"):
        raise InputError(f"{source} is no .safetensors file, and other formats can run code when they are read")
    try:
        file = source if source.endswith(".safetensors") else hf_hub_download(source, "model.safetensors")
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": file}, **options)
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise InputError(f"cannot load {name}'s weights from {source}: {str(error)[:300]}") from error


def hub_transformer(name: str) -> nn.Module:
    from transformers import AutoModel  # which takes seconds, and only teachers need

    try:
        return AutoModel.from_pretrained(name, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the teacher {name}: {error}") from error
