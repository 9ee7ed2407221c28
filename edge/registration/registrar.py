"""Registering each photograph against its neighbours as it arrives."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from treescout.edge.frame import Frame, Skipped, too_coarse
from treescout.edge.registration.adjustment import Adjustment
from treescout.edge.registration.features import (
    MIN_TIES,
    Link,
    Photograph,
    choose_anchors,
    fit_motion,
    match_features,
    pixel_angle,
)
from treescout.edge.registration.fix import ASSUMED_HEIGHT_M, MIN_HEIGHT_M, Fix
from treescout.edge.registration.obliquity import MIN_LINKS, seen_tilt_deg
from treescout.edge.spatial import GridIndex

MAX_LINKS, MAX_TRIES = 3, 5
RECENT = 3  # frames that count as neighbours in time
WINDOW = 8  # frames adjusted together
STEPS = 2
MAX_HELD = 8
AT_HAND = 64  # frames whose features are in memory
MIN_TRACK_SIGMAS = 5  # the least GPS track, in its own noise, that gives a heading and a height
TIED_ERROR_M = 0.7
INDEX_CELL_M = 50.0
OBLIQUE = (
    "too oblique: its pictures look about {:.0f} degrees from straight down. "
    "If the camera does look down, on a steep slope, set `mount.gimbal: down`"
)


@dataclass(frozen=True)
class Registration:
    """What registering one photograph adds to the flight's facts."""

    photograph: Photograph
    links: list[Link]  # to earlier frames


