"""The survey as one continuous flight: a wait on the ground, the climb, a hover and the strips."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import interp1d
from scipy.ndimage import gaussian_filter1d

from treescout.edge.camera import Perspective, camera_rotation
from treescout.simulation.flight import Survey, plan_strips

STEP_S = 0.02
HOVER_S, LENS_HEIGHT_M = 1.0, 0.3
CORNER_S, GUST_S, GPS_WANDER_S = 0.3, 0.6, 3.0
GUST_DEG = 2.0
DRAG_DEG_PER_M_S = 0.8


@dataclass(frozen=True)
class Moment:
    """In the park's coordinates. The gimbal points straight down, with the image's top towards the nose."""

    position_m: np.ndarray
    gps_m: np.ndarray
    yaw_deg: float
    compass_deg: float
    pitch_deg: float  # of the airframe
    roll_deg: float


class FlightPath:
    def __init__(self, survey: Survey) -> None:
        self.survey, rng = survey, np.random.default_rng([survey.seed, 2, survey.revisit.days])
        corners_s, corners = _corners(survey)
        self.length_s = float(corners_s[-1])
        times_s = np.arange(0, self.length_s + 1, STEP_S)
        straight = np.column_stack([np.interp(times_s, corners_s, column) for column in corners.T])
        truth = gaussian_filter1d(straight, CORNER_S / STEP_S, axis=0, mode="nearest")

        def wander(period_s: float, sigmas: list[float]) -> np.ndarray:
            noise = gaussian_filter1d(rng.normal(size=(len(times_s), len(sigmas))), period_s / STEP_S, axis=0)
            return noise / np.sqrt((noise**2).mean(axis=0)) * sigmas

        noise_m = survey.gps_noise_m
        errors = wander(GPS_WANDER_S, [noise_m, noise_m, 0.3 * noise_m, survey.yaw_noise_deg])
        errors[:, :2] += rng.normal(survey.revisit.gps_shift_m, survey.gps_bias_m)
        lean_deg = wander(GUST_S, [GUST_DEG, GUST_DEG])
        lean_deg[:, 0] -= DRAG_DEG_PER_M_S * np.hypot(*np.gradient(truth[:, :2], STEP_S, axis=0).T)
        self._states = interp1d(times_s, np.hstack([truth, truth + errors, lean_deg]), axis=0)

    def at(self, time_s: float) -> Moment:
        state = self._states(time_s)
        return Moment(state[:3], state[4:7], *state[[3, 7, 8, 9]].tolist())

    def view(self, time_s: float) -> Perspective:
        moment, slope = self.at(time_s), self.survey.slope
        rotation = camera_rotation(moment.yaw_deg, -90, 0)
        return Perspective(self.survey.camera, moment.position_m, rotation, moment.position_m[:2] @ slope, slope)


def _corners(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the flight changes course, and x, y, z and yaw there."""
    east, north, z_m = plan_strips(survey)
    ground = (east[0], north[0], np.dot((east[0], north[0]), survey.slope) + LENS_HEIGHT_M, 90)
    ends = [
        (x_m, y_m, z_m, 270 if strip % 2 else 90)
        for strip, y_m in enumerate(north)
        for x_m in (east[[-1, 0]] if strip % 2 else east[[0, -1]])
    ]
    corners = np.array([ground, ground, ends[0], *ends, ends[-1]])
    legs_s = np.linalg.norm(np.diff(corners[:, :3], axis=0), axis=1) / survey.speed_m_s
    legs_s[[0, 2, -1]] = survey.wait_s, HOVER_S, HOVER_S
    return np.append(0, legs_s.cumsum()), corners
