"""The ground under a flight, where it can be seen."""

from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import cKDTree

from treescout.edge.camera import Perspective, footprint
from treescout.edge.ranking import quantile_of_each

CELL_M = 4.0
LOW_QUANTILE = 0.15
PATCH_CELLS = 50
MIN_TOLERANCE_M = 0.4
MIN_PLANAR_SHARE = 0.45
NEAREST = 12
REACH_M = 30.0  # further than this from any ground that was seen, its level is not known
CHUNK = 2000


class Ground:
    """Ground is what is low and smooth. Closed canopy is rough, so under it the level stays unknown."""

    def __init__(self, points: np.ndarray) -> None:
        """`points` holds x, y, z and z's standard deviation."""
        low = _low_points(points)
        seen = np.zeros(len(low), bool)
        if len(low) >= NEAREST:
            index = cKDTree(low[:, :2])
            for start in range(0, len(low), CHUNK):
                _, patches = index.query(low[start : start + CHUNK, :2], min(PATCH_CELLS, len(low)))
                seen[start : start + CHUNK] = _on_a_low_plane(low[patches])
        self._points_m = low[seen, :3]
        self._index = cKDTree(self._points_m[:, :2])

    def level_m(self, xy_m: np.ndarray) -> np.ndarray:
        """z at each place, or NaN."""
        if len(self._points_m) < NEAREST:
            return np.full(len(xy_m), np.nan)
        distances_m, nearest = self._index.query(xy_m, NEAREST)
        near = self._points_m[nearest]
        plane = _fit_planes(near[..., :2] - xy_m[:, None], near[..., 2], 1 / (1 + (distances_m / 10) ** 2))
        return np.where(distances_m[:, 0] < REACH_M, plane[:, 0], np.nan)

    def under(self, view: Perspective) -> Perspective:
        """The view with the plane that most of the ground in its footprint lies on, if enough was seen."""
        corners_m = footprint(view)
        middle_m = corners_m.mean(axis=0)
        near = self._points_m[self._index.query_ball_point(middle_m, np.hypot(*(corners_m - middle_m).T).max())]
        inside = near[shapely.contains_xy(shapely.Polygon(corners_m), near[:, :2])]
        points_m = inside if len(inside) >= NEAREST else near
        if len(points_m) < NEAREST:
            return view
        offsets_m, z_m = points_m[None, :, :2] - view.position_m[:2], points_m[None, :, 2]
        weights = np.ones_like(z_m)
        for _ in range(6):
            plane = _fit_planes(offsets_m, z_m, weights)
            weights = 1 / (1 + (_above_m(plane, offsets_m, z_m) / (2 * MIN_TOLERANCE_M)) ** 2)
        ground_m, east, north = plane[0].tolist()
        return replace(view, ground_m=ground_m, ground_slope=(east, north)) if ground_m < view.position_m[2] else view


def _low_points(points: np.ndarray) -> np.ndarray:
    """One point a cell, at a low quantile: the very lowest is often a false match."""
    east, north = (points[:, :2] // CELL_M).astype(np.int64).T
    _, cell, counts = np.unique((east << 32) + north, return_inverse=True, return_counts=True)
    low = np.column_stack([np.bincount(cell, column) for column in points.T]) / counts[:, None]
    low[:, 2] = quantile_of_each(cell, points[:, 2], LOW_QUANTILE, len(counts))
    middle_m = quantile_of_each(cell, points[:, 2], 0.5, len(counts))
    # Where the cell holds nothing but ground, its low quantile is lowered by noise alone.
    low[:, 2] = np.where(middle_m - low[:, 2] < 1.5 * low[:, 3], middle_m, low[:, 2])
    return low[counts > 1]


def _on_a_low_plane(patches: np.ndarray) -> np.ndarray:
    """Whether the first point of each patch lies on a plane that most of the rest lie on, or above."""
    offsets_m, z_m = patches[..., :2] - patches[:, :1, :2], patches[..., 2]
    tolerance_m = np.maximum(np.median(patches[..., 3], axis=1, keepdims=True), MIN_TOLERANCE_M)
    weights = np.ones_like(z_m)
    for step in range(10):
        plane = _fit_planes(offsets_m, z_m, weights)
        above = _above_m(plane, offsets_m, z_m) / tolerance_m
        if step < 7:  # quantile regression finds the low layer, and the last steps centre on it
            weights = np.where(above > 0, LOW_QUANTILE, 1 - LOW_QUANTILE) / np.maximum(np.abs(above), 0.5)
        else:
            weights = 1 / (1 + above**4)
    on_plane = np.abs(above) < 1
    return on_plane[:, 0] & (on_plane.mean(axis=1) > MIN_PLANAR_SHARE)


def _fit_planes(offsets_m: np.ndarray, z_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each set of points, z at no offset and the two slopes. Points along a line give no slope across it."""
    design = np.dstack([np.ones_like(z_m), offsets_m])
    weighted = (design * (weights / weights.sum(axis=1, keepdims=True))[..., None]).transpose(0, 2, 1)
    return np.linalg.solve(weighted @ design + np.diag([0, 3, 3]), weighted @ z_m[..., None])[..., 0]


def _above_m(planes: np.ndarray, offsets_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
    return z_m - planes[:, :1] - np.einsum("pnk,pk->pn", offsets_m, planes[:, 1:])
