"""Measuring maps: against a simulated flight's truth, and against features that the product did not use."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from tests.rasters import read_layer
from treescout.archive.trees import derive_map
from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.camera import image_corners
from treescout.edge.config import Config
from treescout.edge.engines.selection import open_engine
from treescout.edge.finder import CrownFinder
from treescout.edge.images import read_image, resize
from treescout.edge.loop import Loop
from treescout.edge.outlines import RAYS, Crowns
from treescout.edge.progress import silent
from treescout.edge.sources.discovery import open_source
from treescout.simulation.flight import plan_shots
from treescout.simulation.render import silhouettes


def as_crowns(polygons):
    rims = shapely.line_interpolate_point(
        shapely.get_exterior_ring(polygons)[:, None], np.arange(RAYS) / RAYS, normalized=True
    )
    return Crowns(shapely.get_coordinates(rims).reshape(-1, RAYS, 2), np.ones(len(polygons)))


def true_finder(survey, park):
    """Stands in for the finder: every tree's true outline, as far as it is in the frame."""
    views = {shot.name: shot.truth for shot in plan_shots(survey)}

    def find(frame):
        hulls = silhouettes(park, views[frame.name])
        seen = shapely.clip_by_rect(hulls, 0, 0, *survey.image_px)
        seen = seen[shapely.area(seen) > 0.2 * shapely.area(hulls)]
        crowns = as_crowns(np.array([max(shapely.get_parts(each), key=shapely.area) for each in seen], object))
        canopy = np.zeros(np.array(survey.image_px[::-1]) // 4, np.uint8)
        for hull in hulls:
            cv2.fillPoly(canopy, [np.int32(shapely.get_coordinates(hull) / 4)], 1)
        return replace(crowns, canopy=canopy > 0)

    return find


def fly(images, out, find_crowns=None, config=None):
    """The loop and then the landing, with the bundle's finder or another."""
    bundle = Bundle.open()
    source, card = open_source(images, config or Config(), bundle.manifest), bundle.manifest.finder
    with (
        open_engine(bundle) as engine,
        closing(Buffer.create(out / "buffer.sqlite", {"ended": "yes"}, bundle.head())) as buffer,
    ):
        Loop(find_crowns or CrownFinder(engine.crown_maps, card.gsd_m, card.threshold), engine, buffer).run(
            source, silent
        )
        return derive_map(buffer, source.grid, bundle.head())


@dataclass
class Errors:
    """A map against the truth. The arrays have a value for each true tree that was found."""

    true: int
    found: int
    duplicates: int
    position_m: np.ndarray
    stated_m: np.ndarray
    area: np.ndarray
    height_m: np.ndarray

    def __add__(self, other):
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Errors(*(a + b if np.isscalar(a) else np.append(a, b) for a, b in pairs))

    def __str__(self):
        return (
            f"{self.found} records of {self.true} trees, {len(self.area)} found, {self.duplicates} twice; medians: "
            f"position {np.median(self.position_m):.2f} m, stated {np.median(self.stated_m):.2f} m "
            f"({np.mean(self.position_m < self.stated_m):.1%} within), "
            f"area {np.median(np.abs(self.area)):.1%} (bias {np.median(self.area):+.1%}), "
            f"height {np.nanmedian(np.abs(self.height_m)):.2f} m (bias {np.nanmedian(self.height_m):+.2f} m, "
            f"{np.mean(np.abs(self.height_m) < 1.5):.0%} within 1.5 m, {np.isnan(self.height_m).mean():.0%} null)"
        )


def compare(trees, survey, park):
    """Each record belongs to the nearest true tree, if it lies within that crown's radius and 2 m more."""
    origin_m = survey.grid.to_map(np.array([survey.lon, survey.lat]))
    areas_m2, heights_m = np.array([(tree.outline_m.area, tree.height_m) for tree in park.trees]).T
    distances_m, nearest = cKDTree([tree.xy_m for tree in park.trees]).query(
        survey.grid.to_map(trees.lonlat) - origin_m
    )
    claims = np.flatnonzero(distances_m < np.sqrt(areas_m2[nearest] / np.pi) + 2)
    claims = claims[np.argsort(distances_m[claims])]
    truth, first = np.unique(nearest[claims], return_index=True)
    record = claims[first]
    return Errors(
        len(park.trees),
        len(trees),
        len(claims) - len(record),
        distances_m[record],
        trees.position_error_m[record],
        trees.geometry.area_m2[record] / areas_m2[truth] - 1,
        trees.height_m[record] - heights_m[truth],
    )


def shared_trees(out, other, within_m=2.0):
    """The share of the longer list of trees that both maps have, one to one."""
    first, second = (shapely.get_coordinates(shapely.centroid(read_layer(each)["geometry"])) for each in (out, other))
    apart_m = cdist(first, second)
    return (apart_m[linear_sum_assignment(apart_m > within_m)] <= within_m).sum() / max(apart_m.shape)


def ground_gaps_m(images, out):
    """For each pair of frames that SIFT can match, the median gap between their placements of the matches.

    Only the GeoPackage's footprints place the pixels. Matches are those on the pair's main plane, found from
    the pictures alone.
    """
    frames, sift, seen = read_layer(out, "frames"), cv2.SIFT.create(3000), []
    corners_m = shapely.get_coordinates(frames["geometry"]).reshape(-1, 5, 2)[:, :4]
    for name, corners in zip(frames["frame"], corners_m - corners_m[0, 0], strict=True):
        image = read_image(images / name)
        size = (1000, round(1000 * image.shape[0] / image.shape[1]))
        points, descriptors = sift.detectAndCompute(resize(image, *size), None)
        to_map = cv2.getPerspectiveTransform(np.float32(image_corners(*size)), np.float32(corners))
        pixels = cv2.KeyPoint.convert(points) + 0.5
        seen.append((pixels, cv2.perspectiveTransform(pixels[None], to_map)[0], descriptors))

    gaps_m = []
    for first, second in combinations(seen, 2):
        candidates = cv2.BFMatcher().knnMatch(first[2], second[2], 2)
        pairs = [(best.queryIdx, best.trainIdx) for best, next_ in candidates if best.distance < 0.7 * next_.distance]
        if len(pairs) >= 25:
            a, b = np.array(pairs).T
            on_plane = cv2.findHomography(first[0][a], second[0][b], cv2.RANSAC, 3)[1].ravel() > 0
            if on_plane.sum() >= 20:
                gaps_m.append(np.median(np.hypot(*(first[1][a] - second[1][b])[on_plane].T)))
    return np.array(gaps_m)
