"""Bundle adjustment, for a few frames in flight and for all of them after landing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial.transform import Rotation

from treescout.edge.camera import Perspective, level_slopes
from treescout.edge.registration.features import FEATURE_SIGMA_PX, Link, pixel_angle
from treescout.edge.registration.fix import YAW_SIGMA_DEG, Fix
from treescout.edge.registration.headings import solve_headings
from treescout.edge.registration.points import (
    UNKNOWNS,
    PointViews,
    block_diagonal,
    gather_points,
    reduced_equations,
    triangulate,
)

READOUT_TILTS = 0.3  # the less steady a camera, the more it turns while its rows are read
WRONG_YAW_DEG = 25.0
OUTLIER_SIGMAS = 2.5
TYPICAL_ERROR = 0.6  # the median residual in sigmas, once the points have absorbed their share
LOOSE_SIGMA_M = 30.0
SETTLED_M = 0.02
MAX_DENSE_FRAMES = 100
GROUND_PERCENTILE, MIN_POINTS = 15, 8
MIN_SPREAD = 0.02  # of the slopes to a point, for its height to mean anything


class Adjustment:
    """Gauss-Newton with robust losses on ties and tags, started from the GPS track."""

    def __init__(self, fixes: Mapping[str, Fix], links: Sequence[Link]) -> None:
        self._fixes, self._index = fixes, {name: number for number, name in enumerate(fixes)}
        headings, self.links = solve_headings(fixes, links)
        self._chunks = list(gather_points(self._index, self.links))
        self._weights = [np.ones(len(chunk.frame)) for chunk in self._chunks]
        every = fixes.values()
        corrections = Rotation.from_rotvec(np.outer(np.angle(headings), [0, 0, 1])).as_matrix()
        tagged = np.array([fix.view.rotation for fix in every])

        self.heights_m = np.abs(headings).clip(min=1)  # above the main plane in view, roughly
        self.positions_m = np.array([fix.view.position_m for fix in every])
        self.rotations = corrections @ tagged
        self.readouts = np.zeros((len(fixes), 2))
        believed = [fix.has_heading for fix in every] & (np.abs(np.angle(headings, deg=True)) < WRONG_YAW_DEG)
        self._takeoffs = np.unique([fix.takeoff for fix in every], return_inverse=True)[1]
        self.positions_m[:, 2] -= self._steps_between_takeoffs_m(self.positions_m[:, 2] - self.heights_m)
        self._prior_positions_m = self.positions_m.copy()
        self._prior_rotations = np.where(believed[:, None, None], tagged, self.rotations)
        self._prior_sigmas = np.array([_prior_sigmas(fix) for fix in every])
        self._levers_m = np.array([fix.lever_m for fix in every])
        self._least_ray_sigmas = FEATURE_SIGMA_PX * np.array([pixel_angle(fix.view.camera) for fix in every])
        self.ray_sigmas = self._least_ray_sigmas.copy()

    def solve(self, most_steps: int) -> "Adjustment":
        if self._takeoffs.any():
            # Each later take-off has its own z = 0. Let the ties say where, before its heights are believed.
            sigmas = self._prior_sigmas.copy()
            self._prior_sigmas[self._takeoffs > 0, 2] = LOOSE_SIGMA_M
            self._descend(most_steps)
            self._prior_positions_m[:, 2] += self._steps_between_takeoffs_m(self.gps_misses_m()[:, 2])
            self._prior_sigmas = sigmas
        self._descend(most_steps)
        self._sort_points()
        return self

    def view(self, name: str) -> Perspective:
        """A frame's adjusted pose, above the lowest of what it sees."""
        number, tagged = self._index[name], self._fixes[name].view
        position_m, z_m = self.positions_m[number].copy(), self._seen_z_m[number]
        ground_m = (
            np.percentile(z_m, GROUND_PERCENTILE) if len(z_m) >= MIN_POINTS else position_m[2] - self.heights_m[number]
        )
        return replace(
            tagged,
            position_m=position_m,
            rotation=self.rotations[number].copy(),
            ground_m=float(ground_m),
            readout=tuple(self.readouts[number].tolist()),
        )

    def gps_misses_m(self) -> np.ndarray:
        """From each GPS position to the adjusted antenna's."""
        return self.positions_m - np.einsum("nij,nj->ni", self.rotations, self._levers_m) - self._prior_positions_m

    def _steps_between_takeoffs_m(self, z_m: np.ndarray) -> np.ndarray:
        """For each frame, how far the median over its take-off lies above that over the first."""
        medians_m = np.array([np.median(z_m[self._takeoffs == each]) for each in range(self._takeoffs.max() + 1)])
        return medians_m[self._takeoffs] - medians_m[0]

    def _descend(self, most_steps: int) -> None:
        for _ in range(most_steps):
            step = _solve_sparse(*self._normal_equations()).reshape(-1, UNKNOWNS)
            self.positions_m -= step[:, :3]
            self.rotations = Rotation.from_rotvec(-step[:, 3:6]).as_matrix() @ self.rotations
            self.readouts -= step[:, 6:]
            if np.percentile(np.abs(step[:, :3]), 99) < SETTLED_M:
                break

    def _sort_points(self) -> None:
        """Note z of the anchors that each frame sees, where their rays cross at a useful angle."""
        frames, z_m = [np.empty(0, int)], [np.empty(0)]
        for chunk, weights in zip(self._chunks, self._weights, strict=True):
            _, points_m, spread = self._triangulate(chunk, weights)
            sound = (spread[chunk.point] > MIN_SPREAD) & (weights > 0.3)
            frames.append(chunk.frame[sound])
            z_m.append(points_m[chunk.point[sound], 2])
        frame = np.concatenate(frames)
        ends = np.cumsum(np.bincount(frame, minlength=len(self._fixes)))
        self._seen_z_m = np.split(np.concatenate(z_m)[np.argsort(frame)], ends[:-1])

    def _triangulate(self, chunk: PointViews, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slopes, starts = level_slopes(chunk.ray, self.rotations[chunk.frame], self.readouts[chunk.frame]), chunk.starts
        likely_z_m = (self.positions_m[:, 2] - self.heights_m)[chunk.frame[starts]]
        return slopes, *triangulate(self.positions_m[chunk.frame], slopes, weights, starts, likely_z_m)

    def _normal_equations(self) -> tuple[sparse.bsr_array, np.ndarray]:
        turns = Rotation.from_matrix(self.rotations @ self._prior_rotations.transpose(0, 2, 1)).as_rotvec()
        misses = np.hstack([self.gps_misses_m(), turns, self.readouts])
        # Huber's loss: a wild tag pulls no harder than a poor one, but no tag ever lets go.
        stiffness = 1 / (self._prior_sigmas * np.maximum(self._prior_sigmas, np.abs(misses) / OUTLIER_SIGMAS))
        hessian, gradient = block_diagonal(stiffness[:, :, None] * np.eye(UNKNOWNS)), (stiffness * misses).ravel()

        for chunk, weights in zip(self._chunks, self._weights, strict=True):
            slopes, points_m, _ = self._triangulate(chunk, weights)
            offsets_m = points_m[chunk.point] - self.positions_m[chunk.frame]
            heights_m, sigmas = self.heights_m[chunk.frame], self._least_ray_sigmas[chunk.frame]
            below = (-offsets_m[:, 2] > 0.15 * heights_m) & (-offsets_m[:, 2] < 4 * heights_m)
            offsets_m[:, 2] = np.where(below, offsets_m[:, 2], -heights_m)
            errors = np.hypot(*(slopes + offsets_m[:, :2] / offsets_m[:, 2:]).T) / sigmas
            # Ties count for as much as they are seen to fit: little at first, or under a rolling shutter.
            misfit = max(1, float(np.median(errors)) / TYPICAL_ERROR)
            self.ray_sigmas[chunk.frame] = misfit * sigmas
            weights[:] = _cauchy(errors, OUTLIER_SIGMAS * misfit) * np.where(below, 1, 1e-6)
            part = reduced_equations(
                chunk, slopes, offsets_m, weights / self.ray_sigmas[chunk.frame] ** 2, self.rotations
            )
            hessian, gradient = hessian + part[0], gradient + part[1]
        return hessian, gradient


def _prior_sigmas(fix: Fix) -> list[float]:
    tilt = np.radians(fix.tilt_sigma_deg)
    return [*fix.position_sigma_m, tilt, tilt, np.radians(YAW_SIGMA_DEG), READOUT_TILTS * tilt, READOUT_TILTS * tilt]


def _cauchy(errors: np.ndarray, scale: float) -> np.ndarray:
    return 1 / (1 + (errors / scale) ** 2)


def _solve_sparse(hessian: sparse.bsr_array, gradient: np.ndarray) -> np.ndarray:
    if len(gradient) <= UNKNOWNS * MAX_DENSE_FRAMES:
        return np.linalg.solve(hessian.toarray(), gradient)
    # A factorisation's fill would grow faster than the flight. GPS holds every frame, so iterations do not.
    rows = np.repeat(np.arange(len(gradient) // UNKNOWNS), np.diff(hessian.indptr))
    preconditioner = block_diagonal(np.linalg.inv(hessian.data[hessian.indices == rows]))
    return cg(hessian, gradient, rtol=1e-5, maxiter=600, M=preconditioner)[0]
