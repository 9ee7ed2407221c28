"""The metric map on which a flight is laid out: x east, y north, in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyproj import CRS, Proj, Transformer
from pyproj.network import set_network_enabled

MAX_SCALE_ERROR = 0.005

set_network_enabled(False)  # PROJ can be set up to download datum grids


@dataclass(frozen=True)
class MapGrid:
    crs: CRS

    @classmethod
    def around(cls, lon: float, lat: float, preferred: CRS | None = None) -> "MapGrid":
        """The preferred CRS if a metre in it is a metre on the ground here, or else the UTM zone."""
        if preferred is not None and preferred.is_projected:
            grid = cls(preferred.to_2d())
            if grid.crs.axis_info[0].unit_conversion_factor == 1 and grid.holds(lon, lat):
                return grid
        zone = int((lon + 180) // 6) % 60 + 1
        return cls(CRS.from_epsg((32600 if lat >= 0 else 32700) + zone))

    @cached_property
    def _from_lonlat(self) -> Transformer:
        return Transformer.from_crs(4326, self.crs, always_xy=True)

    @cached_property
    def _projection(self) -> Proj:
        return Proj(self.crs)

    def holds(self, lon: float, lat: float) -> bool:
        """Whether lengths and areas measured on this map are true at a place."""
        factors = self._projection.get_factors(lon, lat)
        scales = np.array([factors.meridional_scale, factors.parallel_scale])
        return bool((abs(scales - 1) < MAX_SCALE_ERROR).all())

    def north_deg(self, lon: float, lat: float) -> float:
        """The bearing of true north on this map, to be added to a compass heading."""
        return -self._projection.get_factors(lon, lat).meridian_convergence

    def to_map(self, lonlat: np.ndarray) -> np.ndarray:
        return np.stack(self._from_lonlat.transform(lonlat[..., 0], lonlat[..., 1]), axis=-1)

    def to_lonlat(self, xy_m: np.ndarray) -> np.ndarray:
        return np.stack(self._from_lonlat.transform(xy_m[..., 0], xy_m[..., 1], direction="INVERSE"), axis=-1)


def middle_place(lonlats: Sequence[tuple[float, float]]) -> int:
    """The index of the place nearest to the median of them all."""
    return int(np.abs(lonlats - np.median(lonlats, axis=0)).sum(axis=1).argmin())


def reproject(xy: np.ndarray, own: CRS, wanted: CRS) -> np.ndarray:
    """East or longitude comes first in either. What has no place in the one that is wanted is infinite."""
    return np.column_stack(Transformer.from_crs(own, wanted, always_xy=True).transform(*xy.T.tolist()))
