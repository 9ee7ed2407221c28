"""What passes between the stages of the loop."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treescout.edge.camera import Orthographic, Perspective, Placement
from treescout.edge.outlines import Crowns
from treescout.edge.registration.features import Photograph

MAX_GSD_M = 0.25
EDGE_SHARE = 0.06  # of its size: a crown that comes this close to the frame's edge is taken to be cut by it
TYPICAL_CROWN_HEIGHT_M = 10.0


def too_coarse(gsd_m: float) -> str:
    """Why imagery of this resolution cannot be used; empty if it can."""
    if gsd_m <= MAX_GSD_M * 1.01:
        return ""
    return (
        f"too coarse: {100 * gsd_m:.0f} cm a pixel, and the limit for finding crowns is {100 * MAX_GSD_M:.0f} cm; "
        "use finer imagery"
    )


@dataclass(frozen=True)
class Frame:
    """One picture and where it was taken. Its pixel coordinates are the placement's, not those of `image`."""

    name: str
    image: np.ndarray  # perhaps decoded at a reduced scale
    placement: Placement
    error_m: float = 0.0  # of the placement against its neighbours', one standard deviation
    core_px: np.ndarray | None = None  # the box in which this frame answers for crowns, if not all of it
    photograph: Photograph | None = None  # unless its place is known, as an orthomosaic window's is
    captured_s: float | None = None  # by `time.monotonic`, if the source is live

    @property
    def image_scale(self) -> float:
        return self.image.shape[1] / self.placement.size_px[0]

    @property
    def canopy_gsd_m(self) -> float:
        """The resolution of `image` on the crowns, which on a low flight are much nearer than the ground."""
        gsd_m = self.placement.gsd_m / self.image_scale
        if isinstance(self.placement, Perspective):
            return gsd_m * max(1 - TYPICAL_CROWN_HEIGHT_M / self.placement.height_m, 0.7)
        return gsd_m


@dataclass(frozen=True)
class Skipped:
    frame: str
    reason: str
    count: int = 1  # in a video, the frames from this one on that share the reason

    @property
    def kind(self) -> str:
        """The reason without its particulars."""
        return self.reason.partition(":")[0]


@dataclass(frozen=True)
class Sighting:
    """The crowns seen in one frame: all that is needed of it once its pixels are gone."""

    name: str
    placement: Placement
    error_m: float
    crowns: Crowns
    surface_m: np.ndarray | None = None  # z of each crown's foliage, once ties have measured it; or NaN

    @cached_property
    def whole(self) -> np.ndarray:
        """Which crowns do not run off the frame's edge. An orthomosaic holds all that there is of each."""
        low, high = np.hsplit(self.crowns.boxes_px, 2)
        clearance = np.minimum(low, self.placement.size_px - high)
        return (clearance > EDGE_SHARE * (high - low)).all(axis=1) | isinstance(self.placement, Orthographic)

    @cached_property
    def slopes(self) -> np.ndarray:
        return self.placement.slopes(self.crowns.centres_px)

    @cached_property
    def quality(self) -> np.ndarray:
        """How good a view of its tree each crown is: whole, sure and near nadir."""
        return np.where(self.whole, 1.0, 0.25) * np.sqrt(self.crowns.scores) / (1 + 2 * (self.slopes**2).sum(axis=1))


@dataclass(frozen=True)
class Views:
    """The crowns of one frame that TreeSpecViT has looked at."""

    crowns: np.ndarray  # indices into the frame's crowns
    crops: np.ndarray
    embeddings: np.ndarray
