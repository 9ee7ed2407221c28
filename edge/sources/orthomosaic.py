"""GeoTIFFs, window by window.

Windows are cut from one lattice of finder pixels that is fixed to the map, and their margins are filled from
whichever files lie there. So a crown looks the same to the finder whichever window it is in, however the
mosaic is split into files, and whatever collar of nodata surrounds it.
"""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import shapely

from treescout.edge.camera import Orthographic, image_corners
from treescout.edge.config import Config
from treescout.edge.errors import UnusableFrameError
from treescout.edge.frame import Frame, too_coarse
from treescout.edge.geodesy import MapGrid, middle_place
from treescout.edge.images import NO_DATA_BGR
from treescout.edge.sources.base import FileSource, Frames, require_on_map
from treescout.edge.sources.geotiff import GeoTiff, StripCache, white_level
from treescout.edge.tiling import MARGIN_PX, snap_outwards, tile_cores

SEAM_PX = 8  # cores overlap by this, so that a crown centred on a seam is not lost; tracking unites the two
BAND_PX = 256  # rows resampled at once, which spares a second copy of the window


class OrthomosaicSource(FileSource):
    grid: MapGrid

    def __init__(self, root: Path, files: Sequence[Path], config: Config, gsd_m: float, detail_gsd_m: float) -> None:
        super().__init__(root, files)
        self.gsd_m, self.detail_gsd_m = gsd_m, detail_gsd_m
        self._faults: dict[str, UnusableFrameError] = {}
        self._rasters = self._open_rasters(config)
        self._strips = StripCache()
        # A window takes up to 50 MB, and over twice that while it is read. Strips are read in turn anyway.
        self.most_readers = 1 if any(each.in_long_strips for each in self._rasters.values()) else 2
        self._bounds = {name: self._lattice_bounds(raster) for name, raster in self._rasters.items()}
        self._listed = list(self._bounds)
        self._index = shapely.STRtree([shapely.box(*bounds) for bounds in self._bounds.values()])
        self._whites = self._white_levels()
        self._windows: dict[str, tuple[str, np.ndarray]] = {}
        for name, bounds in self._bounds.items():
            cores = tile_cores(bounds)
            for number, core in enumerate(cores):
                self._windows[f"{name}#{number}" if len(cores) > 1 else name] = name, core
        self.names = [*self._faults, *self._windows]

    def frames(self, done: Collection[str] = (), last: str | None = None) -> Frames:
        with closing(self._strips):
            yield from super().frames(done, last)

    def load(self, name: str) -> Frame | None:
        if name in self._faults:
            raise self._faults[name]
        owner, core = self._windows[name]
        tile = snap_outwards(core, MARGIN_PX)
        others = {self._listed[index] for index in self._index.query(shapely.box(*tile))} - {owner}
        bounds = np.array([self._bounds[each] for each in (owner, *others)])
        extent = snap_outwards(np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)]))
        tile = tile.clip(np.tile(extent[:2], 2), np.tile(extent[2:], 2))

        zoom = 2 if self._rasters[owner].gsd_m < np.sqrt(self.gsd_m * self.detail_gsd_m) else 1
        width, height = (tile[2:] - tile[:2]) * zoom
        image, pictured = (
            np.full((height, width, 3), NO_DATA_BGR[0], np.uint8),
            np.zeros((height, width), np.uint8),
        )
        for other in sorted(others):
            with suppress(OSError):  # a damaged neighbour is reported by its own windows
                self._paint(other, tile, image, pictured)
        self._paint(owner, tile, image, pictured)
        left, top, width, height = cv2.boundingRect(pictured)
        if not width:
            return None

        used = snap_outwards(np.array([left, top, left + width, top + height]) / zoom)
        left, top, right, bottom = used * zoom
        tile = used + np.tile(tile[:2], 2)
        width, height = (tile[2:] - tile[:2]).tolist()
        corner_m = tuple((tile[:2] * (self.gsd_m, -self.gsd_m)).tolist())
        placement = Orthographic((width, height), corner_m, self.gsd_m, self._file_from_tile(owner, tile))
        core_px = core - np.tile(tile[:2], 2) + SEAM_PX * np.array([-1, -1, 1, 1])
        return Frame(name, image[top:bottom, left:right], placement, core_px=core_px)

    def _open_rasters(self, config: Config) -> dict[str, GeoTiff]:
        """The files that can be mapped. Sets the map, and notes what is wrong with the others."""
        rasters = {}
        for name, path in self.files.items():
            try:
                raster = GeoTiff.open(path, config.rgb_bands)
                if reason := too_coarse(raster.gsd_m):
                    raise UnusableFrameError(reason)
                rasters[name] = raster
            except UnusableFrameError as fault:
                self._faults[name] = fault
        self.grid = MapGrid.around(0, 0)
        if rasters:
            middle = list(rasters.values())[middle_place([raster.centre for raster in rasters.values()])]
            self.grid = MapGrid.around(*middle.centre, preferred=middle.crs)
        for name, raster in rasters.items():
            try:
                require_on_map(self.grid, *raster.centre)
            except UnusableFrameError as fault:
                self._faults[name] = fault
        return {name: raster for name, raster in rasters.items() if name not in self._faults}

    def _white_levels(self) -> dict[str, float]:
        """One level for all files of a number type, so that a dark tile is not brightened on its own."""
        peaks = dict.fromkeys((raster.dtype for raster in self._rasters.values()), 0.0)
        for raster in self._rasters.values():
            with suppress(OSError):
                peaks[raster.dtype] = 255 if raster.dtype == "uint8" else max(peaks[raster.dtype], raster.peak())
        return {dtype: white_level(peak) for dtype, peak in peaks.items()}

    def _lattice_bounds(self, raster: GeoTiff) -> np.ndarray:
        edge_px = shapely.LinearRing(image_corners(*raster.size_px)).segmentize(max(raster.size_px) / 8)
        edge = raster.to_crs(shapely.get_coordinates(edge_px), self.grid.crs) / (self.gsd_m, -self.gsd_m)
        return np.concatenate([edge.min(axis=0), edge.max(axis=0)]).round(3)

    def _file_from_tile(self, name: str, tile: np.ndarray) -> np.ndarray:
        """Over a tile's 200 m, a change of projection is affine to within millimetres."""
        corners = image_corners(*(tile[2:] - tile[:2]))
        in_file = self._rasters[name].from_crs((corners + tile[:2]) * (self.gsd_m, -self.gsd_m), self.grid.crs)
        return np.linalg.lstsq(np.column_stack([corners, np.ones(4)]), in_file, rcond=None)[0].T

    def _paint(self, name: str, tile: np.ndarray, image: np.ndarray, pictured: np.ndarray) -> None:
        """Resample one file into a tile's image, where it has data."""
        raster, size = self._rasters[name], image.shape[1::-1]
        linear, offset = np.hsplit(self._file_from_tile(name, tile), [2])
        linear, offset = linear * (tile[2] - tile[0]) / size[0], offset[:, 0]
        corners = (image_corners(*size) @ linear.T + offset).round(3)
        low = np.floor(corners.min(axis=0)).clip(0, raster.size_px).astype(int)
        high = np.ceil(corners.max(axis=0)).clip(0, raster.size_px).astype(int)
        if (low >= high).any():
            return
        reduction = max(1, int(np.sqrt(abs(np.linalg.det(linear))) + 0.01))
        piece, valid = raster.read(np.concatenate([low, high]), reduction, self._whites[raster.dtype], self._strips)

        # OpenCV puts pixel centres on whole numbers.
        shrink = np.divide(piece.shape[1::-1], high - low)
        warp = np.column_stack(
            [linear * shrink[:, None], (offset + linear.sum(axis=1) / 2 - low) * shrink - 0.5]
        ).round(5)
        for top in range(0, len(image), BAND_PX):
            band = slice(top, top + BAND_PX)
            _warp_into(image[band], pictured[band], piece, valid, warp @ [[1, 0, 0], [0, 1, top], [0, 0, 1]])


def _warp_into(image: np.ndarray, pictured: np.ndarray, piece: np.ndarray, valid: np.ndarray, warp: np.ndarray) -> None:
    size, inverse = image.shape[1::-1], cv2.WARP_INVERSE_MAP
    valid = cv2.warpAffine(valid.view(np.uint8), warp, size, flags=inverse | cv2.INTER_NEAREST)
    piece = cv2.warpAffine(piece, warp, size, flags=inverse | cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    cv2.copyTo(piece, valid, image)
    pictured |= valid
