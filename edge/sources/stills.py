"""Photographs, placed by their own tags or by telemetry."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from treescout.edge.config import Config
from treescout.edge.errors import IncompleteFileError, UnusableFrameError
from treescout.edge.frame import Frame
from treescout.edge.geodesy import MapGrid, middle_place
from treescout.edge.headers import too_many_pixels
from treescout.edge.images import REDUCTIONS, decode_image, unturned
from treescout.edge.lenses import read_camera, require_colour
from treescout.edge.metadata import Metadata, read_metadata
from treescout.edge.registration.features import Photograph
from treescout.edge.sources.base import FileSource, fingerprint_files
from treescout.edge.sources.fixes import make_fix
from treescout.edge.tags import PoseTags, read_pose

MAX_FRAME_PIXELS = 250e6
MAX_FILE_BYTES = 1 << 30
LOW_FLIGHT_M = 30.0  # a lower tagged height is too likely to be above a high take-off
PLACES_SAMPLED = 9
JPEG_END = b"\xff\xd9"

Locate = Callable[[str, Metadata], PoseTags]
"""A still's pose, from its name and its tags."""


def by_tags(name: str, metadata: Metadata) -> PoseTags:
    return read_pose(metadata)


class StillsSource(FileSource):
    def __init__(self, root: Path, files: Sequence[Path], config: Config, detail_gsd_m: float) -> None:
        super().__init__(root, files)
        self.config, self.detail_gsd_m = config, detail_gsd_m
        self.names = list(self.files)
        self.locate_with(by_tags)

    def locate_with(self, locate: Locate, telemetry: Path | None = None) -> None:
        self._locate, self._telemetry = locate, telemetry
        self.places = self._sample_places()
        self.grid = MapGrid.around(*self.places[middle_place(self.places)]) if self.places else None

    def fingerprint(self) -> str:
        return fingerprint_files(self.files | ({"telemetry": self._telemetry} if self._telemetry else {}))

    def load(self, name: str) -> Frame:
        metadata, data = _read_within_limits(self.files[name])
        # Some versions of OpenCV would fill the missing part in without a word.
        if metadata.scan_offset and data.rfind(JPEG_END, metadata.scan_offset) < 0:
            raise IncompleteFileError("the file is truncated; copy it from the card again")
        if metadata.geotiff:
            raise UnusableFrameError("an orthomosaic among stills; map it on its own")
        require_colour(metadata)
        pose = self._locate(name, metadata)
        fix = make_fix(pose, read_camera(metadata, self.config.lens), self.grid_at(pose.lon, pose.lat), self.config)
        gsd_m = max(fix.view.height_m, LOW_FLIGHT_M) / fix.view.camera.focal_px
        reduction = max(each for each in REDUCTIONS if each == 1 or each * gsd_m <= self.detail_gsd_m)
        image = unturned(decode_image(data, reduction), metadata.turned)
        return Frame(name, image, fix.view, photograph=Photograph.of(image, fix))

    def header(self, name: str) -> Metadata | None:
        """The tags of a colour photograph, without its pixels."""
        with suppress(OSError, UnusableFrameError), self.files[name].open("rb") as file:
            require_colour(metadata := read_metadata(file))
            return metadata
        return None

    def _sample_places(self) -> list[tuple[float, float]]:
        """The positions of a few files from all over the list, so that one stray frame cannot choose the map."""
        stride = len(self.names) // PLACES_SAMPLED + 1
        places = []
        for name in (name for start in range(stride) for name in self.names[start::stride]):
            if metadata := self.header(name):
                with suppress(UnusableFrameError):
                    pose = self._locate(name, metadata)
                    places.append((pose.lon, pose.lat))
            if len(places) == PLACES_SAMPLED:
                break
        return places


def _read_within_limits(path: Path) -> tuple[Metadata, bytes]:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise UnusableFrameError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GB for a still")
    with path.open("rb") as file:
        metadata = read_metadata(file)
        if reason := too_many_pixels(metadata.size_px, MAX_FRAME_PIXELS):
            raise UnusableFrameError(f"{reason} for a still")
        file.seek(0)
        return metadata, file.read(size)  # of a file that is still growing, no more than the tags were read from
