"""A frozen vision transformer's features for whole images, kept on disk because they are slow to compute."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from treescout.edge.files import staged
from treescout.edge.images import resize
from treescout.model.fitting import training_device
from treescout.model.pretrained import hub_transformer
from treescout.model.trunk import Normalise

TOKEN_PX = 16  # of the finder's pixels
WINDOW_TOKENS = 32
MARGIN_TOKENS = 3


class Features:
    def __init__(self, name: str, cache: Path) -> None:
        self.name, self.cache = name, cache

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Rows x columns x channels, one for each 16 x 16 pixels of an image whose sides are multiples of that."""
        path = self.cache / f"{hashlib.sha256(self.name.encode() + image.tobytes()).hexdigest()[:24]}.npy"
        if not path.exists():
            rows, columns = (_spans(side // TOKEN_PX) for side in image.shape[:2])
            strips = [np.hstack([self._window(image, down, across) for across in columns]) for down in rows]
            with staged(path) as draft:
                np.save(draft, np.vstack(strips).astype(np.float16))
        return np.load(path, mmap_mode="r")

    @cached_property
    def _model(self) -> nn.Module:
        return hub_transformer(self.name).to(training_device())

    @torch.no_grad()
    def _window(self, image: np.ndarray, *spans: tuple[slice, slice]) -> np.ndarray:
        (down, kept_down), (across, kept_across) = spans
        rows, columns = down.stop - down.start, across.stop - across.start
        window = image[TOKEN_PX * down.start :, TOKEN_PX * across.start :][: TOKEN_PX * rows, : TOKEN_PX * columns]
        patch_px = self._model.config.patch_size  # type: ignore[union-attr]
        pixels = Normalise()(torch.from_numpy(resize(window, patch_px * columns, patch_px * rows)[None])).flip(1)
        states = self._model(pixels.to(training_device()), output_hidden_states=True).hidden_states
        # The middle layer knows texture, and the last what things are.
        layers = [states[index][0, -rows * columns :] for index in (len(states) // 2, -1)]
        tokens = torch.cat([nn.functional.layer_norm(each, each.shape[-1:]) for each in layers], dim=1)
        return tokens.view(rows, columns, -1)[kept_down, kept_across].cpu().numpy()


def _spans(tokens: int) -> list[tuple[slice, slice]]:
    """Overlapping windows along one side, each with the part of it that is kept."""
    count = 1 if tokens <= WINDOW_TOKENS else -(-tokens // (WINDOW_TOKENS - 2 * MARGIN_TOKENS))
    edges = np.linspace(0, tokens, count + 1).astype(int)
    starts, stops = (edges[:-1] - MARGIN_TOKENS).clip(min=0), (edges[1:] + MARGIN_TOKENS).clip(max=tokens)
    return [
        (slice(start, stop), slice(low - start, high - start))
        for start, stop, low, high in zip(starts, stops, edges[:-1], edges[1:], strict=True)
    ]
