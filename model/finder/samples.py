"""Random training crops for the finder, and the maps that it should give for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from treescout.edge.images import NO_DATA_BGR
from treescout.edge.outlines import CANOPY_CELL_PX, CELL_PX
from treescout.model.augment import cast_shadows, paste_foliage, turn_to_autumn, vary_appearance
from treescout.model.finder.labels import LabelledImage
from treescout.model.recipes import Sampling

CENTRE_SIGMA = 0.2  # of a crown's width
MIN_VISIBLE = 0.2  # a crown with less of it in the crop is canopy, but has no centre
MIN_SIDE_PX = 6
TYPICAL_CROWN_PX = 45
MAX_PASTED = 4
MIN_PASTED_PX = 32  # a smaller crown, thinned, is only a speck, and would teach that specks are trees


@dataclass(frozen=True)
class TrainingSet:
    images: Sequence[LabelledImage]
    sampling: Sampling


@dataclass(frozen=True)
class FinderSamples:
    """Draws one augmented crop and its targets."""

    sets: Sequence[TrainingSet]
    gsd_m: float
    crop_px: int
    pasted: float = 0.0  # the share of crops that get crowns from another

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        chosen = self._draw_set(rng)
        image, pictured, crowns, outlined = self._cut(chosen, rng)
        if self.pasted and rng.random() < self.pasted:
            donor, _, extra, _ = self._cut(self._draw_set(rng), rng)
            extra = self._fitting(extra, crowns, pictured, rng)
            if (pasted := _paint(extra, self.crop_px)).any():
                image = paste_foliage(image, donor, pasted, rng)
                crowns, outlined = np.append(crowns, extra), np.append(outlined, np.ones(len(extra), bool))

        canopy = _paint(crowns, self.crop_px)
        if rng.random() < 0.25:
            image = cast_shadows(image, canopy, rng)
        if rng.random() < 0.15:
            image = turn_to_autumn(image, _paint(crowns[rng.random(len(crowns)) < 0.5], self.crop_px), rng)
        image = vary_appearance(image, rng)
        image[~pictured] = NO_DATA_BGR

        # A box says nothing about its corners, and unlabelled ground only as much as its set is complete.
        trust = np.where(canopy | ~pictured, 1.0, chosen.sampling.background_weight).astype(np.float32)
        corners = _paint(shapely.envelope(crowns[~outlined]), self.crop_px) & ~canopy
        return {
            "image": image,
            "canopy": _pool(canopy, CANOPY_CELL_PX),
            "canopy_weight": _pool(trust * ~corners, CANOPY_CELL_PX),
            **crown_targets(self._visible_boxes(crowns), _pool(trust, CELL_PX)),
        }

    def _draw_set(self, rng: np.random.Generator) -> TrainingSet:
        return self.sets[_draw([each.sampling.share for each in self.sets], rng)]

    def _fitting(
        self, extra: np.ndarray, crowns: np.ndarray, pictured: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A few of the `extra` crowns that would stand on open ground in the picture."""
        x, y = shapely.get_coordinates(shapely.centroid(extra)).clip(0, self.crop_px - 1).astype(int).T
        shared = shapely.area(shapely.intersection(shapely.envelope(extra)[:, None], shapely.envelope(crowns)))
        free = (shared < 0.25 * np.minimum(shapely.area(extra)[:, None], shapely.area(crowns))).all(axis=1)
        return rng.permutation(extra[free & pictured[y, x] & (shapely.area(extra) > MIN_PASTED_PX**2)])[:MAX_PASTED]

    def _cut(self, chosen: TrainingSet, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source = chosen.images[_draw([each.image.size for each in chosen.images], rng)]
        zoom = source.gsd_m / self.gsd_m * np.exp(rng.uniform(*np.log(chosen.sampling.zoom)))
        # The box of a turned ellipse is only roughly that of its crown, so boxes turn freely less often.
        freely = rng.random() < (0.6 if source.outlined.all() else 0.2)
        angle = rng.uniform(0, 2 * np.pi) if freely else rng.integers(4) * np.pi / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * zoom * np.exp(rng.normal(0, 0.05, 2)) * [rng.choice([-1, 1]), 1]
        size = np.array(source.image.shape[1::-1])
        inset = np.minimum(0.45 * self.crop_px / zoom, size / 2)
        offset = self.crop_px / 2 - linear @ rng.uniform(inset, size - inset)

        # OpenCV puts pixel centres on whole numbers, and the labels put corners there.
        warp = np.column_stack([linear, offset + linear @ [0.5, 0.5] - 0.5])
        shape = (self.crop_px, self.crop_px)
        image = cv2.warpAffine(source.image, warp, shape, borderMode=cv2.BORDER_REPLICATE)
        extent = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size @ linear.T + offset
        crowns = shapely.transform(source.crowns_px, lambda xy: xy @ linear.T + offset)
        near = shapely.intersects(shapely.envelope(crowns), shapely.box(0, 0, *shape))
        pictured = _paint(np.array([shapely.Polygon(extent)]), self.crop_px)
        return image, pictured, crowns[near], source.outlined[near]

    def _visible_boxes(self, crowns: np.ndarray) -> np.ndarray:
        visible = shapely.clip_by_rect(crowns, 0, 0, self.crop_px, self.crop_px)
        boxes = shapely.bounds(visible[shapely.area(visible) > MIN_VISIBLE * shapely.area(crowns)])
        return boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= MIN_SIDE_PX]


