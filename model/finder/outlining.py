"""Turning boxes into model-labelled outlines with Segment Anything 2."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely
import torch
from transformers import Sam2Config, Sam2Model

from treescout.edge.errors import InputError
from treescout.edge.images import resize
from treescout.edge.tiling import within
from treescout.model.finder.labels import LabelledImage, largest_parts
from treescout.model.fitting import training_device
from treescout.model.trunk import Normalise

INPUT_PX = 512  # half of what SAM was trained at, for a fifth of the time
WINDOW_M = 40.0
MIN_FILL = 0.3  # of its box; a smaller mask is a branch or a patch of sun
MIN_SPAN = 0.65  # of the box's width and of its height
MAX_GROWTH = 0.08
PROMPTS = 16


class Outliner:
    def __init__(self, name: str) -> None:
        try:
            config = Sam2Config.from_pretrained(name)
            config.prompt_encoder_config.image_size = INPUT_PX
            config.vision_config.backbone_feature_sizes = [[INPUT_PX // each] * 2 for each in (4, 8, 16)]
            self.model = Sam2Model.from_pretrained(name, config=config, use_safetensors=True).eval()
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the outliner {name}: {error}") from error
        self.model.to(training_device())

    def __call__(self, labelled: LabelledImage) -> LabelledImage:
        """The image with an outline for each box. A box whose mask is implausible stays a box."""
        crowns, outlined = labelled.crowns_px.copy(), labelled.outlined.copy()
        boxes = shapely.bounds(crowns).reshape(-1, 4)
        for core, window in _windows(labelled.image.shape[1::-1], WINDOW_M / labelled.gsd_m):
            (chosen,) = np.nonzero(within((boxes[:, :2] + boxes[:, 2:]) / 2, core) & ~labelled.outlined)
            left, top, right, bottom = window
            found = self._outlines(labelled.image[top:bottom, left:right], boxes[chosen] - [left, top, left, top])
            for index, outline in zip(chosen, found, strict=True):
                if outline is not None and _plausible(outline := np.add(outline, (left, top)), boxes[index]):
                    crowns[index], outlined[index] = shapely.Polygon(_grown(outline, boxes[index])), True
        return replace(labelled, crowns_px=largest_parts(crowns), outlined=outlined)

    @torch.no_grad()
    def _outlines(self, image: np.ndarray, boxes_px: np.ndarray) -> Iterator[np.ndarray | None]:
        if not len(boxes_px):
            return
        scale = INPUT_PX / np.array(image.shape[1::-1])
        pixels = Normalise()(torch.from_numpy(resize(image, INPUT_PX, INPUT_PX)[None])).flip(1)
        embeddings = self.model.get_image_embeddings(pixels.to(self.model.device))
        for prompts in torch.tensor(boxes_px * np.tile(scale, 2), dtype=torch.float32).split(PROMPTS):
            given = prompts[None].to(self.model.device)
            masks = self.model(image_embeddings=embeddings, input_boxes=given, multimask_output=False).pred_masks
            for logits, box in zip(masks[0, :, 0].cpu().numpy(), prompts.numpy(), strict=True):
                outline = _trace(logits, box)
                yield None if outline is None else outline / scale


def _trace(logits: np.ndarray, box_px: np.ndarray) -> np.ndarray | None:
    """The outline of a mask's largest piece within its box, with the gaps between branches closed."""
    left, top, right, bottom = np.rint(box_px).astype(int).clip(0, INPUT_PX)
    mask = (cv2.resize(logits, (INPUT_PX, INPUT_PX))[top:bottom, left:right] > 0).astype(np.uint8)
    if not mask.any():
        return None
    gap = min(mask.shape) // 12 * 2 + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap, gap))
    mask = cv2.morphologyEx(np.pad(mask, gap), cv2.MORPH_CLOSE, disc)
    rings, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    ring = cv2.approxPolyDP(max(rings, key=cv2.contourArea), 1.0, closed=True)[:, 0]
    return ring + 0.5 + (left - gap, top - gap) if len(ring) > 3 else None


def _plausible(outline_px: np.ndarray, box_px: np.ndarray) -> bool:
    size = box_px[2:] - box_px[:2]
    area = shapely.Polygon(outline_px).buffer(0).area
    return bool(area > MIN_FILL * size.prod() and (np.ptp(outline_px, axis=0) > MIN_SPAN * size).all())


def _grown(outline_px: np.ndarray, box_px: np.ndarray) -> np.ndarray:
    """Masks lose a crown's thin rim, so an outline is stretched a little towards its box."""
    low, span = outline_px.min(axis=0), np.ptp(outline_px, axis=0)
    room = box_px[2:] - box_px[:2] - span
    growth = room.clip(0, MAX_GROWTH * span)
    return outline_px + growth * ((outline_px - low) / span - ((low - box_px[:2]) / room.clip(min=1e-6)).clip(0, 1))


def _windows(size_px: Sequence[int], side_px: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Cores that tile an image, each with the window that holds it and a margin."""
    counts = [1 if side < 1.3 * side_px else int(np.ceil(side / (0.8 * side_px))) for side in size_px]
    step = np.divide(size_px, counts)
    for cell in np.ndindex(*counts):
        core = np.concatenate([step * cell, step * np.add(cell, 1)])
        yield core, (core + 0.16 * side_px * np.array([-1, -1, 1, 1])).clip(0, np.tile(size_px, 2)).astype(int)
