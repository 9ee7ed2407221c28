"""Which moment of a track each still was taken at.

A camera's clock is never quite right, and either stills or triggers may be missing. So they are paired by their
rhythm: by the one shift between the clocks that leaves the fewest stills without a trigger.
"""

from collections.abc import Mapping

import numpy as np

from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.track import Track

AGREE_S = 0.7  # most cameras round their time down to the second
MIN_PAIRED = 0.7  # of the stills or of the triggers, whichever are fewer
PROBES, SAMPLE, SHORTLIST = 12, 200, 200
MAX_CLOCK_ERROR_S = 60.0  # of a stated offset
MAX_TRANSFER_S = 10.0  # from a trigger to its file's first appearance
REPORT_S = 0.3  # by which a trigger may seem to follow its own file

NO_TRIGGER = "no camera trigger in the telemetry at its time"
SET_THE_CLOCK = "give `camera.clock_offset_s`, the seconds by which the camera's clock is ahead of UTC"


class UndecidedError(UnusableFrameError):
    """Several triggers could be a still's own, until a later turn or pause tells."""


def time_stills(clocks_s: Mapping[str, float | None], track: Track, config: Config) -> dict[str, float]:
    """The track's time for each still that has one, from the times in their tags, given in the order taken."""
    dated = {name: clock_s for name, clock_s in clocks_s.items() if clock_s is not None}
    triggers_s, stated_s = np.sort(track.triggers_s), _stated_offset_s(track, config)
    if not len(triggers_s):
        if stated_s is None or not dated:
            raise InputError(f"the log has no camera triggers, so stills go by their own times: {SET_THE_CLOCK}")
        return {name: clock_s - stated_s for name, clock_s in dated.items()}
    exposures_s = (triggers_s + config.camera.delay_s).tolist()
    if not dated:
        if len(clocks_s) != len(triggers_s):
            raise InputError(f"{len(clocks_s)} stills without times cannot be paired with {len(triggers_s)} triggers")
        return dict(zip(clocks_s, exposures_s, strict=True))

    names = sorted(dated, key=dated.__getitem__)
    stills_s = np.array([dated[name] for name in names])
    shifts_s = np.subtract.outer(stills_s[np.linspace(0, len(names) - 1, PROBES, dtype=int)], triggers_s).ravel()
    shifts_s = shifts_s if stated_s is None else shifts_s[np.abs(shifts_s - stated_s) < MAX_CLOCK_ERROR_S]
    shift_s = _fit(stills_s, triggers_s, shifts_s, stated_s) if len(shifts_s) else 0
    if shift_s is None:
        raise InputError(
            f"the stills fit the log's triggers in more than one way. If of the same flight, {SET_THE_CLOCK}"
        )
    pairs = _pair(stills_s - shift_s, triggers_s)
    if len(pairs) < MIN_PAIRED * min(len(stills_s), len(triggers_s)):
        raise InputError("the stills' times do not fit the log's camera triggers; are they from the same flight?")
    return {names[still]: exposures_s[trigger] for still, trigger in pairs.items()}


