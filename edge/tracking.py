"""Following each tree from frame to frame.

A crown at (x, y, z), seen along a ray of slope s, lands on the plane z = 0 at (x, y) + s z. That is linear in
the crown's position, so each tree is a small Kalman filter. While its height is uncertain, the region in
which it is looked for is a thin ellipse along the line that parallax moves it on.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from treescout.edge.camera import footprint
from treescout.edge.frame import TYPICAL_CROWN_HEIGHT_M, Sighting
from treescout.edge.spatial import GridIndex

HEIGHT_SIGMA_M, SURFACE_SIGMA_M = 7.0, 2.5
MIDDLE_DEPTH_RADII = 0.4  # how far a crown's centre lies below its foliage
CENTRE_SIGMA_M, CENTRE_SIGMA_RADII = 0.1, 0.15  # how well the finder places a whole crown
OBLIQUE_SIGMA_RADII = 0.4
CUT_SIGMA_RADII = 0.8
LOG_SIZE_SIGMA = 0.25
GATE = 13.8  # chi-squared with two degrees of freedom, 99.9%
PRIOR_MISFITS = 20
CANDIDATES = 6
SEARCH_MARGIN_M = 25.0

TRACK = np.dtype([("xyz_m", float, 3), ("covariance", float, (3, 3)), ("radius_m", float), ("whole_views", int)])


@dataclass(frozen=True)
class Rays:
    """A frame's crowns as measurements."""

    landing_m: np.ndarray  # on the plane z = 0
    design: np.ndarray  # crowns x 2 x 3: from a crown's position to where it lands
    radius_m: np.ndarray  # as it appears on the ground
    variance_m2: np.ndarray
    whole: np.ndarray
    z_m: np.ndarray  # of the crown, as far as this frame alone can tell
    z_sigma_m: np.ndarray

    @classmethod
    def of(cls, sighting: Sighting) -> "Rays":
        placement, boxes = sighting.placement, sighting.crowns.boxes_px
        radius_m = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)) / 2 * placement.gsd_m
        # Seen from the side, a crown's outline is drawn out towards its top.
        sigma_radii = CENTRE_SIGMA_RADII + OBLIQUE_SIGMA_RADII * (sighting.slopes**2).sum(axis=1)
        sigma_m = CENTRE_SIGMA_M + np.where(sighting.whole, sigma_radii, CUT_SIGMA_RADII) * radius_m
        surface_m = np.full(len(boxes), np.nan) if sighting.surface_m is None else sighting.surface_m
        z_m = np.nan_to_num(surface_m - MIDDLE_DEPTH_RADII * radius_m, nan=placement.ground_m + TYPICAL_CROWN_HEIGHT_M)
        z_sigma_m = np.where(np.isnan(surface_m), HEIGHT_SIGMA_M, SURFACE_SIGMA_M + MIDDLE_DEPTH_RADII * radius_m)
        design = np.dstack([np.broadcast_to(np.eye(2), (len(boxes), 2, 2)), sighting.slopes])
        landing_m = placement.to_map(sighting.crowns.centres_px, 0.0)
        return cls(landing_m, design, radius_m, sigma_m**2 + sighting.error_m**2, sighting.whole, z_m, z_sigma_m)


