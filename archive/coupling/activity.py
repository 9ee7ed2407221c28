"""The activity index H of section 3.5: three parts, each of which decays with the distance from its features."""

from collections.abc import Mapping

import numpy as np
import shapely
from scipy.spatial import cKDTree

from treescout.archive.coupling.features import Features
from treescout.archive.coupling.settings import PartName

REACH_DECAYS = 8  # beyond this, a feature's pull is under 0.04% and is left out
POINTS_A_DECAY = 20  # along a line, to whose points distances are measured
NEARLY = 0.01  # a point this much further than the nearest will do, and is found far sooner
NEAREST_FUNCTIONS = 16
MIN_PULL = 0.01
CHUNK = 100_000


class ActivityIndex:
    def __init__(
        self, parts: Mapping[PartName, Features], shares: Mapping[PartName, float], cells_m: np.ndarray
    ) -> None:
        """A part that exceeds 1 in any of these cells is scaled down, once, so that H is the same on any grid."""
        self._parts, self._shares = parts, shares
        pulls = self._pulls(cells_m)
        self.peaks = {name: float(pull.max()) for name, pull in pulls.items()}
        self.of_cells = self._weighted(pulls)

    def at(self, xy_m: np.ndarray) -> np.ndarray:
        return self._weighted(self._pulls(xy_m))

    def _pulls(self, xy_m: np.ndarray) -> dict[PartName, np.ndarray]:
        return {
            name: (_summed if name == "functions" and part.weights.any() else _strongest)(part, xy_m)
            for name, part in self._parts.items()
        }

    def _weighted(self, pulls: Mapping[PartName, np.ndarray]) -> np.ndarray:
        return np.sum([self._shares[name] * pull / max(self.peaks[name], 1) for name, pull in pulls.items()], axis=0)


def _strongest(features: Features, xy_m: np.ndarray) -> np.ndarray:
    """It must not matter into how many pieces a road is cut. People cross a square, but keep to a lake's shore."""
    pull, decay_m = np.zeros(len(xy_m)), features.decay_m
    for weight in np.unique(features.weights[features.weights > 0]):
        shapes_m = shapely.make_valid(features.shapes_m[features.weights == weight])
        points_m = shapely.get_coordinates(shapely.segmentize(shapes_m, decay_m / POINTS_A_DECAY))
        apart_m, _ = cKDTree(points_m).query(xy_m, 1, NEARLY, distance_upper_bound=REACH_DECAYS * decay_m, workers=-1)
        if features.plantable and len(squares_m := shapes_m[shapely.area(shapes_m) > 0]):
            apart_m[shapely.STRtree(shapely.points(xy_m)).query(squares_m, "intersects")[1]] = 0
        pull = np.maximum(pull, weight * np.exp(-apart_m / decay_m))
    return pull


def _summed(features: Features, xy_m: np.ndarray) -> np.ndarray:
    """Functions draw more people where several are together. Each is taken as a disc of its own area."""
    shapes_m, owners = shapely.get_parts(features.shapes_m[features.weights > 0], return_index=True)
    weights = features.weights[features.weights > 0][owners]
    index, radii_m = (
        cKDTree(shapely.get_coordinates(shapely.centroid(shapes_m))),
        np.sqrt(shapely.area(shapes_m) / np.pi),
    )
    pulls = [np.empty(0)]
    for start in range(0, len(xy_m), CHUNK):
        apart_m, nearest = index.query(
            xy_m[start : start + CHUNK], range(1, min(NEAREST_FUNCTIONS, index.n) + 1), workers=-1
        )
        decays = (apart_m - radii_m[nearest]).clip(min=0) / features.decay_m
        pulls.append((weights[nearest] * np.exp(-decays) * (decays < REACH_DECAYS)).sum(axis=1))
    return np.concatenate(pulls)
