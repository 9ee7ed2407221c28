"""The streaming loop: source -> register -> find crowns -> track -> classify best views -> buffer."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from treescout.edge.buffer import Buffer
from treescout.edge.engines.base import Engine
from treescout.edge.frame import Frame, Sighting, Skipped, Views
from treescout.edge.outlines import Crowns
from treescout.edge.progress import Progress
from treescout.edge.registration.registrar import Registrar, Registration
from treescout.edge.sources.base import Source
from treescout.edge.tracking import Tracker
from treescout.edge.views import BestViews


class Loop:
    """Maps frames into a buffer, carrying on from whatever the buffer already holds."""

    def __init__(self, find_crowns: Callable[[Frame], Crowns], engine: Engine, buffer: Buffer) -> None:
        self._find_crowns, self._engine, self._buffer = find_crowns, engine, buffer
        self._tracker, self._best_views = Tracker(), BestViews()
        self._registrar = Registrar(buffer.features, buffer.fixes(), buffer.links())
        for sighting in buffer.sightings():
            self._track(sighting)

    @property
    def trees(self) -> int:
        return len(self._tracker.tracks)

    def run(self, source: Source, progress: Progress) -> None:
        done = {*self._buffer.frame_names(), *(skipped.frame for skipped in self._buffer.skipped())}
        with closing(source.frames(done)) as frames:
            for count, placed in enumerate(self._registrar.register(frames), len(done) + 1):
                if isinstance(placed, Skipped):
                    self._buffer.add_skipped(placed)
                else:
                    self.step(*placed)
                progress("Mapping", count, len(source.names))

    def step(self, frame: Frame, registration: Registration | None) -> None:
        found = self._find_crowns(frame)
        # Rounded as the buffer rounds them, so that a resumed run tracks exactly as an unbroken one.
        crowns = Crowns(found.outlines_px.astype(np.float32), found.scores.astype(np.float32), found.canopy)
        sighting = Sighting(frame.name, frame.placement, frame.error_m, crowns)
        chosen = self._track(sighting)
        crops, embeddings = self._engine.embed_boxes(frame.image, sighting.crowns.boxes_px[chosen] * frame.image_scale)
        self._buffer.add_frame(sighting, Views(chosen, crops, embeddings), registration)

    def _track(self, sighting: Sighting) -> np.ndarray:
        return self._best_views.choose(self._tracker.observe(sighting), sighting.quality)
