"""A survey of the park: its poses, the noisy tags that a drone would record, and the files."""

import io
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from pydantic import Field, model_validator

from treescout.edge.camera import Camera, Perspective, camera_rotation
from treescout.edge.documents import Record
from treescout.edge.geodesy import MapGrid
from treescout.edge.lenses import FILM_DIAGONAL_MM
from treescout.edge.progress import Progress, silent
from treescout.edge.threads import mapped_ahead
from treescout.simulation.park import Park, make_park
from treescout.simulation.render import render
from treescout.simulation.site import write_geojson, write_site

FOCAL_35MM = 24
MAX_INSET_M = 15.0  # from the park's edge to the outermost exposures
TAKE_OFF = datetime(2024, 6, 21, 11)
TAKE_OFF_ALTITUDE_M = 120
MAX_PARK_PIXELS = 100e6
MAX_SHOTS = 20_000

ParkSide = Annotated[float, Field(ge=10, le=2000)]
ImageSide = Annotated[int, Field(ge=16, le=10_000)]

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"
 drone-dji:AbsoluteAltitude="{absolute:+.2f}" drone-dji:RelativeAltitude="{relative:+.2f}"
 drone-dji:GimbalYawDegree="{yaw:+.2f}" drone-dji:GimbalPitchDegree="-90.00" drone-dji:GimbalRollDegree="+0.00"/>
</rdf:RDF></x:xmpmeta>"""


class Revisit(Record):
    """How a later flight over the same park differs from the first. Its noise is its own."""

    days: int = Field(0, ge=0, le=10_000)
    felled: int = Field(0, ge=0)
    planted: int = Field(0, ge=0, le=10_000)
    gps_shift_m: tuple[float, float] = (0, 0)


class Survey(Record):
    """What to simulate. The park's south-west corner is at `lon`, `lat`."""

    seed: int = Field(0, ge=0)
    size_m: tuple[ParkSide, ParkSide] = (150, 110)
    trees_per_ha: float = Field(45, ge=0, le=500)
    slope: tuple[float, float] = (0, 0)
    lon: float = Field(9.0, ge=-180, le=180)
    lat: float = Field(45.0, ge=-80, le=80)
    height_m: float = Field(70, ge=30, le=300)
    overlap: float = Field(0.7, ge=0, le=0.95)
    image_px: tuple[ImageSide, ImageSide] = (1600, 1200)
    gps_noise_m: float = Field(0.5, ge=0)  # from frame to frame, along each axis
    gps_bias_m: float = Field(0.0, ge=0)  # drawn once for the whole flight
    yaw_noise_deg: float = Field(1.0, ge=0)
    speed_m_s: float = Field(8, ge=1, le=50)
    video_hz: int = Field(10, ge=1, le=60)
    wait_s: float = Field(5, ge=1, le=600)  # on the ground, at the start of a video
    revisit: Revisit = Revisit()

    @model_validator(mode="after")
    def _limit_the_shots(self) -> "Survey":
        east, north, _ = plan_strips(self)
        if (shots := len(east) * len(north)) > MAX_SHOTS:
            raise ValueError(f"it takes {shots:,} stills, and the limit is {MAX_SHOTS:,}; lower size_m or overlap")
        return self

    @property
    def camera(self) -> Camera:
        return Camera.pinhole(*self.image_px, FOCAL_35MM / FILM_DIAGONAL_MM * float(np.hypot(*self.image_px)))

    @property
    def grid(self) -> MapGrid:
        return MapGrid.around(self.lon, self.lat)

    def park(self) -> Park:
        finest_m = np.sqrt(self.size_m[0] * self.size_m[1] / MAX_PARK_PIXELS)
        gsd_m = max(self.height_m / self.camera.focal_px, finest_m)
        return make_park(self.size_m, self.seed, gsd_m, self.trees_per_ha, self.revisit.felled, self.revisit.planted)


@dataclass(frozen=True)
class Shot:
    """One exposure, in the park's coordinates."""

    name: str
    time: datetime
    truth: Perspective
    tagged_m: np.ndarray
    tagged_yaw_deg: float


def plan_strips(survey: Survey) -> tuple[np.ndarray, np.ndarray, float]:
    """Strips that run east and west, level above the middle of the park: x of each shot, y of each strip, and z."""
    across_m, along_m = np.array(survey.image_px) * survey.height_m / survey.camera.focal_px
    insets_m = np.minimum(0.1 * np.array(survey.size_m), MAX_INSET_M)
    east, north = (
        np.linspace(inset, side - inset, int(np.ceil((side - 2 * inset) / (seen * (1 - survey.overlap)))) + 1)
        for side, inset, seen in zip(survey.size_m, insets_m, (along_m, across_m), strict=True)
    )
    return east, north, survey.height_m + np.dot(survey.size_m, survey.slope) / 2


