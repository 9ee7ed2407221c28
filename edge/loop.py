"""The streaming loop: source -> find crowns -> track -> classify best views -> buffer."""

from contextlib import closing

import numpy as np

from treescout.edge.buffer import Buffer
from treescout.edge.engines.base import Engine
from treescout.edge.finder import CrownFinder
from treescout.edge.frame import Frame, Sighting, Skipped, Views
from treescout.edge.outlines import Crowns
from treescout.edge.progress import Progress
from treescout.edge.sources.base import Source
from treescout.edge.tiling import within
from treescout.edge.tracking import Tracker
from treescout.edge.views import BestViews


class Loop:
    """Maps frames into a buffer, carrying on from whatever the buffer already holds."""

    def __init__(self, finder: CrownFinder, engine: Engine, buffer: Buffer) -> None:
        self._finder, self._engine, self._buffer = finder, engine, buffer
        self._tracker, self._best_views = Tracker(), BestViews()
        for sighting in buffer.sightings():
            self._track(sighting)

    @property
    def trees(self) -> int:
        return len(self._tracker.tracks)

    def run(self, source: Source, progress: Progress) -> None:
        done = {*self._buffer.frame_names(), *(skipped.frame for skipped in self._buffer.skipped())}
        with closing(source.frames(done)) as frames:
            for count, frame in enumerate(frames, len(done) + 1):
                if isinstance(frame, Skipped):
                    self._buffer.add_skipped(frame)
                else:
                    self.step(frame)
                progress("Mapping", count, len(source.names))

    def step(self, frame: Frame) -> None:
        sighting = Sighting(frame.name, frame.placement, frame.error_m, self._find_crowns(frame))
        chosen = self._track(sighting)
        crops, embeddings = self._engine.embed_boxes(frame.image, sighting.crowns.boxes_px[chosen] * frame.image_scale)
        self._buffer.add_frame(sighting, Views(chosen, crops, embeddings))

    def _find_crowns(self, frame: Frame) -> Crowns:
        crowns = self._finder.find(frame.image, frame.canopy_gsd_m).scaled(1 / frame.image_scale)
        if frame.core_px is not None:
            crowns = crowns[within(crowns.centres_px, frame.core_px)]
        # Rounded as the buffer rounds them, so that a resumed run tracks exactly as an unbroken one.
        return Crowns(crowns.outlines_px.astype(np.float32), crowns.scores.astype(np.float32))

    def _track(self, sighting: Sighting) -> np.ndarray:
        return self._best_views.choose(self._tracker.observe(sighting), sighting.quality)
