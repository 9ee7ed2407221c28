"""A crown's size and shape (equations 17 to 19).

The paper counts the pixels of a mask. These are the limits of those counts for an outline in metres, so
they do not depend on the resolution.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CrownGeometry:
    """One value a crown in each field."""

    centre_m: np.ndarray
    area_m2: np.ndarray
    diameter_m: np.ndarray
    major_m: np.ndarray
    minor_m: np.ndarray
    perimeter_m: np.ndarray
    perimeter_edge_m: np.ndarray


def equivalent_diameter_m(area_m2: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(area_m2 / np.pi)  # (18)


def measure_crowns(outlines_m: np.ndarray) -> CrownGeometry:
    """Measure crowns x vertices x 2 outlines, which may run either way round."""
    origin = outlines_m.mean(axis=1)
    start = outlines_m - origin[:, None]  # squares of raw map coordinates would drown a crown in rounding
    end = np.roll(start, -1, axis=1)

    # The moments of the polygon are sums over the triangles that its edges make with the origin.
    triangles = (start[..., 0] * end[..., 1] - start[..., 1] * end[..., 0]) / 2
    area_m2 = triangles.sum(axis=1)  # (17)
    shares = triangles / area_m2[:, None]
    centre = np.einsum("nv,nvi->ni", shares, start + end) / 3
    second = sum(np.einsum("nv,nvi,nvj->nij", shares, each, each) for each in (start, end, start + end)) / 12
    _, axes = np.linalg.eigh(second - centre[:, :, None] * centre[:, None, :])
    extents = np.ptp(start @ axes, axis=1)

    steps = np.abs(end - start)
    return CrownGeometry(
        centre_m=origin + centre,
        area_m2=np.abs(area_m2),
        diameter_m=equivalent_diameter_m(np.abs(area_m2)),
        # A nearly round crown can be a little longer across its axis of most variance than along it.
        major_m=extents.max(axis=1),
        minor_m=extents.min(axis=1),
        perimeter_m=np.linalg.norm(steps, axis=2).sum(axis=1),
        perimeter_edge_m=steps.max(axis=2).sum(axis=1),  # (19): a chain code's diagonal step is one pixel
    )
