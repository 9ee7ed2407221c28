"""An archive's frames, as far as a report needs them."""

import json
from dataclasses import dataclass

import numpy as np
import shapely

from treescout.archive.states import in_order
from treescout.archive.stores.base import Store


@dataclass(frozen=True)
class StoredFrame:
    flight_id: int
    frame_id: int
    name: str
    age: int  # of its flight: 0 for the newest
    footprint_m: shapely.Polygon
    size_px: tuple[int, int] | None  # of a photograph; None for a window of an orthomosaic

    def thumbnail(self, store: Store) -> bytes:
        """A JPEG; empty if the disk had no room for it."""
        query = "SELECT jpeg FROM fact_thumbnails WHERE flight_id = ? AND frame_id = ?"
        rows = store.query(query, [self.flight_id, self.frame_id])
        return rows[0][0] if rows else b""


def read_frames(store: Store) -> list[StoredFrame]:
    flights = sorted(store.select("flights", "merged_frames > 0"), key=in_order, reverse=True)
    ages = {flight["flight_id"]: age for age, flight in enumerate(flights)}
    footprints_m = {(row["flight_id"], row["frame"]): row["geom"] for row in store.select("frames")}
    frames = []
    for flight_id, frame_id, name, placement in store.query(
        "SELECT flight_id, frame_id, name, placement FROM fact_frames ORDER BY flight_id, frame_id"
    ):
        if footprint_m := footprints_m.get((flight_id, name)):
            camera = json.loads(placement).get("camera")
            size_px = (camera["width_px"], camera["height_px"]) if camera else None
            frames.append(StoredFrame(flight_id, frame_id, name, ages[flight_id], footprint_m, size_px))
    return frames


def footprints_m(frames: list[StoredFrame]) -> np.ndarray:
    return np.array([frame.footprint_m for frame in frames], object)
