"""Heading and height from the GPS track against the motion of the picture.

Write a frame's height and its heading's correction as one complex number a = height * exp(i * correction).
Each link then gives two linear equations, a_later * turn = a_earlier and a_later * shift = the GPS step
back. They need no starting guess, so a yaw tag that is 180 degrees out, or missing, does no harm.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from treescout.edge.registration.features import Link
from treescout.edge.registration.fix import Fix

TURN_SIGMA = 0.02  # of the height
STEP_SIGMA = 0.15  # of the step, since the plane that a link follows may be the canopy's
TAG_SIGMA, GUESS_SIGMA = 1.0, 30.0  # of the height: tags count only where the track says nothing
LEAST_SCALE_M = 50.0  # a low tagged height may only mean a take-off from high up
REWEIGHTINGS = 2


def solve_headings(fixes: Mapping[str, Fix], links: Sequence[Link]) -> np.ndarray:
    """The number a for each frame."""
    heights_m = np.array([fix.view.height_m for fix in fixes.values()])
    if not links:
        return heights_m.astype(complex)
    index = {name: number for number, name in enumerate(fixes)}
    earlier, later = np.array([(index[link.earlier], index[link.later]) for link in links]).T
    places = np.array([complex(*fix.view.position_m[:2]) for fix in fixes.values()])
    noise_m = np.array([fix.position_sigma_m[0] for fix in fixes.values()])
    tilts = np.radians([fix.tilt_sigma_deg for fix in fixes.values()])
    scales_m = heights_m.clip(min=LEAST_SCALE_M)
    steps = places[earlier] - places[later]

    pairs, frames = np.arange(len(links)), np.arange(len(fixes))
    turns, shifts = np.array([(link.turn, link.shift) for link in links]).T
    values = np.concatenate([turns, -np.ones(len(links)), shifts, np.ones(len(fixes))])
    rows = np.concatenate([pairs, pairs, len(links) + pairs, 2 * len(links) + frames])
    design = sparse.csr_array((values, (rows, np.concatenate([later, earlier, later, frames]))))
    wanted = np.concatenate([np.zeros(len(links)), steps, heights_m])
    sigmas = np.concatenate(
        [
            (TURN_SIGMA + 2 * tilts[later]) * scales_m[later],
            2 * noise_m[later]
            + tilts[later] * scales_m[later] / 2
            + STEP_SIGMA * np.maximum(np.abs(steps), heights_m[later] * np.abs(shifts)),
            np.where([fix.complete for fix in fixes.values()], TAG_SIGMA, GUESS_SIGMA) * scales_m,
        ]
    )
    weights = sigmas**-2
    for _ in range(REWEIGHTINGS):
        weighted = design.conj().T.multiply(weights).tocsr()
        solution = spsolve(weighted @ design, weighted @ wanted)
        weights = 1 / (sigmas**2 + np.abs(design @ solution - wanted) ** 2 / 4)
    return solution
