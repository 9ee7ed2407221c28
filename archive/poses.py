"""The adjustment of a whole flight after landing, and how far its poses can be trusted."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from treescout.edge.camera import Perspective
from treescout.edge.registration.adjustment import Adjustment
from treescout.edge.registration.features import Link
from treescout.edge.registration.fix import Fix

MAX_STEPS = 15
DELAY_ROUNDS, DELAY_SIGMA_S, SETTLED_S = 3, 0.5, 0.03
MAX_AVERAGED = 150  # GPS positions further apart than a block of this many do not correct each other


@dataclass(frozen=True)
class AdjustedPose:
    """Errors are standard deviations along each axis."""

    view: Perspective
    error_m: float  # against the flight's other frames
    map_error_m: float  # against the Earth


def adjust_flight(fixes: dict[str, Fix], links: list[Link]) -> dict[str, AdjustedPose]:
    if not fixes:
        return {}
    adjustment, _ = adjust_with_delay(fixes, links)
    index = {name: number for number, name in enumerate(fixes)}
    pairs = np.array([(index[link.earlier], index[link.later]) for link in adjustment.links], int).reshape(-1, 2)
    _, blocks = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(fixes),) * 2), directed=False)
    names, misses_m, largest = np.array(list(fixes), object), adjustment.gps_misses_m(), np.bincount(blocks).argmax()

    poses = {}
    for block in np.unique(blocks):
        members = np.flatnonzero(blocks == block)
        views = [adjustment.view(name) for name in names[members]]
        errors_m = _block_errors_m(views, fixes[names[members[0]]], misses_m[members])
        for number, view, block_error_m in zip(members, views, errors_m.tolist(), strict=True):
            fix, ray_sigma = fixes[names[number]], float(adjustment.ray_sigmas[number])
            # Nothing ties one block to another, so all but the main one may sit askew.
            apart_m = 0 if block == largest and len(members) > 1 else block_error_m
            error_m = float(np.hypot(ray_sigma * view.height_m, apart_m))
            poses[names[number]] = AdjustedPose(view, error_m, float(np.hypot(block_error_m, fix.bias_m)))
    return poses


def adjust_with_delay(fixes: dict[str, Fix], links: list[Link]) -> tuple[Adjustment, float]:
    """The adjustment, and how much earlier the pictures were taken than their positions were looked up for.

    A delay pushes strips that were flown in opposite directions opposite ways, which their ties do not allow.
    """
    velocities = np.array([(*fix.velocity_m_s, 0) for fix in fixes.values()])
    swings = velocities - velocities.mean(axis=0)  # what all frames share would only move the whole map
    weights = np.array([fix.position_sigma_m[0] ** -2 for fix in fixes.values()])[:, None]
    adjustment, delay_s = Adjustment(fixes, links).solve(MAX_STEPS), 0.0
    for _ in range(DELAY_ROUNDS):
        more_s = -(weights * swings * adjustment.gps_misses_m()).sum() / (
            (weights * swings**2).sum() + DELAY_SIGMA_S**-2
        )
        if abs(more_s) < SETTLED_S:
            break
        delay_s += float(more_s)
        moved = {
            name: replace(fix, view=replace(fix.view, position_m=fix.view.position_m - delay_s * velocity))
            for (name, fix), velocity in zip(fixes.items(), velocities, strict=True)
        }
        adjustment = Adjustment(moved, links).solve(MAX_STEPS)
    return adjustment, delay_s


def _block_errors_m(views: list[Perspective], fix: Fix, misses_m: np.ndarray) -> np.ndarray:
    """Frames tied together move as one body, which GPS noise shifts, turns, scales and tips."""
    if len(views) == 1:
        return np.array([fix.error_m])
    count = len(views)
    offsets_m = np.array([view.position_m[:2] for view in views])
    offsets_m -= offsets_m.mean(axis=0)
    narrow_m2, wide_m2 = np.linalg.eigvalsh(offsets_m.T @ offsets_m / count)
    # The noise that was seen; a few frames' worth of the expected noise keeps a short flight honest.
    variances_m2 = ((misses_m**2).sum(axis=0) + 3 * np.square(fix.position_sigma_m)) / (count + 1)
    shift_m2, level_m2 = np.array([variances_m2[:2].mean(), variances_m2[2]]) / min(count, MAX_AVERAGED)
    height_m = np.median([view.height_m for view in views])
    turn = min(shift_m2 / (narrow_m2 + wide_m2 + 1e-9), 0.1)
    tip = np.mean([1 / (np.radians(fix.tilt_sigma_deg) ** -2 + each / level_m2) for each in (narrow_m2, wide_m2)])
    return np.sqrt(shift_m2 + turn * ((offsets_m**2).sum(axis=1) + (0.3 * height_m) ** 2) + tip * height_m**2)
