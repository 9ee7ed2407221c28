"""A quick mosaic of thumbnails. Each place comes from the newest flight's frame that looks most straight down on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.spatial.distance import cdist

from treescout.archive.report.frames import StoredFrame, footprints_m
from treescout.archive.stores.base import Row, Store, shapes_of
from treescout.edge.camera import image_corners
from treescout.edge.images import REDUCTIONS, decode_image, encode_jpeg
from treescout.edge.registration.features import FEATURE_PIXELS
from treescout.edge.threads import mapped_ahead

PIXELS_A_PHOTOGRAPH, PIXELS_A_WINDOW = 60_000, 600_000  # what each has to give, beyond its overlap with others
MIN_PIXELS, MAX_PIXELS = 1_200_000, 16_000_000  # of all the mosaics together
MAX_SIDE_PX = 8000
FINEST_M = 0.08
KNOT_PX = 8  # a frame is projected at knots this far apart, and linearly between them
SEAM_KNOTS = 1  # frames are blended this far to either side
GROUND_BGR = (230, 236, 233)  # the map's own background
QUALITY = 78
WHOLE_VIEW = 0.25  # a crown that a frame's edge cuts has no higher quality than this
GROUND_WEIGHT = 0.03  # against 1 for a tree, at its centre
OLDER_M = 1e5  # a flight's age outweighs any distance within a frame


@dataclass(frozen=True)
class Mosaic:
    bounds_m: np.ndarray
    jpeg: bytes


class Ties:
    """Where each frame shows the crowns that it shows whole. A tall one leans away from the middle of the frame."""

    def __init__(self, store: Store, trees: Sequence[Row]) -> None:
        drawn = [row for row in trees if row["geom"] and row["views"]]
        centres_m = shapely.get_coordinates(shapely.centroid(shapes_of(drawn))).tolist()
        self._crowns = {
            row["tree_id"]: (*xy_m, (row["diameter_m"] or 0) / 2) for row, xy_m in zip(drawn, centres_m, strict=True)
        }
        self._store, self._flights = store, dict[int, dict[int, list[tuple[float, ...]]]]()

    def of(self, frame: StoredFrame) -> np.ndarray:
        """For each crown: x, y and radius on the map, and x and y in the frame."""
        if frame.flight_id not in self._flights:
            found = self._flights[frame.flight_id] = defaultdict(list)
            query = "SELECT frame_id, tree_id, px, py FROM observations WHERE flight_id = ? AND quality > ?"
            for frame_id, tree_id, px, py in self._store.query(query, [frame.flight_id, WHOLE_VIEW]):
                if tree_id in self._crowns:
                    found[frame_id].append((*self._crowns[tree_id], px, py))
        return np.array(self._flights[frame.flight_id][frame.frame_id])


def make_mosaics(
    store: Store, frames: list[StoredFrame], survey_m: shapely.Geometry, trees: Sequence[Row] = ()
) -> list[Mosaic]:
    """One for each site, since an archive's may lie far apart. It is bent to bring `trees` under their outlines."""
    pictured = set(store.query("SELECT flight_id, frame_id FROM fact_thumbnails"))
    if not (frames := [frame for frame in frames if (frame.flight_id, frame.frame_id) in pictured]):
        return []
    index, sites_m = shapely.STRtree(footprints_m(frames)), shapely.envelope(shapely.get_parts(survey_m))
    while len(joined_m := shapely.envelope(shapely.get_parts(shapely.union_all(sites_m)))) < len(sites_m):
        sites_m = joined_m
    offered = sum(PIXELS_A_PHOTOGRAPH if frame.size_px else PIXELS_A_WINDOW for frame in frames)
    pixels = np.clip(offered, MIN_PIXELS, MAX_PIXELS)
    gsd_m = max(np.sqrt(shapely.area(sites_m).sum() / pixels), FINEST_M)
    mosaics, ties = [], Ties(store, trees)
    for site_m in sites_m:
        if near := [frames[each] for each in np.sort(index.query(site_m))]:
            mosaics.append(_Canvas(site_m, gsd_m).paint(store, near, survey_m & site_m, ties))
    return mosaics


