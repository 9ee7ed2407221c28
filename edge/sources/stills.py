"""Geotagged photographs."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from treescout.edge.camera import Camera, Perspective, axis_rotation
from treescout.edge.config import Config
from treescout.edge.errors import UnusableFrameError
from treescout.edge.frame import Frame
from treescout.edge.geodesy import MapGrid, middle_place
from treescout.edge.images import REDUCTIONS, decode_image
from treescout.edge.lenses import read_camera
from treescout.edge.metadata import read_metadata
from treescout.edge.sources.base import Source, require_fine_enough, require_on_map
from treescout.edge.tags import PoseTags, read_pose

MAX_FRAME_PIXELS = 250e6
MAX_FILE_BYTES = 1 << 30
MIN_HEIGHT_M = 5.0
TAG_ERROR_M = 1.5
PLACES_SAMPLED = 9
JPEG_END = b"\xff\xd9"


class StillsSource(Source):
    def __init__(self, root: Path, files: Sequence[Path], config: Config, detail_gsd_m: float) -> None:
        super().__init__(root, files)
        self.config, self.detail_gsd_m = config, detail_gsd_m
        self.names = list(self.files)
        self.places = _sample_places(files)
        self.grid = MapGrid.around(*(self.places[middle_place(self.places)] if self.places else (0, 0)))

    def load(self, name: str) -> Frame:
        path = self.files[name]
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnusableFrameError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GB for a still")
        data = path.read_bytes()
        metadata = read_metadata(io.BytesIO(data))
        if np.prod(metadata.size_px, dtype=float) > MAX_FRAME_PIXELS:
            raise UnusableFrameError(f"larger than the limit of {MAX_FRAME_PIXELS / 1e6:.0f} megapixels for a still")
        # Some versions of OpenCV would fill the missing part in without a word.
        if metadata.scan_offset and data.rfind(JPEG_END, metadata.scan_offset) < 0:
            raise UnusableFrameError("the file is truncated; copy it from the card again")
        pose = read_pose(metadata)
        view = self._place(pose, read_camera(metadata, self.config.calibration))
        require_fine_enough(view.gsd_m)
        reduction = max(each for each in REDUCTIONS if each == 1 or each * view.gsd_m <= self.detail_gsd_m)
        return Frame(name, decode_image(data, reduction), view, TAG_ERROR_M)

    def _place(self, pose: PoseTags, camera: Camera) -> Perspective:
        require_on_map(self.grid, pose.lon, pose.lat)
        height_m = self.config.height_m or pose.height_m
        if height_m is None:
            raise UnusableFrameError("no height above the ground in its tags; give `height_m` in a --config file")
        if pose.rotation is None:
            raise UnusableFrameError("no heading in its tags")
        position_m = np.append(self.grid.to_map(np.array([pose.lon, pose.lat])), height_m)
        view = Perspective(
            camera, position_m, axis_rotation(2, -self.grid.north_deg(pose.lon, pose.lat)) @ pose.rotation
        )
        if view.tilt_deg > self.config.max_tilt_deg:
            raise UnusableFrameError(
                f"too oblique: {view.tilt_deg:.0f} degrees from straight down, and the limit is "
                f"{self.config.max_tilt_deg:.0f}"
            )
        if height_m < MIN_HEIGHT_M:
            raise UnusableFrameError(f"taken {height_m:.1f} m above take-off, and the least is {MIN_HEIGHT_M:.0f} m")
        return view


def _sample_places(files: Sequence[Path]) -> list[tuple[float, float]]:
    """The positions of a few files from all over the list, so that one stray frame cannot choose the map."""
    stride = len(files) // PLACES_SAMPLED + 1
    places = []
    for path in (path for start in range(stride) for path in files[start::stride]):
        with suppress(OSError, UnusableFrameError), path.open("rb") as file:
            pose = read_pose(read_metadata(file))
            places.append((pose.lon, pose.lat))
        if len(places) == PLACES_SAMPLED:
            break
    return places
