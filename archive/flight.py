"""A flight after landing: every frame in its final place, and the heights in it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import shapely

from treescout.archive.ground import Ground
from treescout.archive.poses import AdjustedPose, adjust_flight
from treescout.archive.relief import Relief, measure_relief
from treescout.archive.stereo import HeightMap, choose_partner
from treescout.edge.buffer import Buffer
from treescout.edge.camera import Perspective, footprint
from treescout.edge.errors import IncompleteFileError
from treescout.edge.frame import Sighting
from treescout.edge.registration.fix import Fix
from treescout.edge.threads import mapped_ahead

Pair = tuple[Perspective, bytes, Perspective, bytes]


@dataclass(frozen=True)
class SolvedFlight:
    """The arrays have one value a crown, through all the sightings in order."""

    sightings: list[Sighting]
    ground: Ground
    frame: np.ndarray
    quality: np.ndarray
    whole: np.ndarray
    surface_m: np.ndarray
    top_m: np.ndarray
    map_error_m: np.ndarray

    def by_frame(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.searchsorted(self.frame, np.arange(1, len(self.sightings))))


def solve_flight(buffer: Buffer) -> SolvedFlight:
    fixes = buffer.fixes()
    poses = adjust_flight(fixes, list(buffer.links()))
    unscaled = {name for name, fix in fixes.items() if not fix.has_focal}
    spoilt = _spoilt(buffer.untied(), fixes, poses)
    sightings, surfaces_m, tops_m, open_points = [], [], [], []
    sound = (each for each in buffer.sightings() if each.name not in spoilt)
    for sighting, relief in mapped_ahead(_with_relief, (_with_pair(each, buffer, poses) for each in sound)):
        sightings.append(replace(sighting, surface_m=relief.surface_m))
        surfaces_m.append(relief.surface_m)
        tops_m.append(relief.top_m * (np.nan if sighting.name in unscaled else 1))
        open_points.append(relief.open_points)

    ground = Ground(np.concatenate(open_points))
    sightings = [
        replace(each, placement=ground.under(poses[each.name].view)) if each.name in poses else each
        for each in sightings
    ]
    frame = np.repeat(np.arange(len(sightings)), [len(each.crowns) for each in sightings])
    return SolvedFlight(
        sightings,
        ground,
        frame,
        quality=np.concatenate([each.quality for each in sightings]),
        whole=np.concatenate([each.whole for each in sightings]),
        surface_m=np.concatenate(surfaces_m),
        top_m=np.concatenate(tops_m),
        map_error_m=np.array([poses[each.name].map_error_m if each.name in poses else 0 for each in sightings])[frame],
    )


def _with_pair(sighting: Sighting, buffer: Buffer, poses: dict[str, AdjustedPose]) -> tuple[Sighting, Pair | None]:
    """The sighting in its adjusted place, and its view and thumbnail with those of a neighbour, if one will do."""
    if not (pose := poses.get(sighting.name)):
        return sighting, None
    sighting = replace(sighting, placement=pose.view, error_m=pose.error_m)
    if partner := choose_partner(pose.view, {name: poses[name].view for name in buffer.linked(sighting.name)}):
        own, other = buffer.thumbnail(sighting.name), buffer.thumbnail(partner)
        if own and other:
            return sighting, (pose.view, own, poses[partner].view, other)
    return sighting, None


def _with_relief(paired: tuple[Sighting, Pair | None]) -> tuple[Sighting, Relief]:
    sighting, pair = paired
    if pair:
        with suppress(IncompleteFileError):  # thumbnails are not sealed, and other frames show the same trees
            return sighting, measure_relief(sighting, HeightMap(*pair))
    return sighting, Relief.unknown(len(sighting.crowns))


def _spoilt(untied: list[str], fixes: dict[str, Fix], poses: dict[str, AdjustedPose]) -> set[str]:
    """The video frames that match nothing, although sound frames show the same ground."""
    suspects = [name for name in untied if fixes[name].from_video]
    if not suspects or len(untied) == len(poses):
        return set()
    seen = shapely.union_all([shapely.Polygon(footprint(poses[name].view)) for name in poses.keys() - set(untied)])
    return {name for name in suspects if shapely.contains_xy(seen, *poses[name].view.position_m[:2])}