class LiveTriggers:
    """Times stills as they reach a folder, each soon after its trigger."""

    def __init__(self, track: Track, config: Config) -> None:
        self._track, self._config = track, config
        self._stills: dict[str, tuple[float, float]] = {}  # each one's time by the camera, and when it appeared
        self._shift_s: float | None = None
        self._listening_s: float | None = None

    def time_s(self, name: str, clock_s: float | None, appeared_s: float) -> float:
        track, stated_s = self._track, _stated_offset_s(self._track, self._config)
        if clock_s is not None and stated_s is not None and not track.triggers_s:
            return clock_s - stated_s
        triggers_s = np.sort(track.triggers_s)
        if not (triggers_s < appeared_s + REPORT_S).any():
            raise UnusableFrameError(NO_TRIGGER)
        self._listening_s = self._listening_s or min([*track.positions.times_s[:1], triggers_s[0]])
        self._stills[name] = appeared_s if clock_s is None else clock_s, appeared_s

        names = sorted({name, *list(self._stills)[-SAMPLE:]}, key=self._stills.__getitem__)
        stills_s, arrivals_s = np.array([self._stills[each] for each in names]).T
        # The still that came quickest bounds the shift from both sides.
        least_s = (stills_s - arrivals_s).max() - AGREE_S - REPORT_S
        shifts_s = np.subtract.outer(stills_s[-PROBES:], triggers_s).ravel()
        shifts_s = shifts_s[(shifts_s > least_s) & (shifts_s < least_s + MAX_TRANSFER_S)]
        hint_s = stated_s if self._shift_s is None else self._shift_s
        # After a restart, the first stills' triggers may have come before anyone was listening.
        heard = arrivals_s.max() > self._listening_s + MAX_TRANSFER_S or hint_s is not None
        shift_s = _fit(stills_s, triggers_s, shifts_s, hint_s, self._listening_s) if heard and len(shifts_s) else None
        if shift_s is None:
            raise UndecidedError(f"its camera trigger is in doubt: {SET_THE_CLOCK}")
        self._shift_s = shift_s
        if (trigger := _pair(stills_s - shift_s, triggers_s).get(names.index(name))) is None:
            raise UnusableFrameError(NO_TRIGGER)
        return float(triggers_s[trigger]) + self._config.camera.delay_s


def _stated_offset_s(track: Track, config: Config) -> float | None:
    """From the track's time to the camera's."""
    if config.camera.clock_offset_s is None or track.utc_offset_s is None:
        return None
    return track.utc_offset_s + config.camera.clock_offset_s


def _fit(
    stills_s: np.ndarray, triggers_s: np.ndarray, shifts_s: np.ndarray, hint_s: float | None, since_s: float = -np.inf
) -> float | None:
    """The best of these shifts. Among different ones that fit as well, the hint decides, and without it none is."""
    shifts_s = np.unique(shifts_s.round(1))
    sample_s = stills_s[:: len(stills_s) // SAMPLE + 1] - shifts_s[:, None]
    hits = ((_nearest(sample_s, triggers_s)[1] < AGREE_S) | (sample_s < since_s)).sum(axis=1)
    fits: dict[float, int] = {}
    for shift_s in shifts_s[np.argsort(-hits, kind="stable")[:SHORTLIST]]:
        if pairs := _pair(stills_s - shift_s, triggers_s):
            differences_s = stills_s[list(pairs)] - triggers_s[list(pairs.values())]
            shift_s = float(differences_s.min() + differences_s.max()) / 2  # rounding spreads them evenly
            unheard = np.flatnonzero(stills_s - shift_s < since_s + AGREE_S).tolist()
            fits[shift_s] = len({*_pair(stills_s - shift_s, triggers_s), *unheard})
    most = max(fits.values(), default=0)
    best_s = [shift_s for shift_s, paired in fits.items() if paired == most]
    if hint_s is not None:
        return min(best_s, key=lambda shift_s: abs(shift_s - hint_s), default=None)
    return float(np.median(best_s)) if best_s and np.ptp(best_s) < AGREE_S / 2 else None


def _pair(stills_s: np.ndarray, triggers_s: np.ndarray) -> dict[int, int]:
    """In order, each still takes the nearest trigger that is left. Stills of one second thus take one each."""
    pairs, free = {}, 0
    for still, nearest in enumerate(_nearest(stills_s, triggers_s)[0].tolist()):
        trigger = max(nearest, free)
        if trigger < len(triggers_s) and abs(triggers_s[trigger] - stills_s[still]) < AGREE_S:
            pairs[still], free = trigger, trigger + 1
    return pairs


def _nearest(times_s: np.ndarray, triggers_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index = np.searchsorted((triggers_s[1:] + triggers_s[:-1]) / 2, times_s)
    return index, np.abs(triggers_s[index] - times_s)