def crown_targets(boxes: np.ndarray, trust: np.ndarray) -> dict[str, np.ndarray]:
    """The centre and box maps for these boxes, with the weight of each cell in their losses."""
    if not len(boxes):
        nothing = np.zeros_like(trust)
        sides = np.ones((4, *trust.shape), np.float32)
        return {"centre": nothing, "centre_weight": trust, "sides": sides, "sides_weight": nothing}
    rows, columns = (np.indices(trust.shape) + 0.5) * CELL_PX
    middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = np.stack([columns, rows]) - middles[..., None, None]
    sigmas = np.maximum(CENTRE_SIGMA * sizes, 0.5 * CELL_PX)[..., None, None]
    bumps = np.exp(-0.5 * ((offsets / sigmas) ** 2).sum(axis=1))
    bumps /= bumps.max(axis=(1, 2), keepdims=True)

    centre, owner = bumps.max(axis=0), bumps.argmax(axis=0)
    left, top, right, bottom = boxes[owner].transpose(2, 0, 1)
    sides = np.stack([columns - left, rows - top, right - columns, bottom - rows])
    # A small crown has few cells, so each of them counts for more.
    emphasis = (TYPICAL_CROWN_PX / np.sqrt(sizes.prod(axis=1))).clip(min=0.8)[owner]
    targets = {
        "centre": centre,
        "centre_weight": np.where(centre > 0.1, emphasis, trust),
        "sides": sides.clip(min=0.5),
        "sides_weight": np.where(centre > 0.25, centre * emphasis**1.5, 0),
    }
    return {name: target.astype(np.float32) for name, target in targets.items()}


def _draw(weights: Sequence[float], rng: np.random.Generator) -> int:
    return int(rng.choice(len(weights), p=np.divide(weights, sum(weights))))


def _paint(polygons: np.ndarray, size_px: int) -> np.ndarray:
    mask = np.zeros((size_px, size_px), np.uint8)
    for ring in shapely.get_exterior_ring(shapely.get_parts(polygons)):
        cv2.fillPoly(mask, [np.rint(shapely.get_coordinates(ring) - 0.5).astype(np.int32)], 1)
    return mask.view(bool)


def _pool(pixels: np.ndarray, cell_px: int) -> np.ndarray:
    shrink = 1 / cell_px
    return cv2.resize(pixels.astype(np.float32), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
