"""Giving stills their poses from a table of positions or from a telemetry log."""

from pathlib import Path

from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.metadata import Metadata
from treescout.edge.sources.stills import Locate, StillsSource
from treescout.edge.tags import PoseTags, read_time_s
from treescout.edge.telemetry.positions import PositionTable
from treescout.edge.telemetry.triggers import NO_TRIGGER, time_stills

SUFFIXES = (".csv", ".tlog")


def geotag(stills: StillsSource, telemetry: Path) -> None:
    suffix = telemetry.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{telemetry} cannot place stills; they take a {' or a '.join(SUFFIXES)} file")
    locate = (
        PositionTable(telemetry, stills.names).pose if suffix == ".csv" else _by_log(stills, telemetry, stills.config)
    )
    stills.locate_with(locate, telemetry)


def _by_log(stills: StillsSource, path: Path, config: Config) -> Locate:
    from treescout.edge.telemetry.tlog import read_tlog  # pymavlink takes a while to load

    track, _ = read_tlog(path, config)
    clocks_s = {name: read_time_s(metadata) for name in stills.names if (metadata := stills.header(name))}
    times_s = time_stills(clocks_s, track, config)

    def locate(name: str, metadata: Metadata) -> PoseTags:
        if name not in times_s:
            raise UnusableFrameError("no time in its tags" if clocks_s.get(name) is None else NO_TRIGGER)
        return track.pose_at(times_s[name])

    return locate
