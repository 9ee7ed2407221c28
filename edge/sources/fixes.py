"""From a pose in longitude, latitude and compass angles to a fix on the flight's map."""

import math

import numpy as np

from treescout.edge.camera import Camera, Perspective, axis_rotation, camera_rotation
from treescout.edge.config import Config
from treescout.edge.errors import UnusableFrameError
from treescout.edge.geodesy import MapGrid
from treescout.edge.registration.fix import ASSUMED_HEIGHT_M, MIN_HEIGHT_M, Fix
from treescout.edge.sources.base import require_on_map
from treescout.edge.tags import PoseTags

GPS_NOISE_M, GPS_BIAS_M = 1.5, 1.5  # without RTK
TIMING_M = 0.1  # even an RTK position is not quite that of the exposure
JITTER_S = 0.05  # between a camera and its telemetry
BAROMETER_M, GPS_ALTITUDE_M, NO_ALTITUDE_M = 0.7, 2.5, 10.0


def make_fix(pose: PoseTags, camera: Camera, grid: MapGrid, config: Config) -> Fix:
    require_on_map(grid, pose.lon, pose.lat)
    # From a take-off on a roof or a hill, the tagged height can be anything down to negative.
    height_m = config.height_m or (pose.height_m if pose.height_m and pose.height_m >= MIN_HEIGHT_M else None)
    levels = ((pose.height_m, BAROMETER_M), (pose.altitude_m, GPS_ALTITUDE_M), (height_m or 0, NO_ALTITUDE_M))
    z_m, z_sigma_m = next((z_m, sigma_m) for z_m, sigma_m in levels if z_m is not None)

    level = camera_rotation(0, -90, 0)
    mount = level.T @ camera_rotation(config.mount.yaw_deg, config.mount.pitch_deg, config.mount.roll_deg, 0)
    to_grid = axis_rotation(2, -grid.north_deg(pose.lon, pose.lat))
    view = Perspective(
        camera,
        np.append(grid.to_map(np.array([pose.lon, pose.lat])), z_m),
        to_grid @ (level if pose.rotation is None else pose.rotation) @ mount,
        ground_m=z_m - (height_m or ASSUMED_HEIGHT_M),
    )
    if view.tilt_deg > config.max_tilt_deg:
        raise UnusableFrameError(
            f"too oblique: {view.tilt_deg:.0f} degrees from straight down; `max_tilt_deg` is {config.max_tilt_deg:g}"
        )

    gps_m = config.gps.noise_m or (GPS_NOISE_M if pose.rtk_sigma_m is None else pose.rtk_sigma_m + TIMING_M)
    noise_m = math.hypot(gps_m, pose.rounding_m, JITTER_S * math.hypot(*pose.velocity_m_s))
    forward_m, right_m, down_m = config.mount.lever_m
    return Fix(
        view,
        has_height=height_m is not None,
        has_heading=pose.rotation is not None,
        position_sigma_m=(noise_m, noise_m, z_sigma_m),
        bias_m=(pose.rtk_sigma_m or GPS_BIAS_M) if config.gps.bias_m is None else config.gps.bias_m,
        tilt_sigma_deg=pose.tilt_sigma_deg,
        lever_m=tuple((mount.T @ (right_m, -forward_m, down_m)).tolist()),
        time_s=pose.time_s,
        datum_m=None if pose.altitude_m is None else pose.altitude_m - z_m,
        velocity_m_s=pose.velocity_m_s,
    )
