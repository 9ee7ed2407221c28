"""The settings of a run. docs/running.md describes each key."""

from pydantic import Field, PositiveFloat, PositiveInt

from treescout.edge.documents import Record


class Calibration(Record):
    """A camera's calibration, for images `width_px` wide. Resized images are allowed for."""

    width_px: PositiveInt
    focal_px: PositiveFloat
    centre_px: tuple[float, float] | None = None
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)


class Config(Record):
    calibration: Calibration | None = None
    height_m: float | None = Field(None, ge=5, le=2000)  # above the ground, in place of the tags'
    max_tilt_deg: float = Field(25, gt=0, le=45)
    crown_threshold: float | None = Field(None, gt=0, lt=1)