def plan_shots(survey: Survey) -> list[Shot]:
    rng = np.random.default_rng([survey.seed, 1, survey.revisit.days])
    east, north, z_m = plan_strips(survey)
    bias_m = np.append(rng.normal(survey.revisit.gps_shift_m, survey.gps_bias_m), 0)
    shots: list[Shot] = []
    for strip, y_m in enumerate(north):
        for x_m in east[::-1] if strip % 2 else east:
            position_m = np.array([x_m, y_m, z_m]) + rng.normal(0, 0.3, 3)
            yaw_deg = (270 if strip % 2 else 90) + rng.normal(0, 1)
            rotation = camera_rotation(yaw_deg, -90 + rng.normal(0, 0.2), rng.normal(0, 0.2))
            shots.append(
                Shot(
                    name=f"DJI_{len(shots) + 1:04d}.JPG",
                    time=TAKE_OFF + timedelta(survey.revisit.days, len(shots) * (east[1] - east[0]) / survey.speed_m_s),
                    truth=Perspective(survey.camera, position_m, rotation, position_m[:2] @ survey.slope, survey.slope),
                    tagged_m=position_m + bias_m + rng.normal(0, survey.gps_noise_m, 3) * (1, 1, 0.3),
                    tagged_yaw_deg=yaw_deg + rng.normal(0, survey.yaw_noise_deg),
                )
            )
    return shots


def write_flight(survey: Survey, folder: Path, progress: Progress = silent) -> None:
    """Write `images/`, DJI-tagged JPEGs; `truth.geojson`, the trees as they really are; and `site/`."""
    park, shots, grid = survey.park(), plan_shots(survey), survey.grid
    origin_m = grid.to_map(np.array([survey.lon, survey.lat]))
    (folder / "images").mkdir(parents=True)
    images = mapped_ahead(lambda shot: render(park, shot.truth), shots, most_threads=4)
    for done, (shot, image) in enumerate(zip(shots, images, strict=True), 1):
        (folder / "images" / shot.name).write_bytes(_tagged_jpeg(image, shot, grid, origin_m))
        progress("Simulating", done, len(shots))

    def to_lonlat(xy_m: np.ndarray) -> np.ndarray:
        return grid.to_lonlat(xy_m + origin_m)

    trees = (
        (tree.outline_m, {"kind": tree.kind, "height_m": tree.height_m, "area_m2": tree.outline_m.area})
        for tree in park.trees
    )
    write_geojson(folder / "truth.geojson", trees, to_lonlat, survey=survey.model_dump())
    write_site(park, to_lonlat, folder / "site", np.random.default_rng([survey.seed, 3]))


def _tagged_jpeg(image: np.ndarray, shot: Shot, grid: MapGrid, origin_m: np.ndarray) -> bytes:
    lon, lat = grid.to_lonlat(origin_m + shot.tagged_m[:2])
    altitude_m = TAKE_OFF_ALTITUDE_M + shot.tagged_m[2]
    exif = Image.Exif()
    exif.update({Base.Make: "DJI", Base.Model: "Simulated", Base.Software: "TreeScout simulator"})
    exif[IFD.Exif] = {
        Base.FocalLengthIn35mmFilm: FOCAL_35MM,
        Base.DateTimeOriginal: f"{shot.time:%Y:%m:%d %H:%M:%S}",
    }
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N" if lat >= 0 else "S",
        GPS.GPSLatitude: _sexagesimal(lat),
        GPS.GPSLongitudeRef: "E" if lon >= 0 else "W",
        GPS.GPSLongitude: _sexagesimal(lon),
        GPS.GPSAltitude: altitude_m,
    }
    yaw_deg = (shot.tagged_yaw_deg - grid.north_deg(lon, lat) + 180) % 360 - 180
    xmp = XMP.format(absolute=altitude_m, relative=shot.tagged_m[2], yaw=yaw_deg)
    file = io.BytesIO()
    Image.fromarray(image[..., ::-1]).save(file, "JPEG", quality=90, exif=exif, xmp=xmp.encode())
    return file.getvalue()


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return (*divmod(minutes, 60), round(seconds, 5))