class Tracker:
    def __init__(self) -> None:
        self._store = np.zeros(256, TRACK)
        self._count = 0
        self._misfit, self._misfits = float(PRIOR_MISFITS), PRIOR_MISFITS
        self._index = GridIndex(SEARCH_MARGIN_M)

    @property
    def tracks(self) -> np.ndarray:
        return self._store[: self._count]

    @property
    def variance_factor(self) -> float:
        """How much more, or less, whole crowns have scattered than the tracks' covariances assume."""
        return self._misfit / self._misfits

    def observe(self, sighting: Sighting) -> np.ndarray:
        """The track of each crown; a crown that fits none starts one."""
        rays = Rays.of(sighting)
        numbers = self._match(sighting, rays)
        known = np.flatnonzero(numbers >= 0)
        self._update(numbers[known], rays, known)
        new = np.flatnonzero(numbers < 0)
        numbers[new] = self._start(rays, new)
        return numbers

    def _match(self, sighting: Sighting, rays: Rays) -> np.ndarray:
        numbers = np.full(len(sighting.crowns), -1)
        near = self._index.near(footprint(sighting.placement), SEARCH_MARGIN_M)
        if not len(near) or not len(numbers):
            return numbers
        expected_px = sighting.placement.to_pixels(self.tracks["xyz_m"][near])
        count = min(CANDIDATES, len(near))
        _, nearest = cKDTree(expected_px).query(sighting.crowns.centres_px, count)
        crown, track = np.repeat(np.arange(len(numbers)), count), near[nearest.ravel()]

        miss_m, spread = self._innovation(track, rays, crown)
        distance = np.einsum("pi,pij,pj->p", miss_m, np.linalg.inv(spread), miss_m)
        comparable = rays.whole[crown] & (self.tracks["whole_views"][track] > 0)
        resize = np.log(rays.radius_m[crown] / self.tracks["radius_m"][track]) / LOG_SIZE_SIGMA
        distance += np.where(comparable, resize**2, 1) / 2
        taken = set()
        for pair in np.argsort(distance + np.log(np.linalg.det(spread)), kind="stable"):
            if distance[pair] < GATE and numbers[crown[pair]] < 0 and track[pair] not in taken:
                numbers[crown[pair]] = track[pair]
                taken.add(track[pair])
        return numbers

    def _innovation(self, track: np.ndarray, rays: Rays, crown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each crown lands from where its track should, and the covariance of that."""
        tracks, design = self.tracks[track], rays.design[crown]
        # A sliver of a large crown is small, but far from the crown's centre.
        variance_m2 = rays.variance_m2[crown] + ~rays.whole[crown] * (CUT_SIGMA_RADII * tracks["radius_m"] / 2) ** 2
        spread = design @ tracks["covariance"] @ design.transpose(0, 2, 1) + variance_m2[:, None, None] * np.eye(2)
        return rays.landing_m[crown] - np.einsum("pij,pj->pi", design, tracks["xyz_m"]), spread

    def _update(self, track: np.ndarray, rays: Rays, crown: np.ndarray) -> None:
        tracks, design = self.tracks[track], rays.design[crown]
        miss_m, spread = self._innovation(track, rays, crown)
        inverse = np.linalg.inv(spread)
        self._misfit += np.einsum("pi,pij,pj,p->", miss_m, inverse, miss_m, rays.whole[crown]) / 2
        self._misfits += int(rays.whole[crown].sum())
        gain = tracks["covariance"] @ design.transpose(0, 2, 1) @ inverse
        tracks["xyz_m"] += np.einsum("pij,pj->pi", gain, miss_m)
        tracks["covariance"] -= gain @ design @ tracks["covariance"]
        tracks["whole_views"] += rays.whole[crown]
        share = rays.whole[crown] / np.maximum(tracks["whole_views"], 1)
        tracks["radius_m"] += share * (rays.radius_m[crown] - tracks["radius_m"])
        self.tracks[track] = tracks

    def _start(self, rays: Rays, crown: np.ndarray) -> np.ndarray:
        numbers = np.arange(self._count, self._count + len(crown))
        self._count += len(crown)
        if self._count > len(self._store):
            self._store = np.resize(self._store, 2 * self._count)
        along_ray = np.column_stack([-rays.design[crown, :, 2], np.ones(len(crown))])
        tracks = np.zeros(len(crown), TRACK)
        tracks["xyz_m"] = np.pad(rays.landing_m[crown], [(0, 0), (0, 1)]) + along_ray * rays.z_m[crown, None]
        tracks["covariance"] = rays.z_sigma_m[crown, None, None] ** 2 * along_ray[:, :, None] * along_ray[:, None, :]
        tracks["covariance"] += rays.variance_m2[crown, None, None] * np.diag([1, 1, 0])
        tracks["radius_m"], tracks["whole_views"] = rays.radius_m[crown], rays.whole[crown]
        self.tracks[numbers] = tracks
        self._index.add(numbers.tolist(), tracks["xyz_m"][:, :2])
        return numbers
