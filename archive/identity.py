"""What a flight says of the trees that the archive knows: found, missed, or gone from a bare place."""

import numpy as np
import shapely

from treescout.archive.alignment import Spots, local_drift_m, near_pairs, one_to_one, size_misfit
from treescout.archive.canopy import Canopy
from treescout.archive.states import BARE, MISSED
from treescout.archive.trees import SEVERAL_VIEWS

STANDING, DOUBTFUL, GONE_BEFORE, LONG_GONE = range(4)

GATE_M, GATE_RADII = 1.0, 0.7  # between two centres: so much, and this share of the larger crown's radius
GATE_SIGMAS = 2.0
MAX_APART_M = 8.0  # beyond this, a second record is better than a wrong ID
REPLANTED = 2.0  # a crown that is this many times narrower or wider than one that has gone is another tree
REGROWN = 0.8  # a crown in the place of one that is gone, and smaller than this share of it, is a sapling
LAST_RESORT = 1000
CORE = 0.7  # of a crown's width: its rim may lie under a neighbour
BARE_SHARE = 0.15
MANY_OVERLOOKED, MAX_OVERLOOKED_SHARE = 3, 0.05
MANY_GONE, MAX_GONE_SHARE = 10, 0.5
UNSTEADY_SHARE, UNSTEADY_GONE_SHARE = 0.2, 0.1


def match_trees(
    new_m: np.ndarray,
    known_m: np.ndarray,
    covariances_m2: tuple[np.ndarray, np.ndarray],
    standing: np.ndarray,
    deleted: np.ndarray,
) -> np.ndarray:
    """For each new outline, the index of the known one that is the same tree, or -1.

    The covariances are of their places. A tree that only one frame has seen can be metres out, along that one ray.
    `standing` says of each known tree how far it can be taken to be there. One that has gone, or that a
    person has deleted, gets only a crown that no other wants.
    """
    new, known = Spots.of(new_m), Spots.of(known_m)
    xy_m = new.xy_m + local_drift_m(new, known)
    first, second = near_pairs(xy_m, known.xy_m, MAX_APART_M)
    radii_m, miss_m = (new.radius_m[first], known.radius_m[second]), xy_m[first] - known.xy_m[second]
    larger_m, misses_m = np.fmax(*radii_m), np.column_stack([miss_m.real, miss_m.imag])
    gate_m2 = GATE_SIGMAS**2 * (covariances_m2[0][first] + covariances_m2[1][second])
    gate_m2 += np.eye(2) * (GATE_M + GATE_RADII * larger_m[:, None, None]) ** 2
    apart = np.einsum("pi,pij,pj->p", misses_m, np.linalg.inv(gate_m2), misses_m)
    # Crowns that do not lie on each other, or whose place was bare, must be alike in size.
    overlapping = (np.abs(miss_m) < larger_m) & (standing[second] == STANDING)
    possible = (apart < 1) & (overlapping | (larger_m < REPLANTED * np.fmin(*radii_m)))
    possible &= (standing[second] < GONE_BEFORE) | (radii_m[0] > REGROWN * radii_m[1])
    possible &= standing[second] != LONG_GONE
    costs = GATE_SIGMAS**2 * apart + np.log(np.linalg.det(gate_m2)) + size_misfit(*radii_m) ** 2
    costs += LAST_RESORT * (standing[second] >= GONE_BEFORE) + LAST_RESORT * deleted[second]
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


def outvoted(outlines_m: np.ndarray, footprints_m: np.ndarray) -> np.ndarray:
    """Which of these crowns, each found in one frame, enough earlier frames did not find: as within a flight."""
    crown, _ = shapely.STRtree(footprints_m).query(outlines_m, "within")
    return np.bincount(crown, minlength=len(outlines_m)) + 1 >= SEVERAL_VIEWS


def mask_overlooks_trees(places: np.ndarray) -> bool:
    """Whether a flight's mask shows bare ground under trees that it has itself found again, as among leafless ones."""
    overlooked = int((places == BARE).sum())
    return overlooked >= MANY_OVERLOOKED and overlooked > MAX_OVERLOOKED_SHARE * places.astype(bool).sum()


def too_many_gone(gone: int, absent: int, flown: int) -> bool:
    """Bare branches, snow or fog explain that better than felling does, above all if standing trees are missed too."""
    unsteady = absent - gone > UNSTEADY_SHARE * (flown - gone)
    return gone >= MANY_GONE and gone > (UNSTEADY_GONE_SHARE if unsteady else MAX_GONE_SHARE) * flown
