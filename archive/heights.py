"""How tall each tree is."""

import numpy as np

from treescout.archive.flight import SolvedFlight
from treescout.archive.merging import Merged
from treescout.archive.stereo import TALLEST_M
from treescout.edge.camera import Perspective
from treescout.edge.ranking import best_of_each, quantile_of_each

FLAT_M = 1.2
MIN_RELIEF_M = 3.0
MAX_HEIGHT_SIGMA_M = 2.0
MAX_DISAGREEMENT_M = 2.5
POINTED = 1.2  # an outline this much longer along the line of sight than across it shows a tip
MIN_TIP_VIEWS = 3
MAX_TIP_M = 7.0  # above what stereo sees


def tree_heights_m(flight: SolvedFlight, merged: Merged) -> tuple[np.ndarray, np.ndarray]:
    """Each treetop's height above the ground, or NaN, and which of the crowns lie flat like shadows."""
    ground_m = flight.ground.level_m(merged.xyz_m[:, :2])
    low_m, top_m, high_m = (
        quantile_of_each(merged.owner, flight.top_m, each, len(ground_m)) - ground_m for each in (0.3, 0.6, 0.75)
    )
    measured = merged.covariance[:, 2, 2] < MAX_HEIGHT_SIGMA_M**2
    middle_m = np.where(measured, merged.xyz_m[:, 2] - ground_m, np.nan)
    highest_m = np.fmax(top_m, middle_m)
    surface_m = quantile_of_each(merged.owner, flight.surface_m, 0.5, len(ground_m)) - ground_m
    relief_m = np.fmax(surface_m, middle_m)
    known = relief_m[~np.isnan(relief_m)]
    flat = (relief_m < FLAT_M) & (len(known) > 0 and np.percentile(known, 75) > MIN_RELIEF_M)
    # Bare branches and false matches give tops that differ from view to view, or do not fit the crown's middle.
    width_m = np.ptp(merged.outlines_m, axis=1).max(axis=1)
    astray = (top_m < middle_m - MAX_HEIGHT_SIGMA_M) | (top_m > middle_m + 1.5 * width_m + MAX_HEIGHT_SIGMA_M)
    steady = high_m - low_m < np.maximum(MAX_DISAGREEMENT_M, 0.2 * top_m)
    height_m = np.where(steady & ~astray, highest_m, np.nan)
    tip_m = _tips_m(flight, merged) - ground_m
    height_m = np.fmax(height_m, np.where((tip_m > top_m) & (tip_m < high_m + MAX_TIP_M), tip_m, np.nan))
    return np.where((height_m > FLAT_M) & (height_m < TALLEST_M), height_m, np.nan), flat


def _tips_m(flight: SolvedFlight, merged: Merged) -> np.ndarray:
    """z of each pointed top, which is too thin for stereo; NaN for other crowns.

    A tree cannot rise above the ray that grazes the far end of its outline. The view with the lowest such
    ray touches the top itself, if a tip sticks out of the crown there.
    """
    bounds_m, stretches = np.full((2, len(flight.frame)), np.nan)
    for sighting, crowns in zip(flight.sightings, flight.by_frame(np.arange(len(flight.frame))), strict=True):
        if isinstance(view := sighting.placement, Perspective):
            away = (merged.xyz_m[merged.owner[crowns], :2] - view.position_m[:2]) @ (1, 1j)
            rays = view.slopes(sighting.crowns.outlines_px) @ (1, 1j) * np.exp(-1j * np.angle(away))[:, None]
            farthest = rays.real.max(axis=1)
            bounds_m[crowns] = np.where(
                sighting.whole & (farthest > 0), view.position_m[2] - np.abs(away) / farthest, np.nan
            )
            stretches[crowns] = np.ptp(rays.real, axis=1) / np.ptp(rays.imag, axis=1)
    lowest = best_of_each(merged.owner, np.nan_to_num(-bounds_m, nan=-np.inf), 1)
    enough = np.bincount(merged.owner, stretches > POINTED) >= MIN_TIP_VIEWS
    return np.where(enough & (stretches[lowest] > POINTED), bounds_m[lowest], np.nan)
