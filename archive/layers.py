"""A flight's map, moved onto the archive's, as the rows of its layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from treescout.archive.alignment import Alignment
from treescout.archive.canopy import Canopy
from treescout.archive.states import FOUND
from treescout.archive.stores.base import Row, as_rows
from treescout.archive.stores.schema import COVARIANCE, SIZES
from treescout.archive.trees import FlightMap
from treescout.edge.camera import footprint
from treescout.edge.geodesy import MapGrid

OF_A_FLIGHT = ("history", "frames", "observations", "canopy", "survey")


@dataclass(frozen=True)
class Layers:
    """Sizes stay as they were measured on the flight's own map."""

    flight: FlightMap
    grid: MapGrid
    alignment: Alignment = Alignment()  # noqa: RUF009

    def aligned(self, alignment: Alignment) -> "Layers":
        return replace(self, alignment=alignment)

    def outlines_m(self) -> np.ndarray:
        return self._placed(shapely.polygons(self.flight.trees.outlines_m))

    def footprints_m(self) -> np.ndarray:
        return self._placed(shapely.polygons([footprint(each.placement) for each in self.flight.sightings]))

    def canopy(self) -> Canopy | None:
        own = self.flight.canopy
        return own and Canopy(self._placed(own.patches_m), self._placed(np.array([own.survey_m]))[0])

    def rows(self, flight_id: int, tree_ids: np.ndarray, names: Sequence[str], error_m: float) -> dict[str, list[Row]]:
        """`names` are the buffer's frames. A flight that is laid on the archive takes on its error, `error_m`."""
        trees, sightings = self.flight.trees, self.flight.sightings
        lonlat = self.grid.to_lonlat(shapely.get_coordinates(self._placed(shapely.points(trees.geometry.centre_m))))
        tables = {
            "history": {
                "tree_id": tree_ids,
                "finding": FOUND,
                "measured": trees.measured,
                **{name: trees.covariance_m2[:, i, j].round(3) for name, (i, j) in COVARIANCE.items()},
                **trees.names.columns(),
                "views": trees.views,
                **{name: getattr(trees.geometry, name).round(3) for name in SIZES},
                "height_m": trees.height_m.round(2),
                "position_error_m": trees.position_error_m.clip(min=error_m).round(2),
                "lat": lonlat[:, 1].round(8),
                "lon": lonlat[:, 0].round(8),
                "geom": self.outlines_m(),
            },
            "frames": {"frame": np.array([each.name for each in sightings], object), "geom": self.footprints_m()},
            "observations": self._observations(tree_ids, names),
        }
        if canopy := self.canopy():
            totals = {"area_m2": canopy.surveyed_m2, "canopy_m2": canopy.area_m2, "canopy_cover": canopy.cover}
            survey_m = np.array([shapely.multipolygons(shapely.get_parts(canopy.survey_m))])
            tables["canopy"] = {"area_m2": shapely.area(canopy.patches_m).round(1), "geom": canopy.patches_m}
            tables["survey"] = {**{name: round(value, 3) for name, value in totals.items()}, "geom": survey_m}
        return {table: as_rows(columns | {"flight_id": flight_id}) for table, columns in tables.items()}

    def _observations(self, tree_ids: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        sightings, tree = self.flight.sightings, self.flight.tree_of_crown
        counts, frame_ids = [len(each.crowns) for each in sightings], {name: n for n, name in enumerate(names, 1)}
        px, py = np.concatenate([each.placement.to_file(each.crowns.centres_px) for each in sightings]).astype(float).T
        columns = {
            "frame": np.repeat(np.array([each.name for each in sightings], object), counts),
            "px": px.round(1),
            "py": py.round(1),
            "frame_id": np.repeat([frame_ids[each.name] for each in sightings], counts),
            "crown": np.concatenate([np.arange(count) for count in counts]),
            "quality": np.concatenate([each.quality for each in sightings]).astype(float).round(3),
        }
        return {name: column[tree >= 0] for name, column in columns.items()} | {"tree_id": tree_ids[tree[tree >= 0]]}

    def _placed(self, shapes_m: np.ndarray) -> np.ndarray:
        own = self.flight.grid
        if own != self.grid:
            shapes_m = shapely.transform(shapes_m, lambda xy_m: self.grid.to_map(own.to_lonlat(xy_m)))
        return self.alignment.apply(shapes_m)
