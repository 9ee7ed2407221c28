"""Where a pixel lies on the map.

Frames of reference:

- pixels: x right, y down, with (0, 0) at the top-left corner of the file's top-left pixel;
- camera: x right, y down, z along the view;
- map: x east, y north, z up, in metres. z is above take-off, or above the sea if the tags have no other height.
"""

from dataclasses import dataclass

import numpy as np

UNDISTORT_STEPS = 12

_MAP_FROM_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_GIMBAL_FROM_CAMERA = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
_AIRFRAME_FROM_CAMERA = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def axis_rotation(axis: int, angle_deg: float) -> np.ndarray:
    """A right-handed rotation about x, y or z (0, 1 or 2)."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], (axis, axis), axis=(0, 1))


def camera_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float, nadir_pitch_deg: float = -90) -> np.ndarray:
    """Camera to map, from north-east-down angles in ZYX order.

    A gimbal looks along its x axis, so straight down is a pitch of -90. A camera fixed in an airframe looks
    along its z axis, so straight down is a pitch of 0.
    """
    ned = axis_rotation(2, yaw_deg) @ axis_rotation(1, pitch_deg) @ axis_rotation(0, roll_deg)
    return turned_camera(ned, nadir_pitch_deg)


def turned_camera(ned: np.ndarray, nadir_pitch_deg: float = -90) -> np.ndarray:
    """Camera to map, from its gimbal's or airframe's rotation to north-east-down."""
    return _MAP_FROM_NED @ ned @ (_GIMBAL_FROM_CAMERA if nadir_pitch_deg else _AIRFRAME_FROM_CAMERA)


def level_slopes(rays: np.ndarray, rotation: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """How far east and north each ray goes for each metre that it falls, under one pose or one each.

    A rolling shutter reads the rows one after another while the camera moves, which shifts each ray in
    proportion to its row.
    """
    turned = np.einsum("...ij,...j->...i", rotation[..., :2], rays + readout * rays[..., 1:]) + rotation[..., 2]
    return turned[..., :2] / np.maximum(-turned[..., 2:], 0.05)


def image_corners(width_px: float, height_px: float) -> np.ndarray:
    """From the top-left, clockwise."""
    return np.array([[0.0, 0], [width_px, 0], [width_px, height_px], [0, height_px]])


@dataclass(frozen=True)
class Camera:
    """A pinhole with Brown's distortion."""

    width_px: int
    height_px: int
    focal_px: float
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = (0, 0, 0, 0, 0)  # k1, k2, p1, p2, k3

    @classmethod
    def pinhole(cls, width_px: int, height_px: int, focal_px: float) -> "Camera":
        return cls(width_px, height_px, focal_px, (width_px / 2, height_px / 2))

    def rays(self, xy_px: np.ndarray) -> np.ndarray:
        """x and y of each pixel's direction in the camera's frame, at z = 1."""
        ideal = seen = (xy_px - self.centre_px) / self.focal_px
        for _ in range(UNDISTORT_STEPS if any(self.distortion) else 0):
            radial, tangential = self._distortion_at(ideal)
            ideal = (seen - tangential) / radial
        return ideal

    def pixels(self, xyz: np.ndarray) -> np.ndarray:
        ideal = xyz[..., :2] / xyz[..., 2:]
        if any(self.distortion):
            radial, tangential = self._distortion_at(ideal)
            ideal = ideal * radial + tangential
        return ideal * self.focal_px + self.centre_px

    def _distortion_at(self, ideal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k1, k2, p1, p2, k3 = self.distortion
        r2 = (ideal**2).sum(axis=-1, keepdims=True)
        # The polynomial is fitted inside the image and runs wild outside it.
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))).clip(0.6, 1.4)
        return radial, 2 * ideal * (ideal @ (p2, p1))[..., None] + r2 * (p2, p1)


@dataclass(frozen=True)
class Perspective:
    """A camera at a place."""

    camera: Camera
    position_m: np.ndarray
    rotation: np.ndarray  # camera to map
    ground_m: float = 0.0  # z of the ground below
    ground_slope: tuple[float, float] = (0.0, 0.0)  # its rise to the east and to the north
    readout: tuple[float, float] = (0.0, 0.0)  # a rolling shutter's shear and stretch

    @property
    def size_px(self) -> tuple[int, int]:
        return self.camera.width_px, self.camera.height_px

    @property
    def height_m(self) -> float:
        return float(self.position_m[2] - self.ground_m)

    @property
    def gsd_m(self) -> float:
        return self.height_m / self.camera.focal_px

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(np.clip(-self.rotation[2, 2], -1, 1))))

    def slopes(self, xy_px: np.ndarray) -> np.ndarray:
        """How far east and north each pixel's ray goes for each metre that it falls."""
        return self.ray_slopes(self.camera.rays(xy_px))

    def ray_slopes(self, rays: np.ndarray) -> np.ndarray:
        return level_slopes(rays, self.rotation, np.array(self.readout))

    def to_map(self, xy_px: np.ndarray, z_m: float | np.ndarray | None = None) -> np.ndarray:
        """Where pixels lie, if they show something at this z; by default the ground."""
        slopes = self.slopes(xy_px)
        if z_m is None:
            return (
                self.position_m[:2] + slopes * self.height_m / (1 + slopes @ self.ground_slope).clip(min=0.2)[..., None]
            )
        return self.position_m[:2] + slopes * (self.position_m[2] - z_m)

    def to_pixels(self, xyz_m: np.ndarray) -> np.ndarray:
        xyz = (xyz_m - self.position_m) @ self.rotation
        xyz[..., :2] -= xyz[..., 1:2] / (1 + self.readout[1]) * self.readout
        return self.camera.pixels(xyz)

    def to_file(self, xy_px: np.ndarray) -> np.ndarray:
        return xy_px


@dataclass(frozen=True)
class Orthographic:
    """A north-up window on an orthomosaic, in which height moves nothing."""

    size_px: tuple[int, int]
    corner_m: tuple[float, float]  # top-left
    gsd_m: float
    file_from_window: np.ndarray  # 2 x 3: to the pixels of the file that it was read from
    ground_m: float = 0.0

    def slopes(self, xy_px: np.ndarray) -> np.ndarray:
        return np.zeros_like(xy_px)

    def to_map(self, xy_px: np.ndarray, z_m: float | np.ndarray | None = None) -> np.ndarray:
        return xy_px * (self.gsd_m, -self.gsd_m) + self.corner_m

    def to_pixels(self, xyz_m: np.ndarray) -> np.ndarray:
        return (xyz_m[..., :2] - self.corner_m) / (self.gsd_m, -self.gsd_m)

    def to_file(self, xy_px: np.ndarray) -> np.ndarray:
        return xy_px @ self.file_from_window[:, :2].T + self.file_from_window[:, 2]


Placement = Perspective | Orthographic


def footprint(placement: Placement) -> np.ndarray:
    """The image's corners on the ground, from the top-left, clockwise."""
    return placement.to_map(image_corners(*placement.size_px))
