"""Putting another device's timestamps on our clock, without asking it anything."""

MAX_DRIFT = 2e-3  # covers a camera that stamps 30 frames a second and sends 29.97
MAX_DELAY_S = 10.0  # what seems to come later is from a device that has restarted meanwhile


class Clock:
    """Nothing arrives before it is sent, so the quickest delivery so far gives the offset between two clocks.

    That takes out the jitter of queues and radios. The least delay remains, and is the user's to state.
    """

    def __init__(self) -> None:
        self.offset_s = 0.0
        self.stamp_s: float | None = None

    def local_s(self, stamp_s: float, arrival_s: float) -> float:
        offset_s = arrival_s - stamp_s
        if self.stamp_s is not None and stamp_s > self.stamp_s and offset_s < self.offset_s + MAX_DELAY_S:
            offset_s = min(offset_s, self.offset_s + MAX_DRIFT * (stamp_s - self.stamp_s))
        self.offset_s, self.stamp_s = offset_s, stamp_s
        return stamp_s + offset_s
