"""The heights in a frame, from matching its thumbnail with a neighbour's along the line of parallax."""

from collections.abc import Mapping

import cv2
import numpy as np

from treescout.edge.camera import Perspective, image_corners
from treescout.edge.images import decode_grey, resize

STEREO_PIXELS = 110_000
DISPARITIES = 80
BLOCK_PX = 5
DISPARITY_SIGMA_PX = 0.35
BASELINES = (0.06, 0.22, 0.65)  # least, best and most, in flying heights
TALLEST_M, TALLEST_SHARE = 45.0, 0.6  # of the flying height, if that is less
DEEPEST_SHARE = 0.15
GRID_PX = 8


def choose_partner(view: Perspective, others: Mapping[str, Perspective]) -> str | None:
    """The frame that is far enough away to show relief, and near enough to show the same foliage."""
    least, best, most = BASELINES
    steps = {name: (other.position_m - view.position_m) / view.height_m for name, other in others.items()}
    lengths = {name: np.hypot(*step[:2]) for name, step in steps.items()}
    usable = [name for name, length in lengths.items() if max(least, 2 * abs(steps[name][2])) < length < most]
    return min(usable, key=lambda name: abs(np.log(lengths[name] / best)), default=None)


class HeightMap:
    """Both frames are redrawn as one camera would see them whose x axis is the line between them."""

    def __init__(self, view: Perspective, jpeg: bytes, partner: Perspective, partner_jpeg: bytes) -> None:
        self._view = view
        self._baseline_m = float(np.linalg.norm(partner.position_m - view.position_m))
        along = (partner.position_m - view.position_m) / self._baseline_m
        across = np.cross([0, 0, -1], along) / np.hypot(*along[:2])
        self._axes = np.array([along, across, np.cross(along, across)])

        depths_m = view.height_m + np.array(
            [DEEPEST_SHARE * view.height_m, -min(TALLEST_M, TALLEST_SHARE * view.height_m)]
        )
        farthest, nearest = self._baseline_m / depths_m  # disparities at a focal length of 1
        sharpest_px = view.camera.focal_px * np.sqrt(STEREO_PIXELS / np.prod(view.size_px))
        self._focal_px = min(sharpest_px, DISPARITIES / (nearest - farthest))
        self._least_px = farthest * self._focal_px
        count = 16 * int(np.ceil((nearest - farthest) * self._focal_px / 16 - 1e-6))
        corners = self._focal_px * self._rectified(image_corners(*view.size_px)).clip(-1.5, 1.5)
        self._corner_px = corners.min(axis=0) - (count, 0)  # the matcher leaves out that many columns
        cells = np.ceil((corners.max(axis=0) - self._corner_px) / GRID_PX).astype(int)

        left, _ = self._redraw(view, jpeg, cells, 0)
        right, self._pictured = self._redraw(partner, partner_jpeg, cells, self._least_px)
        matcher = cv2.StereoSGBM.create(
            numDisparities=count,
            blockSize=BLOCK_PX,
            P1=6 * BLOCK_PX**2,
            P2=40 * BLOCK_PX**2,
            disp12MaxDiff=1,
            preFilterCap=31,
            uniquenessRatio=8,
            speckleWindowSize=30,
            speckleRange=2,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )
        self._disparity_px = matcher.compute(left, right) / np.float32(16)

    def sigma_m(self, pose_error_m: float) -> float:
        """The error of z at the ground, one standard deviation."""
        across_m = np.hypot(DISPARITY_SIGMA_PX * self._view.height_m / self._focal_px, pose_error_m)
        return float(across_m * self._view.height_m / self._baseline_m)

    def z_m(self, xy_px: np.ndarray) -> np.ndarray:
        """z of what these pixels of the frame show; NaN where the two frames could not be matched."""
        rectified = self._rectified(xy_px)
        limit = np.array(self._disparity_px.shape[::-1]) - 1
        column, row = np.moveaxis((self._focal_px * rectified - self._corner_px).astype(int).clip(0, limit), -1, 0)
        disparity_px = self._disparity_px[row, column]
        matched = (disparity_px > 0) & (self._pictured[row, (column - disparity_px).astype(int).clip(0, limit[0])] > 0)
        depth_m = self._focal_px * self._baseline_m / np.where(matched, self._least_px + disparity_px, np.nan)
        return self._view.position_m[2] + depth_m * (rectified @ self._axes[:2, 2] + self._axes[2, 2])

    def _rectified(self, xy_px: np.ndarray) -> np.ndarray:
        rays = self._view.slopes(xy_px) @ self._axes.T[:2] - self._axes.T[2]
        return rays[..., :2] / rays[..., 2:]

    def _redraw(
        self, view: Perspective, jpeg: bytes, cells: np.ndarray, shift_px: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture on the common canvas, and a mask of where there is any."""
        scale = self._focal_px / view.camera.focal_px
        grey = resize(decode_grey(jpeg), *(max(2, round(1.3 * scale * side)) for side in view.size_px))
        canvas_px = (np.stack(np.meshgrid(*map(np.arange, cells)), axis=-1) + 0.5) * GRID_PX + self._corner_px
        rays = (canvas_px - (shift_px, 0)) / self._focal_px @ self._axes[:2] + self._axes[2]
        source_px = view.to_pixels(view.position_m + rays) * grey.shape[::-1] / view.size_px - 0.5
        source_px = cv2.resize(source_px.astype(np.float32), None, fx=GRID_PX, fy=GRID_PX)
        return (
            cv2.remap(grey, source_px, None, cv2.INTER_LINEAR),
            cv2.remap(np.ones_like(grey), source_px, None, cv2.INTER_NEAREST),
        )
