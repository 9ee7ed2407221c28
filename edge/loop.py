"""The streaming loop: source -> register -> find crowns -> track -> classify best views -> buffer.

A source decodes on threads of its own, and one more registers. The rest is on the caller's, which owns the engine.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from treescout.edge.buffer import Buffer
from treescout.edge.engines.base import Engine
from treescout.edge.frame import Frame, Sighting, Skipped, Views
from treescout.edge.geodesy import MapGrid
from treescout.edge.images import halved_to
from treescout.edge.outlines import Crowns
from treescout.edge.progress import Progress
from treescout.edge.registration.registrar import Registrar, Registration
from treescout.edge.sources.base import Source
from treescout.edge.threads import made_ahead
from treescout.edge.tracking import Tracker
from treescout.edge.views import BestViews

REGISTERED_AHEAD = 1  # frames
WINDOW_THUMBNAIL_PX = 1.2e6  # in all, of an orthomosaic's window

Observer = Callable[[Frame | Skipped | None], None]
"""Called after each commit, and with None whenever the source has been idle for a while."""


class Loop:
    """Maps frames into a buffer, carrying on from whatever the buffer already holds."""

    def __init__(self, find_crowns: Callable[[Frame], Crowns], engine: Engine, buffer: Buffer) -> None:
        self._find_crowns, self._engine, self._buffer = find_crowns, engine, buffer
        self._tracker, self._best_views, self._grid = Tracker(), BestViews(), buffer.grid()
        self._registrar = Registrar(buffer.features, buffer.fixes(), buffer.links())
        for sighting in buffer.sightings():
            self._track(sighting)

    @property
    def trees(self) -> int:
        return len(self._tracker.tracks)

    def run(self, source: Source, progress: Progress, observe: Observer = lambda outcome: None) -> None:
        mapped, source.grid = self._buffer.frame_names(), self._grid or source.grid
        done = {*mapped, *(skipped.frame for skipped in self._buffer.skipped())}
        with (
            closing(source.frames(done, mapped[-1] if mapped else None)) as frames,
            closing(made_ahead(self._registrar.register(frames), REGISTERED_AHEAD)) as registered,
        ):
            for placed in registered:
                if isinstance(placed, tuple):
                    self._keep(source.grid)
                    self.step(*placed)
                elif placed:
                    self._buffer.add_skipped(placed)
                observe(placed[0] if isinstance(placed, tuple) else placed)
                progress("Mapping", source.read, source.total)

    def step(self, frame: Frame, registration: Registration | None) -> None:
        found = self._find_crowns(frame)
        # Rounded as the buffer rounds them, so that a resumed run tracks exactly as an unbroken one.
        crowns = replace(found, outlines_px=found.outlines_px.astype("f4"), scores=found.scores.astype("f4"))
        sighting = Sighting(frame.name, frame.placement, frame.error_m, crowns)
        chosen = self._track(sighting)
        crops, embeddings = self._engine.embed_boxes(frame.image, sighting.crowns.boxes_px[chosen] * frame.image_scale)
        thumbnail = None if registration else halved_to(frame.image, WINDOW_THUMBNAIL_PX)
        self._buffer.add_frame(sighting, Views(chosen, crops, embeddings), registration, thumbnail)

    def _keep(self, grid: MapGrid | None) -> None:
        """A live flight has no map until its first frame, and must have the same one when it is resumed."""
        if grid and not self._grid:
            self._buffer.note(crs=grid.crs.to_wkt())
            self._grid = grid

    def _track(self, sighting: Sighting) -> np.ndarray:
        return self._best_views.choose(self._tracker.observe(sighting), sighting.quality)
