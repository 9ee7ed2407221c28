"""What a frame's heights say about its crowns, and about the ground between them."""

from dataclasses import dataclass

import cv2
import numpy as np

from treescout.archive.stereo import HeightMap
from treescout.edge.frame import Sighting
from treescout.edge.ranking import quantile_of_each

RINGS = np.array([0.1, 0.25, 0.45, 0.65, 0.85])  # fractions of the way from a crown's centre to its outline
MIN_MATCHED = 0.4
PEAK_QUANTILE = 0.99
OPEN_GRID = (20, 15)
MASK_ZOOM = 9


@dataclass(frozen=True)
class Relief:
    surface_m: np.ndarray  # the middle z of each crown's foliage, or NaN
    top_m: np.ndarray
    open_points: np.ndarray  # x, y, z and z's standard deviation, of points on no crown

    @classmethod
    def unknown(cls, crowns: int) -> "Relief":
        return cls(np.full(crowns, np.nan), np.full(crowns, np.nan), np.empty((0, 4)))


def measure_relief(sighting: Sighting, heights: HeightMap) -> Relief:
    crowns, size_px = sighting.crowns, np.array(sighting.placement.size_px)
    centres_px = crowns.centres_px[:, None, None]
    z_m = heights.z_m(centres_px + (crowns.outlines_px[:, None] - centres_px) * RINGS[:, None, None])
    z_m[np.isnan(z_m).mean(axis=(1, 2)) > 1 - MIN_MATCHED] = np.nan
    crown = np.indices(z_m.shape)[0].ravel()
    surface_m = quantile_of_each(crown, z_m.ravel(), 0.5, len(crowns))
    width_m = np.ptp(crowns.outlines_px, axis=1).max(axis=1, initial=0) * sighting.placement.gsd_m
    z_m[z_m > (surface_m + width_m)[:, None, None]] = np.nan  # no crown is so steep: these are false matches
    top_m = quantile_of_each(crown, z_m.ravel(), PEAK_QUANTILE, len(crowns))

    covered = np.zeros(np.multiply(OPEN_GRID[::-1], MASK_ZOOM), np.uint8)
    for outline in (crowns.outlines_px / size_px * covered.shape[::-1]).astype(np.int32):
        cv2.fillPoly(covered, [outline], 1)
    free = cv2.dilate(covered, None)[MASK_ZOOM // 2 :: MASK_ZOOM, MASK_ZOOM // 2 :: MASK_ZOOM] == 0
    open_px = (np.argwhere(free)[:, ::-1] + 0.5) / OPEN_GRID * size_px
    open_m = heights.z_m(open_px)[:, None]
    points = np.hstack(
        [sighting.placement.to_map(open_px, open_m), open_m, np.full_like(open_m, heights.sigma_m(sighting.error_m))]
    )
    return Relief(surface_m, top_m, points[~np.isnan(open_m[:, 0])])
