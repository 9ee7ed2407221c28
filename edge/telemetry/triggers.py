"""Which moment of a track each still was taken at."""

from collections.abc import Mapping, Sequence

import numpy as np

from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.track import Track

AGREE_S = 0.7  # most cameras round their time down to the second
MIN_PAIRED = 0.7  # of the stills or of the triggers, whichever are fewer
PROBES = 12
MAX_TRANSFER_S = 5.0  # from a trigger to its file's first appearance

NO_TRIGGER = "no camera trigger in the telemetry at its time"
SET_THE_CLOCK = "give `camera.clock_offset_s`, the seconds by which the camera's clock is ahead of UTC"


def time_stills(clocks_s: Mapping[str, float | None], track: Track, config: Config) -> dict[str, float]:
    """The track's time for each still that has one, from the times in their tags, given in the order taken."""
    dated = {name: clock_s for name, clock_s in clocks_s.items() if clock_s is not None}
    triggers_s, offset_s = np.sort(track.triggers_s), _stated_offset_s(track, config)
    if not len(triggers_s):
        if offset_s is None or not dated:
            raise InputError(
                f"the log has no camera triggers, so stills are placed by their own times: {SET_THE_CLOCK}"
            )
        return {name: clock_s - offset_s for name, clock_s in dated.items()}

    exposures_s = triggers_s + config.camera.delay_s
    if not dated:
        if len(clocks_s) != len(triggers_s):
            raise InputError(f"{len(clocks_s)} stills without times cannot be paired with {len(triggers_s)} triggers")
        return dict(zip(clocks_s, exposures_s.tolist(), strict=True))
    names = sorted(dated, key=dated.__getitem__)
    stills_s = np.array([dated[name] for name in names])
    pairs = _pair(stills_s - (_fit_offset_s(stills_s, exposures_s) if offset_s is None else offset_s), exposures_s)
    return {names[still]: float(exposures_s[trigger]) for still, trigger in pairs}


class LiveTriggers:
    """Times stills as they reach a folder. One that can belong to only one trigger sets the camera's clock."""

    def __init__(self, track: Track, config: Config) -> None:
        self._track, self._config = track, config
        self._claimed: set[float] = set()
        self._offset_s: float | None = None

    def time_s(self, clock_s: float | None, appeared_s: float) -> float:
        free = [each for each in self._track.triggers_s if each < appeared_s and each not in self._claimed]
        stated_s = _stated_offset_s(self._track, self._config)
        offset_s = stated_s if self._offset_s is None else self._offset_s
        if clock_s is not None and stated_s is not None and not self._track.triggers_s:
            return clock_s - stated_s
        if clock_s is not None and offset_s is not None:
            free = [each for each in free if abs(clock_s - offset_s - each) < 2 * AGREE_S]
            free = sorted(free, key=lambda each: abs(clock_s - offset_s - each))[:1]
        else:
            free = [each for each in free if each > appeared_s - MAX_TRANSFER_S]
        if len(free) != 1:
            raise UnusableFrameError(f"several triggers could be its own: {SET_THE_CLOCK}" if free else NO_TRIGGER)
        self._claimed.add(free[0])
        if clock_s is not None:  # slowly, to average out the rounding
            self._offset_s = clock_s - free[0] if offset_s is None else 0.8 * offset_s + 0.2 * (clock_s - free[0])
        return free[0] + self._config.camera.delay_s


def _stated_offset_s(track: Track, config: Config) -> float | None:
    """From the track's time to the camera's."""
    if config.camera.clock_offset_s is None or track.utc_offset_s is None:
        return None
    return track.utc_offset_s + config.camera.clock_offset_s


def _fit_offset_s(stills_s: np.ndarray, triggers_s: np.ndarray) -> float:
    """The one shift under which the stills' rhythm is the triggers'. Either may have gaps and strays."""
    probes_s = stills_s[np.linspace(0, len(stills_s) - 1, PROBES, dtype=int)]
    shifts_s = np.unique(np.subtract.outer(probes_s, triggers_s).round(1))
    # Sampled, since a long flight has thousands of each. The best few are then counted in full.
    sample_s = stills_s[:: len(stills_s) // 200 + 1]
    hits = (_nearest(sample_s - shifts_s[:, None], triggers_s)[1] < AGREE_S).sum(axis=1)
    shifts_s = shifts_s[np.argsort(-hits, kind="stable")[:200]]
    paired = np.array([len(_pair(stills_s - shift_s, triggers_s)) for shift_s in shifts_s])
    best_s = shifts_s[paired == paired.max()]
    if paired.max() < MIN_PAIRED * min(len(stills_s), len(triggers_s)):
        raise InputError("the stills' times do not fit the log's camera triggers; are they from the same flight?")
    if np.ptp(best_s) > min(2 * AGREE_S, 0.9 * np.median(np.diff(triggers_s)) if len(triggers_s) > 1 else np.inf):
        raise InputError(f"the stills fit the log's camera triggers in more than one way: {SET_THE_CLOCK}")
    return float(np.median(best_s))


def _pair(stills_s: np.ndarray, triggers_s: np.ndarray) -> Sequence[tuple[int, int]]:
    """In order, each still takes the nearest trigger that is left. Stills of one second thus take one each."""
    pairs, free = [], 0
    for still, nearest in enumerate(_nearest(stills_s, triggers_s)[0].tolist()):
        trigger = max(nearest, free)
        if trigger < len(triggers_s) and abs(triggers_s[trigger] - stills_s[still]) < AGREE_S:
            pairs.append((still, trigger))
            free = trigger + 1
    return pairs


def _nearest(times_s: np.ndarray, triggers_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = np.searchsorted((triggers_s[1:] + triggers_s[:-1]) / 2, times_s)
    return index, np.abs(triggers_s[index] - times_s)