class _Canvas:
    def __init__(self, site_m: shapely.Polygon, gsd_m: float) -> None:
        west, south, east, north = site_m.bounds
        self._gsd_m = max(gsd_m, max(east - west, north - south) / MAX_SIDE_PX)
        self._corner_m, self._step_m = np.array([west, north]), KNOT_PX * self._gsd_m * np.array([1, -1])
        self._knots = np.ceil(self._to_knots(np.array([east, south]))).astype(int)  # across and down

    def paint(self, store: Store, frames: list[StoredFrame], survey_m: shapely.Geometry, ties: Ties) -> Mosaic:
        shape = KNOT_PX * self._knots[::-1]
        image = np.full((1, shape[1], 3), GROUND_BGR, np.uint8).repeat(shape[0], axis=0)
        painted = np.zeros(shape, np.float32)
        shares = list(self._shares(frames))
        stored = ((frame, frame.thumbnail(store), ties.of(frame), self._knots_m(*knots)) for frame, knots, _ in shares)
        for (_, knots, share), piece in zip(
            shares, mapped_ahead(lambda each: self._project(*each), stored), strict=True
        ):
            window = tuple(slice(KNOT_PX * each.start, KNOT_PX * each.stop) for each in knots)
            weight = cv2.resize(share, None, fx=KNOT_PX, fy=KNOT_PX)
            image[window] = cv2.blendLinear(piece, image[window], weight, painted[window] + 1e-2)
            painted[window] += weight

        rings = map(self._to_knots, map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(survey_m))))
        around = image_corners(*(self._knots + 2)) - 1
        cv2.fillPoly(image, [np.int32(KNOT_PX * each) for each in (around, *rings)], GROUND_BGR)  # all but the survey
        (west, north), (east, south) = self._corner_m, self._corner_m + self._knots * self._step_m
        return Mosaic(np.array([west, south, east, north]), encode_jpeg(image, QUALITY))

    def _to_knots(self, xy_m: np.ndarray) -> np.ndarray:
        return (xy_m - self._corner_m) / self._step_m

    def _knots_m(self, rows: slice, columns: slice) -> np.ndarray:
        return self._corner_m + (np.mgrid[rows, columns][::-1].transpose(1, 2, 0) + 0.5) * self._step_m

    def _shares(self, frames: list[StoredFrame]) -> Iterator[tuple[StoredFrame, tuple[slice, ...], np.ndarray]]:
        """Each frame that is used, a window of knots, and its weight at each of them."""
        costs, owners, windows = np.full(self._knots[::-1], np.inf), np.full(self._knots[::-1], -1), []
        for number, frame in enumerate(frames):
            corners = self._to_knots(shapely.get_coordinates(frame.footprint_m))
            ends = np.clip([corners.min(axis=0) - 2, corners.max(axis=0) + 3], 0, self._knots).astype(int)
            windows.append(window := tuple(map(slice, *ends[:, ::-1])))
            knots_m = self._knots_m(*window)
            own = np.linalg.norm(knots_m - frame.footprint_m.centroid.coords[0], axis=2) + OLDER_M * frame.age
            better = (own < costs[window]) & shapely.contains_xy(frame.footprint_m, knots_m[..., 0], knots_m[..., 1])
            costs[window][better], owners[window][better] = own[better], number
        for number, (frame, window) in enumerate(zip(frames, windows, strict=True)):
            if (owned := owners[window] == number).any():
                share = cv2.blur(owned.astype(np.float32), (2 * SEAM_KNOTS + 1,) * 2)
                left, top, width, height = cv2.boundingRect(cv2.dilate((share > 0).view(np.uint8), None))
                top_left = window[0].start + top, window[1].start + left
                tight = tuple(slice(start, start + size) for start, size in zip(top_left, (height, width), strict=True))
                yield frame, tight, share[top : top + height, left : left + width]

    def _project(self, frame: StoredFrame, jpeg: bytes, crowns: np.ndarray, knots_m: np.ndarray) -> np.ndarray:
        corners_m = shapely.get_coordinates(frame.footprint_m)[:4]
        homography = cv2.getPerspectiveTransform(np.float32(corners_m - corners_m[0]), np.float32(image_corners(1, 1)))

        def on_ground(xy_m: np.ndarray) -> np.ndarray:
            """As shares of the frame's width and height."""
            return cv2.perspectiveTransform((xy_m - corners_m[0]).reshape(1, -1, 2), homography).reshape(xy_m.shape)

        places = on_ground(knots_m)
        if frame.size_px and len(crowns):
            leans = crowns[:, 3:] / frame.size_px - on_ground(crowns[:, :2])
            falls = 1 + cdist(knots_m.reshape(-1, 2), crowns[:, :2], "sqeuclidean") / (crowns[:, 2] + 1) ** 2
            weights = 1 / (falls * falls * falls)
            places += (weights @ leans / (weights.sum(axis=1)[:, None] + GROUND_WEIGHT)).reshape(places.shape)

        shrink = self._gsd_m / np.sqrt(frame.footprint_m.area / FEATURE_PIXELS)
        thumbnail = decode_image(jpeg, max(each for each in REDUCTIONS if each <= max(1.3 * shrink, 1)))
        knots_px = (places * thumbnail.shape[1::-1] - 0.5).astype(np.float32)
        pixels = cv2.resize(knots_px, None, fx=KNOT_PX, fy=KNOT_PX)
        return cv2.remap(thumbnail, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
