"""Laying one set of trees over another, and telling which are the same."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.spatial import cKDTree

REACH_M = 25.0  # the largest shift between two days' GPS
BIN_M, SCATTER_M, INLIER_M = 0.25, 0.6, 1.5
LOG_SIZE_SIGMA = 0.3
LIKELY_SHIFT_M = 6.0  # in a plantation, many shifts fit, and the least is taken
MIN_INLIERS, CHANCE_SIGMAS = 4, 4.0
BROAD_SUPPORT = 0.3  # of the new trees
TURN_SIGMA = 0.02  # of a whole flight, in radians, and likewise of its scale
REFINEMENTS = 4
NEIGHBOURS = 15


@dataclass(frozen=True)
class Spots:
    """Trees' centres, as east + i north, and their crowns' radii, which are NaN where they are not known."""

    xy_m: np.ndarray
    radius_m: np.ndarray

    @classmethod
    def of(cls, shapes_m: np.ndarray) -> "Spots":
        centres, areas_m2 = shapely.centroid(shapes_m), shapely.area(shapes_m)
        radius_m = np.sqrt(np.where(areas_m2 > 0, areas_m2, np.nan) / np.pi)
        return cls(shapely.get_x(centres) + 1j * shapely.get_y(centres), radius_m)

    def __len__(self) -> int:
        return len(self.xy_m)


@dataclass(frozen=True)
class Alignment:
    """A shift, and a slight turn and scaling about a pivot."""

    found: bool = False
    shift_m: complex = 0j
    turn: complex = 0j
    pivot_m: complex = 0j

    def moved(self, xy_m: np.ndarray) -> np.ndarray:
        return xy_m + self.shift_m + self.turn * (xy_m - self.pivot_m)

    def apply(self, shapes_m: np.ndarray) -> np.ndarray:
        return shapely.transform(shapes_m, lambda xy_m: _plane(self.moved(xy_m @ (1, 1j))))


def align(new: Spots, known: Spots) -> Alignment:
    """The move on which most pairs of like trees agree, if more do than would by chance."""
    first, second = near_pairs(new.xy_m, known.xy_m, REACH_M)
    if not len(first):
        return Alignment()
    own_m, offsets_m = new.xy_m[first], known.xy_m[second] - new.xy_m[first]
    alike = np.exp(-(size_misfit(new.radius_m[first], known.radius_m[second]) ** 2) / 2)
    edges_m = np.arange(-REACH_M, REACH_M + BIN_M, BIN_M)
    votes = np.histogram2d(offsets_m.real, offsets_m.imag, edges_m, weights=alike)[0]
    votes = cv2.GaussianBlur(votes, (0, 0), SCATTER_M / BIN_M, borderType=cv2.BORDER_REFLECT)
    shifts_m = np.add.outer(edges_m[1:], 1j * edges_m[1:]) - (1 + 1j) * BIN_M / 2
    favoured = votes / (1 + 0.25 * (np.abs(shifts_m) / LIKELY_SHIFT_M) ** 2)
    alignment = Alignment(True, complex(shifts_m.flat[favoured.argmax()]))

    for _ in range(REFINEMENTS):
        misses_m = np.abs(own_m + offsets_m - alignment.moved(own_m))
        weights = alike * np.exp(-((misses_m / INLIER_M) ** 2)) + 1e-12
        pivot_m, shift_m = (complex(np.average(each, weights=weights)) for each in (own_m, offsets_m))
        arms_m = own_m - pivot_m
        stiffness = weights @ np.abs(arms_m) ** 2 + (SCATTER_M / TURN_SIGMA) ** 2
        turn = complex(weights @ (arms_m.conj() * (offsets_m - shift_m)) / stiffness)
        alignment = Alignment(True, shift_m, turn, pivot_m)
    inliers = int((misses_m < INLIER_M).sum())
    support, chance = alike[misses_m < INLIER_M].sum(), alike.sum() * (INLIER_M / REACH_M) ** 2
    convincing = inliers >= MIN_INLIERS and support > chance + CHANCE_SIGMAS * np.sqrt(chance)
    # Two flights that only touch could always be pushed together by a row.
    hull_m = shapely.convex_hull(shapely.multipoints(_plane(new.xy_m)))
    shared = shapely.contains_xy(hull_m, *_plane(known.xy_m).T).sum() >= MIN_INLIERS
    return alignment if convincing and (shared or inliers > BROAD_SUPPORT * len(new)) else Alignment()


def local_drift_m(new: Spots, known: Spots) -> np.ndarray:
    """What a rigid move leaves over around each tree, since GPS also drifts in the course of a flight."""
    first, second = near_pairs(new.xy_m, known.xy_m, 2 * INLIER_M)
    offsets_m = known.xy_m[second] - new.xy_m[first]
    pairs = one_to_one(first, second, np.abs(offsets_m))
    if len(pairs) < NEIGHBOURS:
        return np.zeros(len(new), complex)
    _, nearest = cKDTree(_plane(new.xy_m[first[pairs]])).query(_plane(new.xy_m), NEIGHBOURS)
    return np.median(_plane(offsets_m[pairs])[nearest], axis=1) @ (1, 1j)


def near_pairs(xy_m: np.ndarray, other_m: np.ndarray, within_m: float) -> tuple[np.ndarray, np.ndarray]:
    pairs = cKDTree(_plane(xy_m)).sparse_distance_matrix(cKDTree(_plane(other_m)), within_m, output_type="ndarray")
    pairs = np.sort(pairs, order=["i", "j"])
    return pairs["i"], pairs["j"]


def size_misfit(radius_m: np.ndarray, other_m: np.ndarray) -> np.ndarray:
    """In standard deviations; none where either size is not known."""
    return np.nan_to_num(np.abs(np.log(radius_m / other_m))) / LOG_SIZE_SIGMA


def one_to_one(first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The indices of pairs that share no member, the cheapest first."""
    chosen, firsts, seconds = [], set(), set()
    for pair in np.argsort(costs, kind="stable").tolist():
        if first[pair] not in firsts and second[pair] not in seconds:
            chosen.append(pair)
            firsts.add(first[pair])
            seconds.add(second[pair])
    return np.array(chosen, int)


def _plane(xy_m: np.ndarray) -> np.ndarray:
    return np.column_stack([xy_m.real, xy_m.imag])
