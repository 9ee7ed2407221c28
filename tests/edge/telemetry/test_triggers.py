import numpy as np
import pytest

from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.track import Position, Track
from treescout.edge.telemetry.triggers import LiveTriggers, UndecidedError, time_stills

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


@pytest.mark.parametrize("error_s", [-30, 0.5, 1, 2])
def test_a_stated_clock_need_not_be_exact(error_s):
    config = Config(camera={"clock_offset_s": AHEAD_S + error_s})
    assert list(time_stills(clocks(STRIPS_S), track_of(STRIPS_S), config).values()) == STRIPS_S


FAST_S = [1000 + 31.3 * strip + 1.07 * shot for strip in range(3) for shot in range(20)]


@pytest.mark.parametrize(
    ("triggers_s", "missed", "listening_s", "transfer_s", "at_once"),
    [
        (STRIPS_S, [], 900, 1, True),
        (STRIPS_S, [7], 900, 3, False),
        (STRIPS_S, [0], 900, 1, False),  # the first trigger only wakes the camera
        (STRIPS_S, [0, 1, 2, 3], 1009, 3, False),  # a restart in the first strip
        (FAST_S, [30], 900, 2.5, False),
    ],
)
def test_in_flight_a_still_gets_its_own_trigger_or_waits(triggers_s, missed, listening_s, transfer_s, at_once):
    track, times_s, waiting = track_of([]), {}, []
    track.positions.add(listening_s, Position())
    live, taken = LiveTriggers(track, Config()), clocks(np.delete(triggers_s, missed))
    for name in taken:
        track.triggers_s = [each for each in triggers_s if listening_s < each < float(name) + transfer_s + 0.5]
        waiting.append(name)
        for each in waiting[::-1]:
            try:
                times_s[each] = live.time_s(each, taken[each], float(each) + transfer_s)
            except UndecidedError:
                assert not at_once
                break
            except UnusableFrameError:
                assert float(each) < listening_s
            waiting.remove(each)
    assert times_s == pytest.approx({name: float(name) for name in taken if float(name) > listening_s})
