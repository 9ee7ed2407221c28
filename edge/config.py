"""The settings of a run. docs/running.md describes each key."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from treescout.edge.documents import Record


class Calibration(Record):
    """A camera's calibration, for images `width_px` wide. Resized images are allowed for."""

    width_px: PositiveInt
    focal_px: PositiveFloat
    centre_px: tuple[float, float] | None = None
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)


class Mount(Record):
    """How the camera sits, against the angles in its tags or, if it has none, against straight down."""

    yaw_deg: float = Field(0, ge=-360, le=360)
    pitch_deg: float = Field(0, ge=-90, le=90)
    roll_deg: float = Field(0, ge=-90, le=90)
    lever_m: tuple[float, float, float] = (0, 0, 0)  # from the antenna to the lens: forward, right, down


class Gps(Record):
    """Standard deviations along each axis, in place of those that the tags imply."""

    noise_m: PositiveFloat | None = None  # from frame to frame
    bias_m: NonNegativeFloat | None = None  # shared by a whole flight


class Config(Record):
    mount: Mount = Mount()
    gps: Gps = Gps()
    calibration: Calibration | None = None
    height_m: float | None = Field(None, ge=5, le=2000)  # above the ground, until overlapping frames measure it
    max_tilt_deg: float = Field(25, gt=0, le=45)
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    crown_threshold: float | None = Field(None, gt=0, lt=1)
