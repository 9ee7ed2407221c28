"""The 3D points that anchors see, and their part in the adjustment's normal equations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from treescout.edge.registration.features import Link

UNKNOWNS = 8  # of a frame: a move and a turn about the map's axes, and its shutter's shear and stretch
CHUNK = 20_000  # sightings of points worked on at once, which bounds memory


@dataclass(frozen=True)
class PointViews:
    """Each time that a frame sees a point, in order of point."""

    frame: np.ndarray
    point: np.ndarray  # counts up from 0
    ray: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.point, prepend=-1))


def gather_points(index: Mapping[str, int], links: Sequence[Link]) -> Iterator[PointViews]:
    """Chain anchors that share a feature into points seen from many frames."""
    if not links:
        return
    anchors = np.concatenate([link.anchors for link in links])
    frames = np.repeat(
        [(index[each.earlier], index[each.later]) for each in links], [len(each.anchors) for each in links], 0
    )
    keys, first, ends = np.unique((frames << 16 | anchors["feature"]).ravel(), return_index=True, return_inverse=True)
    graph = sparse.coo_array((np.ones(len(anchors), bool), (ends[::2], ends[1::2])), (len(keys), len(keys)))
    _, point = connected_components(graph, directed=False)
    order = np.argsort(point, kind="stable")
    frame, point, ray = keys[order] >> 16, point[order], anchors["ray"].reshape(-1, 2)[first[order]]
    for start, stop in pairwise([*np.searchsorted(point, point[::CHUNK]), len(point)]):
        yield PointViews(frame[start:stop], point[start:stop] - point[start], ray[start:stop])


def triangulate(
    origins_m: np.ndarray, slopes: np.ndarray, weights: np.ndarray, starts: np.ndarray, likely_z_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of rays meets, and their spread of slopes, which says how well that fixes z.

    A ray lands on the plane z = 0 at (x, y) + slope * z, so z is the slope of a regression.
    """

    def mean(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * weights[:, None], starts) / np.add.reduceat(weights, starts)[:, None]

    landings = origins_m[:, :2] + slopes * origins_m[:, 2:]
    slope, landing = mean(slopes), mean(landings)
    spread = (mean(slopes**2) - slope**2).sum(axis=1)
    # Rays from a hover are all but parallel, and then the likely z prevails.
    z_m = ((mean(slopes * landings) - slope * landing).sum(axis=1) + 1e-5 * likely_z_m) / (spread + 1e-5)
    return np.column_stack([landing - slope * z_m[:, None], z_m]), np.sqrt(spread.clip(min=0))


def reduced_equations(
    views: PointViews, slopes: np.ndarray, offsets_m: np.ndarray, weights: np.ndarray, rotations: np.ndarray
) -> tuple[sparse.bsr_array, np.ndarray]:
    """Normal equations in each frame's unknowns.

    The residual is a ray's slope less the slope to its point, which lies `offsets_m` from the camera. The
    points are eliminated by the Schur complement.
    """
    frames, drops_m = len(rotations), -offsets_m[:, 2:]
    expected = offsets_m[:, :2] / drops_m
    east, north = slopes.T
    by_pose = np.zeros((len(slopes), 2, UNKNOWNS))
    by_pose[:, [0, 1], [0, 1]], by_pose[:, :, 2] = 1 / drops_m, expected / drops_m
    by_pose[:, 0, 3:6] = np.column_stack([east * north, -1 - east**2, -north])
    by_pose[:, 1, 3:6] = np.column_stack([1 + north**2, -east * north, east])
    axes = rotations[views.frame, :, :2]
    by_pose[:, :, 6:] = (axes[:, :2] + slopes[:, :, None] * axes[:, 2:]) * views.ray[:, 1:, None]
    weighted = by_pose.transpose(0, 2, 1) * weights[:, None, None]
    hessians, gradients = weighted @ by_pose, np.einsum("nij,nj->ni", weighted, slopes - expected)

    # Moving a point is moving its cameras the other way, so its blocks are corners of theirs.
    starts = views.starts
    own = np.add.reduceat(hessians[:, :3, :3], starts) + np.diag([1, 1, 1]) / drops_m[starts, :, None] ** 2
    whiten = np.linalg.inv(np.linalg.cholesky(own))
    coupling = sparse.bsr_array(
        (whiten[views.point] @ hessians[:, :3], views.frame, np.append(starts, len(slopes))),
        (3 * len(starts), UNKNOWNS * frames),
    )
    by_frame = sparse.csc_array((np.ones(len(slopes)), views.frame, np.arange(len(slopes) + 1)), (frames, len(slopes)))
    point_gradients = np.einsum("pij,pj->pi", whiten, np.add.reduceat(gradients[:, :3], starts))
    transposed = coupling.T
    return (
        block_diagonal((by_frame @ hessians.reshape(len(slopes), -1)).reshape(-1, UNKNOWNS, UNKNOWNS))
        - transposed @ coupling,
        (by_frame @ gradients).ravel() - transposed @ point_gradients.ravel(),
    )


def block_diagonal(blocks: np.ndarray) -> sparse.bsr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))
