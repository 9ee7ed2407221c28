"""What a photograph's tags claim about its pose, and how far to believe them."""

from dataclasses import dataclass, replace

import numpy as np

from treescout.edge.camera import Perspective

ASSUMED_HEIGHT_M = 100.0
MIN_HEIGHT_M = 5.0
YAW_SIGMA_DEG = 15.0  # a compass's error is shared by a whole flight, so it must not outvote the GPS track
LANDED_S = 60.0
OTHER_DATUM_M = 4.0


@dataclass(frozen=True)
class Fix:
    """Where a tag is missing, `view` holds a guess: straight down, north up, from ASSUMED_HEIGHT_M."""

    view: Perspective
    has_height: bool
    has_heading: bool
    position_sigma_m: tuple[float, float, float]  # the part of the error that changes from frame to frame
    bias_m: float  # the horizontal part that a whole flight shares, which no adjustment can remove
    tilt_sigma_deg: float
    lever_m: tuple[float, float, float] = (0, 0, 0)  # from the antenna to the lens, in the camera's frame
    time_s: float | None = None
    datum_m: float | None = None  # the altitude of z = 0: the take-off's, or 0 if z is itself an altitude
    takeoff: int = 0  # frames with the same number measure z from the same level
    has_focal: bool = True  # a guessed focal length leaves the plan true to the GPS track, but not heights
    from_video: bool = False  # whose frames a decoder may have spoilt without a word
    tilt_limit_deg: float | None = None  # if nothing says that the camera looks down, and its pictures have to
    velocity_m_s: tuple[float, float] = (0, 0)  # east and north, if the position was looked up by its time

    def following(self, last: "Fix") -> "Fix":
        """This fix, numbered as the next of a card on which the drone may have landed in between."""
        paused = self.datum_m != 0 and abs((self.time_s or 0) - (last.time_s or 0)) > LANDED_S
        moved = abs((self.datum_m or 0) - (last.datum_m or 0)) > OTHER_DATUM_M
        return replace(self, takeoff=last.takeoff + (paused or moved))

    @property
    def complete(self) -> bool:
        return self.has_height and self.has_heading

    @property
    def error_m(self) -> float:
        """How far the tags alone misplace the ground against other frames', one standard deviation."""
        tilt_m, yaw_m = self.view.height_m * np.radians([self.tilt_sigma_deg, YAW_SIGMA_DEG / 3])  # halfway to the edge
        return float(np.linalg.norm([self.position_sigma_m[0], tilt_m, yaw_m]))
