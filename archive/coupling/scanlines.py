"""Uniting, clipping and measuring polygons along parallel lines, since overlaying a million crowns takes minutes.

A block of ground is ruled with lines from west to east. Laid end to end, they make one axis, on which a region is a set
of stretches. Lengths along a line are exact, so only the lines' spacing limits an area's accuracy.
"""

from dataclasses import dataclass, field

import numpy as np
import shapely

PLOT_M = 5
BLOCK_PLOTS = 100
BLOCK_M = PLOT_M * BLOCK_PLOTS
STRIDE = BLOCK_PLOTS + 1  # of a line, in plots; the spare one takes all that lies east of the block


@dataclass(frozen=True)
class Region:
    """Stretches that do not overlap, in order."""

    starts: np.ndarray = field(default_factory=lambda: np.empty(0))
    ends: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def covered(cls, starts: np.ndarray, ends: np.ndarray) -> "Region":
        """Wherever more stretches have started than have ended. Both are in order."""
        apart = np.append(starts[1:] > ends[:-1], True)[: len(ends)]
        return cls._between(starts[np.roll(apart, 1)], ends[apart])

    def __or__(self, other: "Region") -> "Region":
        return self.covered(*self._merged(other))

    def __and__(self, other: "Region") -> "Region":
        starts, ends = self._merged(other)
        return self._between(starts[1:], ends[:-1])

    def __sub__(self, other: "Region") -> "Region":
        return self & Region(np.append(-np.inf, other.ends), np.append(other.starts, np.inf))

    def _merged(self, other: "Region") -> tuple[np.ndarray, np.ndarray]:
        starts, ends = np.append(self.starts, other.starts), np.append(self.ends, other.ends)
        starts.sort(kind="stable")  # which only has to merge the two runs
        ends.sort(kind="stable")
        return starts, ends

    @classmethod
    def _between(cls, starts: np.ndarray, ends: np.ndarray) -> "Region":
        real = starts < ends
        return cls(starts[real], ends[real])


@dataclass(frozen=True)
class Block:
    corner_m: np.ndarray  # south-west
    lines_a_plot: int

    @property
    def box_m(self) -> list[float]:
        return [*self.corner_m, *(self.corner_m + BLOCK_M)]

    def region(self, polygons_m: np.ndarray) -> Region:
        """Their union."""
        xy_m, ring, outer = _rings(polygons_m)
        x, y = ((xy_m - self.corner_m) * (1, self.lines_a_plot) / PLOT_M - (0, 0.5)).T
        joined = ring[1:] == ring[:-1]
        turning = np.bincount(ring[1:], joined * (x[:-1] * y[1:] - x[1:] * y[:-1]), len(outer))
        steps = np.diff(np.ceil(y).clip(0, BLOCK_PLOTS * self.lines_a_plot).astype(int)) * joined
        # Going anticlockwise round an outer ring, the edges that run south are those at which a line enters it.
        southward = steps * np.where((turning > 0) == outer, -1, 1)[ring[1:]]

        def crossings(edges: np.ndarray) -> np.ndarray:
            counts, y0, y1 = np.abs(steps[edges]), y[edges], y[edges + 1]
            slopes = (x[edges + 1] - x[edges]) / (y1 - y0)
            firsts = np.ceil(np.minimum(y0, y1)).clip(min=0) - (np.cumsum(counts) - counts)
            lines = np.repeat(firsts, counts) + np.arange(counts.sum())
            along = np.repeat(x[edges], counts) + (lines - np.repeat(y0, counts)) * np.repeat(slopes, counts)
            return np.sort(lines * STRIDE + along.clip(0, BLOCK_PLOTS))

        return Region.covered(crossings(np.flatnonzero(southward > 0)), crossings(np.flatnonzero(southward < 0)))

    def areas_m2(self, region: Region) -> np.ndarray:
        """In each plot: rows from the south x columns from the west."""

        def east_of(places: np.ndarray) -> np.ndarray:
            whole = places.astype(int)
            lines = whole // STRIDE
            plots = whole - (lines - lines // self.lines_a_plot) * STRIDE
            counts, missed = (np.bincount(plots, each, BLOCK_PLOTS * STRIDE) for each in (None, places - whole))
            return counts.reshape(-1, STRIDE).cumsum(axis=1) - missed.reshape(-1, STRIDE)

        return (east_of(region.starts) - east_of(region.ends))[:, :-1] * PLOT_M**2 / self.lines_a_plot


def _rings(polygons_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the vertices, the ring of each, and which rings are outer ones. Few polygons need taking apart."""
    plain = (shapely.get_type_id(polygons_m) == shapely.GeometryType.POLYGON) & (
        shapely.get_num_interior_rings(polygons_m) == 0
    )
    rings, owner = shapely.get_rings(shapely.get_parts(polygons_m[~plain]), return_index=True)
    xy_m, ring = shapely.get_coordinates(np.append(polygons_m[plain], rings), return_index=True)
    return xy_m, ring, np.append(plain[plain], np.diff(owner, prepend=-1) > 0)
