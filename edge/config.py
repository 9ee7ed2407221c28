"""The settings of a run. docs/running.md and docs/live.md describe each key."""

import math
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from treescout.edge.documents import Record

ENDPOINT = re.compile(r"(udp|udpin|udpout|tcp):[\w.-]+:(?P<port>\d{1,5})|/dev/(?!\S*[:,]\d{4,}$)\S+|COM\d+")


class Calibration(Record):
    """A camera's calibration, for images `width_px` wide. Resized images are allowed for."""

    width_px: PositiveInt
    focal_px: PositiveFloat
    centre_px: tuple[float, float] | None = None
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)


class CameraSettings(Record):
    """What a video, or a still without tags, cannot say about its camera."""

    field_of_view_deg: float | None = Field(None, ge=5, le=130)  # across the image's width
    delay_s: float = Field(0, ge=-10, le=10)  # from an exposure to its frame's arrival, or a trigger to its exposure
    clock_offset_s: float | None = None  # the camera's clock less UTC
    video_start_s: float | None = None  # after the first record of a .tlog
    timestamps: bool = True  # whether a live camera's are to be believed
    size_px: tuple[PositiveInt, PositiveInt] | None = None  # to ask of a V4L2 camera


class Mount(Record):
    """How the camera sits, against the angles in its tags or, if it has none, against straight down."""

    yaw_deg: float = Field(0, ge=-360, le=360)
    pitch_deg: float = Field(0, ge=-90, le=90)
    roll_deg: float = Field(0, ge=-90, le=90)
    lever_m: tuple[float, float, float] = (0, 0, 0)  # from the antenna to the lens: forward, right, down
    # With telemetry: a gimbal if one reports; no gimbal; or one that says nothing and looks straight down.
    gimbal: Literal["auto", "none", "down"] = "auto"


class Gps(Record):
    """Standard deviations along each axis, in place of those that the tags imply."""

    noise_m: PositiveFloat | None = None  # from frame to frame
    bias_m: NonNegativeFloat | None = None  # shared by a whole flight


class Keyframes(Record):
    overlap: float = Field(0.8, ge=0.3, le=0.95)  # between one and the next, along the image's short side
    min_height_m: float = Field(10, ge=0, le=500)  # nearer than this to the take-off's level is on the ground


class Mavlink(Record):
    endpoint: str | None = None
    baud: PositiveInt = 57600
    system_id: int | None = Field(None, ge=1, le=254)
    rate_hz: float = Field(10, ge=1, le=50)
    status_every_s: float | None = Field(None, ge=1)

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint is None or ((parts := ENDPOINT.fullmatch(endpoint)) and 0 < int(parts["port"] or 1) < 1 << 16):
            return endpoint
        raise ValueError("write a serial port without its baud, udpin:HOST:PORT, udpout:HOST:PORT or tcp:HOST:PORT")


class Service(Record):
    status_file: Path | None = None
    end_after_s: PositiveFloat | None = None  # without a frame, once there has been one


class Config(Record):
    source: str | None = None
    watch: bool = False
    camera: CameraSettings = CameraSettings()
    mount: Mount = Mount()
    gps: Gps = Gps()
    calibration: Calibration | None = None
    keyframes: Keyframes = Keyframes()
    mavlink: Mavlink = Mavlink()
    service: Service = Service()
    stale_pose_s: float = Field(1.5, gt=0, le=10)
    height_m: float | None = Field(None, ge=5, le=2000)  # above the ground, until overlapping frames measure it
    max_tilt_deg: float = Field(25, gt=0, le=45)
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    crown_threshold: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _leave_out_empty_keys(cls, content: Any) -> Any:
        """A section whose keys are all commented out is null."""
        if not isinstance(content, dict):
            return content
        return {key: value for key, value in content.items() if value is not None or key not in cls.model_fields}

    @property
    def lens(self) -> Calibration | None:
        if self.calibration or not self.camera.field_of_view_deg:
            return self.calibration
        return Calibration(width_px=2, focal_px=1 / math.tan(math.radians(self.camera.field_of_view_deg / 2)))

    def as_fact(self) -> str:
        """The settings that shape the map. The rest may change in the course of a flight, and may hold passwords."""
        return self.model_dump_json(exclude_defaults=True, exclude={"source", "watch", "mavlink", "service"})
