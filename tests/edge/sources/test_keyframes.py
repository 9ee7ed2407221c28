import math

import cv2
import numpy as np
import pytest

from treescout.edge.config import Config
from treescout.edge.frame import Skipped
from treescout.edge.sources.keyframes import Keyframe, KeyframeChooser, undamaged
from treescout.edge.telemetry.track import METRES_PER_DEGREE, Position, Track

SHARP = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
SMEARED = cv2.blur(SHARP, (9, 1))
RATE_HZ = 30


def choose(north_m, above_m=lambda time_s: 50, picture=lambda number: SHARP, seconds=10, **config):
    """With a lens that sees 75 m along the image's short side from 50 m."""
    config = Config(camera={"field_of_view_deg": 90}, **config)
    track, chosen, asked = Track(config), [], []
    for time_s in np.arange(0, seconds + 0.2, 0.1):
        track.positions.add(time_s, Position(north_m(time_s) / METRES_PER_DEGREE, 9, height_m=above_m(time_s)))
    chooser = KeyframeChooser(track, config, (200, 150))
    for number in range(seconds * RATE_HZ):
        chosen += chooser.offer(str(number), number / RATE_HZ, lambda n=number: asked.append(n) or picture(n))
    return [*chosen, *chooser.flush()], len(asked)


@pytest.mark.parametrize(("speed_m_s", "height_m", "step_m"), [(10, 50, 15), (20, 50, 15), (20, 100, 30)])
def test_keyframes_are_a_share_of_the_footprint_apart(speed_m_s, height_m, step_m):
    chosen, asked = choose(lambda time_s: speed_m_s * time_s, lambda time_s: height_m)
    assert np.diff([speed_m_s * each.time_s for each in chosen]) == pytest.approx(step_m, abs=1)
    assert asked <= 4 * len(chosen)


def test_nothing_happens_on_the_ground_in_a_climb_or_in_a_hover():
    assert choose(lambda time_s: 2 * time_s, lambda time_s: 1) == ([], 0)
    assert choose(lambda time_s: math.sin(time_s), lambda time_s: min(8 * time_s, 50)) == ([], 0)


def test_a_flight_level_with_its_hilltop_take_off_needs_a_height():
    assert len(choose(lambda time_s: 10 * time_s, lambda time_s: 1, height_m=50)[0]) == 7


def test_sharp_frames_are_preferred_and_blur_leaves_no_gap():
    shaken, _ = choose(lambda time_s: 10 * time_s, picture=lambda number: SMEARED if number % 10 else SHARP)
    assert all(each.image is SHARP for each in shaken)
    blurred, _ = choose(lambda time_s: 10 * time_s, picture=lambda number: SMEARED if number > 30 else SHARP)
    assert np.diff([10 * each.time_s for each in blurred]).max() < 1.6 * 15


def test_frames_without_a_fix_or_a_picture_are_counted_and_never_chosen():
    chosen, _ = choose(
        lambda time_s: math.nan if 2.95 < time_s < 4.95 else 10 * time_s,
        picture=lambda number: undamaged(np.full_like(SHARP, 128) if 180 < number < 240 else SHARP),
    )
    counts = {each.kind: each.count for each in chosen if isinstance(each, Skipped)}
    assert counts == pytest.approx({"no GPS fix": 63, "damaged picture": 45}, abs=3)
    assert not [each for each in chosen if isinstance(each, Keyframe) and (3 < each.time_s < 5 or 6 < each.time_s < 8)]
