import numpy as np
import pytest

from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.track import Track
from treescout.edge.telemetry.triggers import LiveTriggers, time_stills

AHEAD_S = 7213.4  # a time zone, and a clock that was set by hand
STRIPS_S = [1000 + 47.3 * strip + 2.1 * shot for strip in range(4) for shot in range(15)]


def track_of(triggers_s):
    track = Track(Config())
    track.triggers_s, track.utc_offset_s = list(triggers_s), 0.0
    return track


def clocks(times_s):
    """As cameras write them: to the second."""
    return {f"{time_s:.2f}": (time_s + AHEAD_S) // 1 + 0.5 for time_s in times_s}


@pytest.mark.parametrize(
    ("stills_s", "triggers_s"),
    [
        (STRIPS_S, STRIPS_S),
        (STRIPS_S[1:20] + STRIPS_S[23:], STRIPS_S),
        ([700, 703, *STRIPS_S], STRIPS_S[:30] + STRIPS_S[32:]),
        ([1000 + 0.7 * shot + 9.1 * (shot // 20) for shot in range(80)],) * 2,
        ([1000 + 2.0 * shot + 9.3 * (shot // 40) for shot in range(3000)],) * 2,
    ],
)
def test_stills_find_their_triggers_despite_gaps_and_strays(stills_s, triggers_s):
    times_s = time_stills(clocks(stills_s), track_of(triggers_s), Config(camera={"delay_s": 0.2}))
    assert times_s == pytest.approx({f"{each:.2f}": each + 0.2 for each in stills_s if each in triggers_s})


def test_a_doubtful_pairing_is_refused_unless_the_clock_is_given():
    steady_s = STRIPS_S[:15]
    with pytest.raises(InputError, match=r"more than one way.*clock_offset_s"):
        time_stills(clocks(steady_s[1:]), track_of(steady_s), Config())
    times_s = time_stills(clocks(steady_s[1:]), track_of(steady_s), Config(camera={"clock_offset_s": AHEAD_S}))
    assert list(times_s.values()) == steady_s[1:]
    with pytest.raises(InputError, match="same flight"):
        time_stills(clocks(np.arange(40) * 7.7), track_of(STRIPS_S), Config())


def test_without_times_the_counts_must_agree():
    assert time_stills({"a": None, "b": None}, track_of([5, 9]), Config()) == {"a": 5, "b": 9}
    with pytest.raises(InputError, match=r"2 stills .* 3 triggers"):
        time_stills({"a": None, "b": None}, track_of([5, 9, 13]), Config())


def test_without_triggers_the_clock_must_be_given():
    with pytest.raises(InputError, match="clock_offset_s"):
        time_stills({"a": 3700}, track_of([]), Config())
    assert time_stills({"a": 3700}, track_of([]), Config(camera={"clock_offset_s": 3600})) == {"a": 100}


def test_in_flight_a_test_shot_sets_the_clock_for_a_slow_camera():
    times_s = [900, *STRIPS_S]
    unset, tested = (LiveTriggers(track_of(times_s), Config()) for _ in range(2))
    with pytest.raises(UnusableFrameError, match="several triggers"):
        unset.time_s(STRIPS_S[0] + AHEAD_S, STRIPS_S[0] + 3)
    for time_s, clock_s in zip(times_s, clocks(times_s).values(), strict=True):
        if time_s != STRIPS_S[7]:  # which the camera missed
            assert tested.time_s(clock_s, time_s + 3) == time_s
