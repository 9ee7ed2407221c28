"""Corner features of a photograph, and the links that they make between two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from treescout.edge.camera import Camera
from treescout.edge.images import resize
from treescout.edge.registration.fix import Fix

FEATURE_PIXELS = 250_000
FEATURES = 900
CORNERS = 3 * FEATURES  # that they are chosen from
CORNER_CONTRASTS = (30, 10)  # grey levels: faint corners take long to find, and are wanted only where strong ones lack
SPREAD_CELL_PX = 130
CONTRAST_WINDOW_PX = 63
FLAT_CONTRAST = 10.0  # grey levels: fainter texture than this is not turned up
CANDIDATES = 3
MAX_DISTANCE = 64  # bits of 256
MAX_RATIO = 0.9  # of the best match's distance to the second best's
MAX_TWIST_DEG = 20
EPIPOLAR_PX = 3.0
PLANE_PX = 6.0
MIN_TIES = 14
MAX_HEIGHT_M = 1000.0
ANCHOR_GRID = 6
FEATURE_SIGMA_PX = 0.8

# Rays are x and y in the camera's frame at z = 1, with the lens's distortion taken out.
FEATURE = np.dtype([("ray", "<f4", 2), ("angle_deg", "<f4"), ("descriptor", "u1", 32)])
TIE = np.dtype([("feature", "<u2", 2), ("ray", "<f4", (2, 2))])


@dataclass(frozen=True)
class Photograph:
    """All that registration needs of a frame."""

    fix: Fix
    thumbnail: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, fix: Fix) -> "Photograph":
        scale = np.sqrt(FEATURE_PIXELS / np.prod(image.shape[:2]))
        thumbnail = resize(image, *(max(1, round(scale * side)) for side in image.shape[1::-1]))
        return cls(fix, thumbnail, _find_features(thumbnail, fix.view.camera))


@dataclass(frozen=True)
class Link:
    """The points that two frames share. In each tie the earlier frame comes first.

    Levelled by their tags and written as complex numbers, the rays to the main plane in view obey
    later = turn * earlier + shift.
    """

    earlier: str
    later: str
    turn: complex
    shift: complex
    anchors: np.ndarray  # a few well spread ties


def pixel_angle(camera: Camera) -> float:
    """The angle that one pixel covers in a thumbnail."""
    return float(np.sqrt(camera.width_px * camera.height_px / FEATURE_PIXELS)) / camera.focal_px


def _find_features(thumbnail: np.ndarray, camera: Camera) -> np.ndarray:
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY).astype(np.float32)
    # With contrast evened out, lawns get their share of features, and the ground can be measured.
    window = (CONTRAST_WINDOW_PX, CONTRAST_WINDOW_PX)
    detail = cv2.GaussianBlur(grey, (5, 5), 0.8) - cv2.blur(grey, window)
    even = (128 + 45 * detail / (cv2.blur(np.abs(detail), window) + FLAT_CONTRAST)).clip(0, 255).astype(np.uint8)
    for threshold in CORNER_CONTRASTS:
        orb = cv2.ORB.create(CORNERS, scaleFactor=1.25, nlevels=4, edgeThreshold=16, fastThreshold=threshold)
        if len(corners := orb.detect(even)) >= CORNERS:
            break
    corners, descriptors = orb.compute(even, _spread_out(corners))

    features = np.zeros(len(corners), FEATURE)
    if corners:
        shares = (cv2.KeyPoint.convert(corners) + 0.5) / grey.shape[::-1]
        features["ray"] = camera.rays(shares * (camera.width_px, camera.height_px))
        features["angle_deg"], features["descriptor"] = [corner.angle for corner in corners], descriptors
    return features


def _spread_out(corners: Sequence[Any]) -> list[Any]:
    """The strongest corner of each cell, then the second strongest, and so on. Bunched ties let a frame warp."""
    if len(corners) <= FEATURES:
        return list(corners)
    cell = (cv2.KeyPoint.convert(corners) // SPREAD_CELL_PX).astype(int) @ (1, 1000)
    order = np.lexsort(([-corner.response for corner in corners], cell))
    rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    return [corners[index] for index in order[np.argsort(rank, kind="stable")[:FEATURES]]]


def match_features(earlier: np.ndarray, later: np.ndarray, pixel: float) -> np.ndarray:
    """The ties between two frames' features; none if too few agree on one geometry.

    The unambiguous matches give the geometry, which then picks among each feature's likely matches.
    """
    none = np.empty(0, TIE)
    if min(len(earlier), len(later)) < MIN_TIES:
        return none
    descriptors = (np.ascontiguousarray(each["descriptor"]) for each in (later, earlier))
    distances, nearest = cv2.batchDistance(*descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=CANDIDATES)
    sure = _one_to_one(nearest, distances, (distances < MAX_RATIO * distances[:, 1:2]))
    if len(sure[0]) < MIN_TIES:
        return none

    # Seen from above, everything turns by the same angle between two frames.
    twist_deg = (later["angle_deg"][:, None] - earlier["angle_deg"][nearest]) % 360
    votes = np.bincount(twist_deg[sure].astype(int) % 360, minlength=360)
    common_deg = np.convolve(np.pad(votes, MAX_TWIST_DEG, "wrap"), np.ones(2 * MAX_TWIST_DEG), "valid").argmax()
    alike = np.abs((twist_deg - common_deg + 180) % 360 - 180) < MAX_TWIST_DEG
    sure = sure[0][alike[sure]], sure[1][alike[sure]]
    if len(sure[0]) < MIN_TIES:
        return none

    before, after = earlier["ray"][nearest], later["ray"]
    tolerance = EPIPOLAR_PX * pixel
    try:
        essential, agree = cv2.findEssentialMat(
            before[sure], after[sure[0]], np.eye(3), cv2.USAC_FAST, 0.99, tolerance, 60
        )
    except cv2.error:  # on points that have not moved at all
        return none
    if agree is None or agree.sum() < MIN_TIES:
        return none
    lines = after @ essential[:2] + essential[2]
    off_line = np.abs(np.einsum("fcj,fj->fc", before, lines[:, :2]) + lines[:, 2:]) / np.hypot(*lines.T[:2])[:, None]
    chosen = _one_to_one(nearest, distances, alike & (off_line < tolerance) & (distances < MAX_DISTANCE))
    ties = np.zeros(len(chosen[0]), TIE)
    ties["feature"] = np.column_stack([nearest[chosen], chosen[0]])
    ties["ray"] = np.stack([before[chosen], after[chosen[0]]], axis=1)
    return ties


def _one_to_one(nearest: np.ndarray, distances: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into the table of candidates that use no feature twice, the closest match first."""
    rows = np.flatnonzero(allowed.any(axis=1))
    columns = allowed.argmax(axis=1)[rows]
    order = np.argsort(distances[rows, columns], kind="stable")
    order = order[np.sort(np.unique(nearest[rows, columns][order], return_index=True)[1])]
    return rows[order], columns[order]


