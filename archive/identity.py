"""What a flight says of the trees that the archive knows: found, missed, or gone from a bare place."""

import numpy as np
import shapely

from treescout.archive.alignment import Spots, local_drift_m, near_pairs, one_to_one, size_misfit
from treescout.archive.canopy import Canopy

FOUND, MISSED, BARE = "found", "missed", "bare"

GATE_M, GATE_RADII = 1.0, 0.7  # between two centres: so much, and this share of the larger crown's radius
GATE_SIGMAS, MAX_GATE_M = 2.5, 20.0
REPLANTED = 2.0  # a crown that is this many times narrower or wider than one that has gone is another tree
CORE = 0.7  # of a crown's width: its rim may lie under a neighbour
BARE_SHARE = 0.15
MANY_GONE, MAX_GONE_SHARE = 10, 0.5


def match_trees(
    new_m: np.ndarray, known_m: np.ndarray, sigmas_m: tuple[np.ndarray, np.ndarray], vacant: np.ndarray
) -> np.ndarray:
    """For each new outline, the index of the known one that is the same tree, or -1.

    `sigmas_m` are the errors of their places. Parallax can put a tree that one frame alone has seen metres out.
    """
    new, known = Spots.of(new_m), Spots.of(known_m)
    xy_m = new.xy_m + local_drift_m(new, known)
    first, second = near_pairs(xy_m, known.xy_m, MAX_GATE_M)
    radii_m = new.radius_m[first], known.radius_m[second]
    errors_m = GATE_SIGMAS * np.hypot(sigmas_m[0][first], sigmas_m[1][second])
    gate_m = np.hypot(GATE_M + GATE_RADII * np.fmax(*radii_m), errors_m)
    apart, unlike = np.abs(xy_m[first] - known.xy_m[second]) / gate_m, np.fmax(*radii_m) > REPLANTED * np.fmin(*radii_m)
    # Crowns of very different sizes are one tree only if they lie on each other, and the old one still stands.
    overlapping = apart * gate_m < np.fmax(*radii_m)
    possible = (apart < 1) & (~unlike | (overlapping & ~vacant[second]))
    costs = (GATE_SIGMAS * apart) ** 2 + 4 * np.log(gate_m) + size_misfit(*radii_m) ** 2
    pairs = np.flatnonzero(possible)[one_to_one(first[possible], second[possible], costs[possible])]
    matches = np.full(len(new), -1)
    matches[first[pairs]] = second[pairs]
    return matches


def look_at_places(outlines_m: np.ndarray, canopy: Canopy | None) -> np.ndarray:
    """For trees that a flight did not find: MISSED, BARE, or None where it did not see the whole place."""
    findings = np.full(len(outlines_m), None, object)
    if canopy is None:
        return findings
    shapely.prepare(canopy.survey_m)
    flown = np.flatnonzero(shapely.contains(canopy.survey_m, outlines_m))
    crowns_m = shapely.make_valid(outlines_m[flown])
    cores_m = shapely.buffer(crowns_m, -(1 - CORE) * np.nan_to_num(Spots.of(crowns_m).radius_m), quad_segs=2)
    core, patch = shapely.STRtree(canopy.patches_m).query(cores_m)
    # Closed forest is one huge patch, so it is first cut down to each crown's box.
    near_m = [shapely.clip_by_rect(canopy.patches_m[p], *cores_m[c].bounds) for c, p in zip(core, patch, strict=True)]
    shared_m2 = shapely.area(shapely.intersection(cores_m[core], shapely.make_valid(np.array(near_m, object))))
    bare = np.bincount(core, shared_m2, len(flown)) < BARE_SHARE * shapely.area(cores_m)
    findings[flown] = np.where(bare, BARE, MISSED)
    return findings


def too_many_gone(gone: int, flown: int) -> bool:
    """Bare branches, snow or fog explain that better than felling does."""
    return gone >= MANY_GONE and gone > MAX_GONE_SHARE * flown
