"""Made-up flights that need no pictures, and ways to look into an archive."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
import shapely
from pyproj import CRS

from tests.rasters import NORTH_M, WEST_M
from treescout.archive.stores.opening import open_archive
from treescout.archive.stores.schema import TABLES
from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.camera import Orthographic
from treescout.edge.frame import Sighting, Views
from treescout.edge.outlines import DIRECTIONS, Crowns

WINDOW_M, GSD_M, CELL_M = 50, 0.1, 0.5


@dataclass(frozen=True)
class Wood:
    """Round crowns, with x and y from the south-west corner of the wood."""

    xy_m: np.ndarray
    radius_m: np.ndarray
    size_m: int

    @classmethod
    def grown(cls, size_m=100, seed=0, spacing_m=12.5):
        rng, steps_m = np.random.default_rng(seed), np.arange(spacing_m / 2, size_m, spacing_m)
        xy_m = np.array(list(product(steps_m, steps_m)))
        return cls(xy_m + rng.uniform(-2, 2, xy_m.shape), rng.uniform(1.5, 4, len(xy_m)), size_m)

    def __len__(self):
        return len(self.xy_m)

    def without(self, which):
        return replace(self, xy_m=np.delete(self.xy_m, which, 0), radius_m=np.delete(self.radius_m, which))

    def on_map(self, which):
        return self.xy_m[which] + (WEST_M, NORTH_M)


def survey(
    folder,
    wood,
    shift_m=(0, 0),
    missed=(),
    windows=None,
    ended=True,
    crs=32632,
    origin_m=(WEST_M, NORTH_M),
    leafless=(),
):
    """Write the buffer of a flight over a wood. `missed` trees are canopy but no crowns, and `leafless` the reverse."""
    bundle, found, rng = Bundle.open(), wood.without(list(missed)), np.random.default_rng(0)
    facts = {"crs": CRS(crs).to_wkt(), "model": "made up", "backbone": "none", "ended": "yes" if ended else "no"}
    side_px, card = round(WINDOW_M / GSD_M), bundle.manifest.treespecvit
    corners_m = np.array(list(product(range(0, wood.size_m, WINDOW_M), range(WINDOW_M, wood.size_m + 1, WINDOW_M))))
    with closing(Buffer.create(folder / "buffer.sqlite", facts, bundle.head())) as buffer:
        for number, corner_m in enumerate(corners_m[:windows]):
            canopy = np.zeros([round(WINDOW_M / CELL_M)] * 2, np.uint8)
            cells = (wood.xy_m - corner_m) * (1, -1) / CELL_M
            for index in set(np.flatnonzero(np.abs(cells - len(canopy) / 2).max(axis=1) < len(canopy))) - set(leafless):
                cv2.circle(canopy, cells[index].astype(int).tolist(), round(wood.radius_m[index] / CELL_M), 1, -1)
            centres_px = (found.xy_m - corner_m) * (1, -1) / GSD_M
            own = ((centres_px >= 0) & (centres_px < side_px)).all(axis=1)
            outlines_px = centres_px[own, None] + DIRECTIONS * found.radius_m[own, None, None] / GSD_M
            crowns = Crowns(outlines_px, np.ones(own.sum()), canopy > 0)
            window = Orthographic(
                (side_px, side_px), tuple(map(float, corner_m + origin_m + shift_m)), GSD_M, np.eye(2, 3)
            )
            crops = cv2.resize(rng.integers(0, 256, (16, 16, 3), np.uint8), (card.input_px,) * 2)[None].repeat(
                len(crowns), 0
            )
            views = Views(np.arange(len(crowns)), crops, rng.normal(size=(len(crowns), card.embedding_size)))
            buffer.add_frame(Sighting(f"window{number}", window, 0.0, crowns), views, None)
    return folder / "buffer.sqlite"


def cut_short(buffer, folder, frames):
    """The same flight, as it stood after so many frames."""
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(shutil.copy(buffer, folder))) as db, db:
        db.execute("DELETE FROM frames WHERE id > ?", (frames,))
        db.execute("DELETE FROM links WHERE later NOT IN (SELECT name FROM frames)")
        for table in ("views", "photographs", "thumbnails", "seals"):
            db.execute(f"DELETE FROM {table} WHERE frame_id > ?", (frames,))
        db.executemany("UPDATE flight SET value = ? WHERE key = ?", [(frames, "frames"), ("no", "ended")])
    return folder / "buffer.sqlite"


def trees(archive):
    """By ID."""
    with open_archive(archive) as store:
        return {row["tree_id"]: row for row in store.select("trees")}


def tree_at(archive, xy_m):
    (row,) = [row for row in trees(archive).values() if row["geom"].centroid.distance(shapely.Point(xy_m)) < 1.5]
    return row


def contents(archive):
    """Every row of every table, but for the numbers that a database gives rows by itself."""

    def plain(value):
        """SQLite has no booleans, and no negative zero."""
        return (
            value.wkb
            if isinstance(value, shapely.Geometry)
            else value + 0
            if isinstance(value, bool | float)
            else value
        )

    with open_archive(archive) as store:
        return {
            table: sorted(repr([plain(value) for value in list(row.values())[1:]]) for row in store.select(table))
            for table in TABLES.keys() - {"treescout"}
        }