def fit_motion(ties: np.ndarray, earlier: Fix, later: Fix) -> tuple[complex, complex, np.ndarray] | None:
    """A link's turn and shift, and the ties that only parallax parts from them; None if they make no sense."""
    before, after = (
        np.ascontiguousarray(fix.view.ray_slopes(ties["ray"][:, side])) for side, fix in enumerate((earlier, later))
    )
    tolerance = PLANE_PX * pixel_angle(later.view.camera)
    similarity, on_plane = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=tolerance, maxIters=200)
    if similarity is None or on_plane.sum() < MIN_TIES / 2:
        return None
    turn, shift = complex(*similarity[:, 0]), complex(*similarity[:, 2])
    # What never moves in the picture, such as a landing leg, would put the ground infinitely far away.
    travelled_m = np.linalg.norm(later.view.position_m[:2] - earlier.view.position_m[:2])
    if not 0.5 < abs(turn) < 2 or travelled_m > 4 * later.position_sigma_m[0] + MAX_HEIGHT_M * abs(shift):
        return None
    parallax = np.abs(after @ (1, 1j) - turn * (before @ (1, 1j)) - shift)
    return turn, shift, ties[parallax < 1.5 * abs(shift) + 3 * tolerance]


def choose_anchors(ties: np.ndarray, used_earlier: np.ndarray, used_later: np.ndarray) -> np.ndarray:
    """One tie from each cell of a grid, preferring features that anchor other links: those carry the scale."""
    shared = np.isin(ties["feature"][:, 0], used_earlier).astype(int) + np.isin(ties["feature"][:, 1], used_later)
    ties = ties[np.argsort(-shared, kind="stable")]
    rays = ties["ray"][:, 1]
    cells = ((rays - rays.min(axis=0)) / (np.ptp(rays, axis=0) + 1e-6) * ANCHOR_GRID).astype(int)
    return ties[np.unique(cells @ (1, ANCHOR_GRID), return_index=True)[1]]
