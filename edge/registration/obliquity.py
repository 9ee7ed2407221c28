"""How far a gimbal is from looking straight down, when nothing but its pictures can say.

A gimbal keeps its tilt from one frame to the next. Levelled by the right tilt, two views of the ground differ only
by a turn, a shift and a scale. A slope across the track cannot be told from a tilt.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from treescout.edge.registration.features import Link

TILTS_DEG = np.append(0, np.repeat(np.arange(10, 90, 10), 12))
_AZIMUTHS = np.arange(len(TILTS_DEG)) * np.pi / 6
_AXES = np.column_stack([np.cos(_AZIMUTHS), np.sin(_AZIMUTHS), np.zeros(len(_AZIMUTHS))])
_LEVELLINGS = Rotation.from_rotvec(_AXES * TILTS_DEG[:, None], degrees=True).as_matrix()
MIN_LINKS = 6  # fewer can be 30 degrees out
REWEIGHTINGS = 3


def seen_tilt_deg(links: Sequence[Link]) -> float:
    """The tilt that best explains these links, to the nearest ten degrees."""
    if not links:
        return 0.0
    misfits = np.mean([np.log(_misfits(link.anchors["ray"])) for link in links], axis=0)
    return float(TILTS_DEG[misfits.argmin()])


def _misfits(rays: np.ndarray) -> np.ndarray:
    """For each tilt, the median miss of the ties, as an angle."""
    levelled = np.einsum("tij,psj->stpi", _LEVELLINGS, np.pad(rays, [(0, 0), (0, 0), (0, 1)], constant_values=1))
    falls = levelled[..., 2].clip(min=0.02)
    before, after = (levelled[..., 0] + 1j * levelled[..., 1]) / falls
    weights = falls[1] ** 4
    for _ in range(REWEIGHTINGS):  # treetops are off the plane
        own, other = (each - np.average(each, 1, weights, keepdims=True) for each in (before, after))
        turn = np.average(own.conj() * other, 1, weights) / np.average(np.abs(own) ** 2, 1, weights)
        fitted = after + turn[:, None] * own - other
        seen = np.einsum("tji,jtp->itp", _LEVELLINGS, [fitted.real, fitted.imag, np.ones(fitted.shape)])
        misses = np.hypot(*(seen[:2] / seen[2].clip(min=0.02) - rays[:, 1].T[:, None]))
        weights = falls[1] ** 4 / (misses + 1e-3)
    return np.median(misses, axis=1) + 1e-4
