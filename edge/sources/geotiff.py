"""One GeoTIFF, read as 8-bit colour whatever its bands, number type, units and nodata."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import product
from operator import and_, or_
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
import rasterio
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from treescout.edge.camera import image_corners
from treescout.edge.errors import UnusableFrameError
from treescout.edge.images import NO_DATA_BGR
from treescout.edge.sources.tiff_tags import MAX_TAG_BYTES, has_too_many_tags

MAX_PIXELS, MAX_BLOCK_BYTES = 100e9, 512 << 20
FULL_SCALES = (1, 255, 1023, 4095, 10_000, 16_383, 65_535)
DARKEST_PEAK = 0.4  # of its full scale: darker imagery, such as reflectance, is stretched
SAMPLE_GRID, SAMPLE_PX = 6, 256
LONG_STRIP_M = 250  # more than a window


def _open(path: Path) -> Any:
    # Only this driver: a file of another format under this name could point at a server.
    return rasterio.open(path.resolve(), driver="GTiff")


def is_geotiff(path: Path) -> bool:
    if has_too_many_tags(path):  # as no camera's has, so it is refused as a GeoTIFF
        return True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with _open(path) as dataset:
                return not dataset.transform.is_identity
    except (RasterioError, UnicodeError):
        return False


class StripCache:
    """Keeps one file open along a row of windows. They all need the same strips, and GDAL then decodes each once."""

    def __init__(self) -> None:
        self._turn = Lock()
        self._held: tuple[Path, float, Any] | None = None

    @contextmanager
    def opened(self, path: Path, window: Window) -> Iterator[Any]:
        with self._turn:
            if not self._held or self._held[0] != path or abs(self._held[1] - window.row_off) > window.height / 2:
                self.close()
                self._held = path, window.row_off, _open(path)
            yield self._held[2]

    def close(self) -> None:
        if self._held:
            self._held[2].close()
        self._held = None


@dataclass(frozen=True)
class GeoTiff:
    path: Path
    size_px: tuple[int, int]
    crs: CRS
    crs_from_file: np.ndarray  # 3 x 3
    bgr_bands: tuple[int, ...]
    dtype: str
    block_width_px: int

    @classmethod
    def open(cls, path: Path, rgb_bands: tuple[int, int, int] | None = None) -> "GeoTiff":
        if has_too_many_tags(path):
            raise UnusableFrameError(
                f"its tags are larger than the limit of {MAX_TAG_BYTES >> 20} MB; "
                "save it again without layers or a history, with `gdal_translate` for example"
            )
        if not is_geotiff(path):
            raise UnusableFrameError("not a readable GeoTIFF, among files that are")
        with _open(path) as dataset:
            _require_within_limits(dataset)
            crs = CRS(dataset.crs.to_wkt()) if dataset.crs else None
            if crs is None or not (crs.is_projected or crs.is_geographic):
                raise UnusableFrameError("no coordinate reference system on the Earth; assign one, in QGIS for example")
            transform = np.reshape(tuple(dataset.transform), (3, 3))
            bands = _bgr_bands(dataset, rgb_bands)
            raster = cls(
                path, dataset.shape[::-1], crs, transform, bands, dataset.dtypes[0], dataset.block_shapes[0][1]
            )
        if not np.isfinite(raster.gsd_m) or not raster.gsd_m:
            raise UnusableFrameError(f"its coordinates are not on the Earth in {crs.name}; assign the right system")
        return raster

    @cached_property
    def centre(self) -> tuple[float, float]:
        """Longitude and latitude."""
        return tuple(self.to_crs(np.divide([self.size_px], 2), CRS(4326))[0])

    @cached_property
    def gsd_m(self) -> float:
        try:
            lon, lat = self.to_crs(np.divide(self.size_px, 2) + image_corners(1, 1)[:3], CRS(4326)).T
        except ProjError:
            return np.nan
        return float(np.sqrt(np.prod(Geod(ellps="WGS84").line_lengths(lon, lat))))

    @property
    def in_long_strips(self) -> bool:
        return self.block_width_px * self.gsd_m > LONG_STRIP_M

    def to_crs(self, xy_px: np.ndarray, crs: CRS) -> np.ndarray:
        own = xy_px @ self.crs_from_file[:2, :2].T + self.crs_from_file[:2, 2]
        return np.column_stack(transformer(self.crs, crs).transform(*own.T))

    def from_crs(self, xy: np.ndarray, crs: CRS) -> np.ndarray:
        own = np.array(transformer(crs, self.crs).transform(*xy.T))
        if self.crs.is_geographic:  # its longitudes may run past 180
            west = self.crs_from_file[0, 2]
            own[0] = west + (own[0] - west + 180) % 360 - 180
        return np.linalg.solve(self.crs_from_file[:2, :2], own - self.crs_from_file[:2, 2:]).T

    def peak(self) -> float:
        """The brightness that one pixel in a thousand exceeds, in samples from all over the file."""
        corners = (np.unique(np.linspace(0, max(side - SAMPLE_PX, 0), SAMPLE_GRID, dtype=int)) for side in self.size_px)
        samples = []
        for corner in product(*corners):
            box_px = np.array([*corner, *np.minimum(np.add(corner, SAMPLE_PX), self.size_px)])
            image, valid = self._read(box_px, 1)
            samples.append(image.max(axis=2)[valid])
        values = np.concatenate(samples)
        if values.dtype.kind != "f":
            values = values[values < np.iinfo(values.dtype).max]  # perhaps a collar that is not declared as nodata
        return float(np.percentile(values, 99.9)) if len(values) else 0.0

    def read(
        self, box_px: np.ndarray, reduction: int, white: float, strips: StripCache
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image in a box, shrunk by a whole factor, and a mask of the pixels that hold data."""
        image, valid = self._read(box_px, reduction, strips if self.in_long_strips else None)
        if image.dtype != np.uint8:
            image = cv2.convertScaleAbs(image.clip(0, white).astype(np.float32, copy=False), alpha=255 / white)
        if not valid.all():
            for level, band in zip(NO_DATA_BGR, np.moveaxis(image, 2, 0), strict=True):
                np.copyto(band, level, where=~valid)
        return image, valid

    def _read(
        self, box_px: np.ndarray, reduction: int, strips: StripCache | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        left, top, right, bottom = box_px.tolist()
        window = Window(left, top, right - left, bottom - top)
        shape = (max(1, round(window.height / reduction)), max(1, round(window.width / reduction)))
        image = np.empty((*shape, 3), self.dtype)
        bands = np.moveaxis(image, 2, 0)
        # A dataset cannot be used by two threads at once.
        with strips.opened(self.path, window) if strips else _open(self.path) as dataset:
            dataset.read(self.bgr_bands, window=window, out=bands, resampling=Resampling.average)
            valid = reduce(and_, map(np.isfinite, bands)) if bands.dtype.kind == "f" else np.ones(shape, bool)
            flags = dataset.mask_flag_enums[0]
            if ColorInterp.alpha in dataset.colorinterp:
                valid &= (
                    dataset.read(dataset.colorinterp.index(ColorInterp.alpha) + 1, window=window, out_shape=shape) > 0
                )
            if MaskFlags.nodata in flags:  # in every band: a deep shadow may well have no blue
                valid &= reduce(or_, (band != bands.dtype.type(dataset.nodata) for band in bands))
            elif flags == [MaskFlags.per_dataset]:
                valid &= dataset.read_masks(1, window=window, out_shape=shape) > 0
        return image, valid


@lru_cache(maxsize=64)
def transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def white_level(peak: float) -> float:
    """The value that stands for white. Files do not say: 16 bits may hold 8, 12 or reflectance."""
    # Floats are not clipped at 1, as whole numbers are at their scale.
    scale = next((scale for scale in FULL_SCALES if peak <= (1.5 if scale == 1 else 1.02) * scale), peak)
    return peak if 0 < peak < DARKEST_PEAK * scale else scale


def _require_within_limits(dataset: Any) -> None:
    if dataset.width * dataset.height > MAX_PIXELS:
        raise UnusableFrameError(f"larger than the limit of {MAX_PIXELS / 1e9:.0f} gigapixels for a GeoTIFF; split it")
    rows, columns = dataset.block_shapes[0]  # GDAL decodes a whole block to read any of it
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
        raise UnusableFrameError(
            f"its blocks are larger than the limit of {MAX_BLOCK_BYTES >> 20} MB; "
            "save it again with `gdal_translate -co TILED=YES`"
        )


def _bgr_bands(dataset: Any, rgb_bands: tuple[int, int, int] | None) -> tuple[int, ...]:
    if rgb_bands and max(rgb_bands) <= dataset.count:
        return rgb_bands[::-1]
    colours = ("blue", "green", "red")
    for labels in (
        [str(text).lower() for text in dataset.descriptions],
        [each.name for each in dataset.colorinterp],
    ):
        if set(colours) <= set(labels):
            return tuple(labels.index(colour) + 1 for colour in colours)
    if rgb_bands or dataset.count not in (3, 4):
        raise UnusableFrameError(
            f"it has {dataset.count} band(s), and needs red, green and blue; `rgb_bands` in a --config file names them"
        )
    return 3, 2, 1
