"""Heading and height from the GPS track against the motion of the picture.

Write a frame's height and its heading's correction as one complex number a = height * exp(i * correction).
Each link then gives two linear equations, a_later * turn = a_earlier and a_later * shift = the GPS step
back. They need no starting guess, so a yaw tag that is 180 degrees out, or missing, does no harm.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from treescout.edge.registration.features import Link
from treescout.edge.registration.fix import Fix

TURN_SIGMA = 0.02  # of the height
STEP_SIGMA = 0.15  # of the step, since the plane that a link follows may be the canopy's
LEAST_SCALE_M = 50.0  # a low tagged height may only mean a take-off from high up
MIN_SHIFT, MIN_STEP_SIGMAS = 0.05, 2.0  # for a link to give a on its own
FALSE_TURN = 0.5  # of the height
REWEIGHTINGS = 2


def solve_headings(fixes: Mapping[str, Fix], links: Sequence[Link]) -> tuple[np.ndarray, list[Link]]:
    """The number a for each frame, and the links that agree with it.

    A car park or a pitch looks the same upside down, so some links are false.
    """
    tagged = np.array([fix.view.height_m for fix in fixes.values()], complex)
    if not links:
        return tagged, []
    index = {name: number for number, name in enumerate(fixes)}
    earlier, later = np.array([(index[link.earlier], index[link.later]) for link in links]).T
    turns, shifts = np.array([(link.turn, link.shift) for link in links]).T
    places = np.array([complex(*fix.view.position_m[:2]) for fix in fixes.values()])
    noise_m, tilts = np.array([(fix.position_sigma_m[0], np.radians(fix.tilt_sigma_deg)) for fix in fixes.values()]).T
    steps = places[earlier] - places[later]

    # Least squares would answer a false link by shrinking every a to nothing, so it starts from a vote.
    telling = (np.abs(shifts) > MIN_SHIFT) & (np.abs(steps) > MIN_STEP_SIGMAS * noise_m[later])
    votes = steps[telling] / shifts[telling]
    solution = voted = _elect(
        tagged, np.append(later[telling], earlier[telling]), np.append(votes, votes * turns[telling])
    )

    pairs, frames = np.arange(len(links)), np.arange(len(fixes))
    values = np.concatenate([turns, -np.ones(len(links)), shifts, np.ones(len(fixes))])
    rows = np.concatenate([pairs, pairs, len(links) + pairs, 2 * len(links) + frames])
    design = sparse.csr_array((values, (rows, np.concatenate([later, earlier, later, frames]))))
    wanted = np.concatenate([np.zeros(len(links)), steps, voted])
    scales_m = np.abs(voted).clip(min=LEAST_SCALE_M)
    sigmas = np.concatenate(
        [
            (TURN_SIGMA + 2 * tilts[later]) * scales_m[later],
            2 * noise_m[later] + tilts[later] * scales_m[later] / 2 + STEP_SIGMA * np.abs(steps),
            scales_m,
        ]
    )
    for _ in range(REWEIGHTINGS):
        misses = np.abs(design @ solution - wanted)
        misses[: len(links)] *= 1 + 10 * _false(solution[earlier], solution[later] * turns)
        weighted = design.conj().T.multiply(1 / (sigmas**2 + misses**2)).tocsr()
        solution = spsolve(weighted @ design, weighted @ wanted)
    return solution, list(compress(links, ~_false(solution[earlier], solution[later] * turns)))


def _false(own: np.ndarray, implied: np.ndarray) -> np.ndarray:
    return np.abs(own - implied) > FALSE_TURN * np.maximum(np.abs(own), np.abs(implied))


def _elect(tagged: np.ndarray, frame: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Each frame's most central vote. Its tags count for nearly one vote, and stand if there is none."""
    elected, order = tagged.copy(), np.argsort(frame)
    voted, starts = np.unique(frame[order], return_index=True)
    for number, own in zip(voted, np.split(votes[order], starts[1:]), strict=False):
        elected[number] = own[(np.abs(own[:, None] - own).sum(axis=1) + 0.9 * np.abs(own - tagged[number])).argmin()]
    return elected