class Registrar:
    """Keeps every frame's fix and anchors. Features are larger, so older ones are fetched with `recall`."""

    def __init__(self, recall: Callable[[str], np.ndarray], fixes: dict[str, Fix], links: Iterable[Link]) -> None:
        self._recall = recall
        self._fixes: dict[str, Fix] = {}
        self._links: dict[str, list[Link]] = {}  # to earlier and later frames
        self._names: list[str] = []
        self._index = GridIndex(INDEX_CELL_M)
        self._features: dict[str, np.ndarray] = {}
        self._held: deque[tuple[Frame, Registration]] = deque()
        for name, fix in fixes.items():
            self._remember(name, fix, [])
        for link in links:
            self._remember_link(link)

    def register(
        self, frames: Iterable[Frame | Skipped | None]
    ) -> Generator[tuple[Frame, Registration | None] | Skipped | None, None, None]:
        """The frames, placed and in order. Each must be stored, for `recall`, before dozens more are asked for.

        A photograph with no height or heading in its tags is held back until the GPS track gives them.
        """
        for frame in frames:
            if not isinstance(frame, Frame):
                yield frame
            elif frame.photograph is None:
                yield frame, None
            elif last := self._repeated(frame.photograph.fix):
                yield Skipped(frame.name, f"the same GPS position as the frame before: {last}; a copy, or a stale fix")
            else:
                self._held.append((frame, self._tie(frame.name, frame.photograph)))
                yield from self._release(MAX_HELD)
        yield from self._release(0)

    def _repeated(self, fix: Fix) -> str | None:
        last = next(reversed(self._fixes), None)
        same = last and np.allclose(self._fixes[last].view.position_m[:2], fix.view.position_m[:2], rtol=0, atol=1e-3)
        return last if same else None

    def _tie(self, name: str, photograph: Photograph) -> Registration:
        fix = photograph.fix.following(next(reversed(self._fixes.values()), photograph.fix))
        links = []
        used = np.empty(0, int)
        for other in self._neighbours(fix):
            theirs = self._features[other] if other in self._features else self._recall(other)
            ties = match_features(theirs, photograph.features, pixel_angle(fix.view.camera))
            motion = fit_motion(ties, self._fixes[other], fix) if len(ties) else None
            if motion is None or len(motion[2]) < MIN_TIES:
                continue
            turn, shift, ties = motion
            anchors = choose_anchors(ties, self._anchored(other), used)
            used = np.append(used, anchors["feature"][:, 1])
            links.append(Link(other, name, turn, shift, anchors))
            if len(links) == MAX_LINKS:
                break
        self._remember(name, fix, links)
        self._features[name] = photograph.features
        if len(self._features) > AT_HAND:
            del self._features[next(iter(self._features))]
        return Registration(replace(photograph, fix=fix), links)

    def _neighbours(self, fix: Fix) -> list[str]:
        """The frames worth matching: the last one, the nearest of other passes, and then the last but one."""
        view = fix.view
        # The tagged height is above the take-off, and the ground may lie far below that.
        height_m = max(view.height_m, ASSUMED_HEIGHT_M)
        reach_m = 0.8 * max(view.size_px) / view.camera.focal_px * height_m
        numbers = self._index.near(view.position_m[None, :2], reach_m).tolist()
        away_m = {
            number: np.hypot(*(other.view.position_m - view.position_m)[:2])
            for number in numbers
            if (other := self._fixes.get(self._names[number]))
        }
        near = sorted((number for number in away_m if away_m[number] < reach_m), key=away_m.__getitem__)
        recent = sorted((number for number in near if number >= len(self._names) - RECENT), reverse=True)
        others = [number for number in near if number not in recent]
        return [self._names[number] for number in [*recent[:1], *others[:2], *recent[1:], *others[2:]][:MAX_TRIES]]

    def _anchored(self, name: str) -> np.ndarray:
        """The features of a frame that already anchor a link."""
        used = (link.anchors["feature"][:, int(link.later == name)] for link in self._links[name])
        return np.concatenate([np.empty(0, int), *used])

    def _remember(self, name: str, fix: Fix, links: list[Link]) -> None:
        self._index.add([len(self._names)], fix.view.position_m[None, :2])
        self._names.append(name)
        self._fixes[name], self._links[name] = fix, []
        for link in links:
            self._remember_link(link)

    def _remember_link(self, link: Link) -> None:
        self._links[link.earlier].append(link)
        self._links[link.later].append(link)

    def _release(self, patience: int) -> Iterator[tuple[Frame, Registration] | Skipped]:
        while self._held:
            frame, registration = self._held[0]
            fix = registration.photograph.fix
            fixes, links = self._window(frame.name)
            placed = _place(frame, fixes, links)
            reason = _unplaceable(fix)
            if placed:  # the tag and the track can each be wrong about the height, so either may vouch for it
                reason = too_coarse(min(placed.placement.gsd_m, fix.view.gsd_m if fix.has_height else np.inf))
            if (reason or (fix.tilt_limit_deg and len(links) < MIN_LINKS)) and len(self._held) <= patience:
                return
            if fix.tilt_limit_deg and (tilt_deg := seen_tilt_deg(links[: 2 * MIN_LINKS])) > fix.tilt_limit_deg:
                reason = OBLIQUE.format(tilt_deg)
            self._held.popleft()
            if placed is None or reason:
                self._forget(frame.name)
                yield Skipped(frame.name, reason)
            else:
                links = [link for link in registration.links if link.earlier in self._fixes]
                yield placed, replace(registration, links=links)

    def _forget(self, name: str) -> None:
        for link in self._links.pop(name):
            other = link.earlier if link.later == name else link.later
            self._links[other] = [each for each in self._links[other] if each is not link]
        del self._fixes[name]

    def _window(self, first: str) -> tuple[dict[str, Fix], list[Link]]:
        """A frame with those tied nearest to it, and the links among them."""
        names = [first]
        for name in names:
            for link in reversed(self._links[name]):
                names += [each for each in (link.earlier, link.later) if each not in names and len(names) < WINDOW]
        links = [link for name in names for link in self._links[name] if link.later == name and link.earlier in names]
        return {name: self._fixes[name] for name in names}, links


def _place(frame: Frame, fixes: dict[str, Fix], links: list[Link]) -> Frame | None:
    """Adjust a frame in its window. Each is held by its own tags, so nothing drifts."""
    fix = fixes[frame.name]
    track_m = np.hypot(*np.ptp([each.view.position_m[:2] for each in fixes.values()], axis=0))
    if not fix.complete and track_m < max(MIN_TRACK_SIGMAS * fix.position_sigma_m[0], 3):
        return None
    view = Adjustment(fixes, links).solve(STEPS).view(frame.name)
    if not (view.height_m > MIN_HEIGHT_M and view.tilt_deg < 60):  # a false link
        return replace(frame, error_m=fix.error_m) if fix.complete else None
    return replace(frame, placement=view, error_m=TIED_ERROR_M if links else fix.error_m)


def _unplaceable(fix: Fix) -> str:
    missing = " or ".join(["height"] * (not fix.has_height) + ["heading"] * (not fix.has_heading))
    return (
        f"no {missing} in its tags, and no overlapping photographs from far enough away to work it out: "
        "map it together with the rest of its flight"
    )
