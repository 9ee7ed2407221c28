"""From the finder's output maps to one outline a crown.

Each cell of the maps covers 8 x 8 pixels and holds a centre logit, the log distances to the four sides
of its crown's box, and 2 x 2 canopy logits. A peak of the centre map is a crown. Its outline is a star of
rays from the box's centre, each of which ends at the box, at the border with a neighbour, or where the
canopy ends, whichever comes first. So outlines never overlap.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

CELL_PX = 8
CANOPY_CELL_PX = 4
CENTRE, SIDES, CANOPY = 0, slice(1, 5), slice(5, 9)
MAP_CHANNELS = 9
SIDE_UNIT_PX = 24.0

RAYS = 24
DIRECTIONS = np.stack([f(np.arange(RAYS) * 2 * np.pi / RAYS) for f in (np.cos, np.sin)], axis=1)

MIN_SIDE_PX = 10  # a metre: smaller finds are people, tufts and slivers
MAX_COVERED = 0.7  # a box with more of the smaller of the two shared with a surer box is the same crown
# Of two finds with one centre score, the smaller is more often a shrub or a part of a crown.
SIZE_LOGITS = 0.5
SIZES_PX = (MIN_SIDE_PX, 45, 90)  # the smallest, the typical, and the largest that size speaks for
AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)
SQUARENESS = 2.15  # a crown is a little fuller than the ellipse in its box
RAY_SAMPLES = np.linspace(0.625, 0.975, 8, dtype=np.float32)  # fractions of a ray at which the canopy is read


@dataclass(frozen=True)
class Crowns:
    """The crowns of one image. Pixel (0, 0) is the top-left corner of the top-left pixel."""

    outlines_px: np.ndarray  # crowns x RAYS x 2
    scores: np.ndarray
    canopy: np.ndarray | None = None  # a boolean mask, at any resolution, that spans exactly the whole image
    surveyed: np.ndarray | None = None  # the cells of that mask that the image answers for, if not all

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray) -> "Crowns":
        return replace(self, outlines_px=self.outlines_px[which], scores=self.scores[which])

    def scaled(self, factor: np.ndarray | float) -> "Crowns":
        return replace(self, outlines_px=self.outlines_px * factor)

    @property
    def boxes_px(self) -> np.ndarray:
        """Left, top, right, bottom."""
        return np.concatenate([self.outlines_px.min(axis=1), self.outlines_px.max(axis=1)], axis=1)

    @property
    def centres_px(self) -> np.ndarray:
        return (self.outlines_px.min(axis=1) + self.outlines_px.max(axis=1)) / 2


def decode_crowns(maps: np.ndarray, threshold: float, width_px: int, height_px: int) -> Crowns:
    """Decode channels x rows x columns maps of an image whose picture ends at the given size."""
    logits = canopy_logits(maps)
    canopy = logits[: max(round(height_px / CANOPY_CELL_PX), 1), : max(round(width_px / CANOPY_CELL_PX), 1)] > 0
    boxes, scores = _peak_boxes(maps, threshold)
    boxes = boxes.clip(0, [width_px, height_px, width_px, height_px])
    large = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= MIN_SIDE_PX
    boxes, scores = boxes[large], scores[large]
    distinct = _distinct(boxes)
    boxes, scores = boxes[distinct], scores[distinct]
    if not len(boxes):
        return Crowns(np.empty((0, RAYS, 2)), scores, canopy)

    centres, radii = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    rays = DIRECTIONS / np.linalg.norm(DIRECTIONS, ord=SQUARENESS, axis=1, keepdims=True) * radii[:, None]
    reach = np.minimum(_canopy_reach(logits, centres, rays), _neighbour_reach(boxes, centres, rays))
    return Crowns(centres[:, None] + rays * reach[..., None], scores, canopy)


def canopy_logits(maps: np.ndarray) -> np.ndarray:
    """One for each 4 x 4 pixels."""
    _, rows, columns = maps.shape
    logits = np.empty((2 * rows, 2 * columns), np.float32)
    for place, channel in enumerate(maps[CANOPY]):
        logits[place // 2 :: 2, place % 2 :: 2] = channel
    return logits


def _peak_boxes(maps: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes at the centre map's local maxima, surest first. Each is the weighted mean of nine cells' answers."""
    logits, needed = maps[CENTRE], np.log(threshold / (1 - threshold))
    smallest, typical, largest = SIZES_PX
    peaks = (logits >= cv2.dilate(logits, None)) & (logits > needed - SIZE_LOGITS * np.log(largest / typical))
    rows, columns = np.array(np.nonzero(peaks))[..., None] + AROUND
    rows, columns = rows.clip(0, logits.shape[0] - 1), columns.clip(0, logits.shape[1] - 1)
    cells = (np.stack([columns, rows]) + 0.5) * CELL_PX
    sides = SIDE_UNIT_PX * np.exp(maps[SIDES, rows, columns])
    weights = (1 + np.exp(-logits[rows, columns])) ** -2.0
    boxes = ((np.concatenate([cells - sides[:2], cells + sides[2:]]) * weights).sum(axis=2) / weights.sum(axis=1)).T

    sizes_px = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).clip(smallest, largest)
    sure = logits[peaks] + SIZE_LOGITS * np.log(sizes_px / typical)
    order = np.argsort(-sure, kind="stable")[: (sure > needed).sum()]
    return boxes[order], 1 / (1 + np.exp(-sure[order]))


def _touching(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every ordered pair of different boxes that meet."""
    shapes = shapely.box(*boxes.T)
    first, second = shapely.STRtree(shapes).query(shapes)
    return first[first != second], second[first != second]


def _distinct(boxes: np.ndarray) -> np.ndarray:
    """Which boxes, given surest first, are not a second answer for a crown already found."""
    first, second = _touching(boxes)
    shared = np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    same = (first < second) & (shared.prod(axis=1) > MAX_COVERED * np.minimum(areas[first], areas[second]))
    kept = np.ones(len(boxes), bool)
    for surer, other in zip(first[same], second[same], strict=True):
        kept[other] &= not kept[surer]
    return kept


def _canopy_reach(logits: np.ndarray, centres: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The fraction of each ray that lies on canopy."""
    starts, steps = (np.asarray(each, np.float32) / CANOPY_CELL_PX for each in (centres, rays))
    # Whole rays make long rows, which numpy is much quicker at than pairs.
    cells = steps.reshape(len(rays), 1, -1) * RAY_SAMPLES[:, None] + np.tile(starts - 0.5, RAYS)[:, None]
    cells = cells.reshape(len(rays), -1, 2)
    along = cv2.remap(logits, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    off_canopy = (-along).clip(0, 1).reshape(len(rays), -1, RAYS)
    return 1 - off_canopy.sum(axis=1) * (RAY_SAMPLES[1] - RAY_SAMPLES[0])


def _neighbour_reach(boxes: np.ndarray, centres: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The fraction of each ray on its own side of the straight borders with its neighbours."""
    first, second = _touching(boxes)
    between = centres[second] - centres[first]
    advance = np.einsum("prk,pk->pr", rays[first], between)
    own = advance.max(axis=1)
    other = np.einsum("prk,pk->pr", rays[second], -between).max(axis=1)
    border = (between**2).sum(axis=1) * own / (own + other)
    reach = np.ones(rays.shape[:2])
    np.minimum.at(reach, first, border[:, None] / np.maximum(advance, 1e-9))
    return reach
