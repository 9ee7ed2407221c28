"""Photographing the park, with true parallax."""

import cv2
import numpy as np
import shapely

from treescout.edge.camera import Perspective
from treescout.simulation.park import Park

STEP_M = 0.6


def render(park: Park, view: Perspective, coarse: int = 2) -> np.ndarray:
    """The picture from `view` of a park on its ground plane. The ground is mirrored at its edges.

    One ray is traced for each square of `coarse` pixels.
    """
    width, height = view.size_px
    columns, rows = np.meshgrid(*((np.arange(side // coarse) + 0.5) * side / (side // coarse) for side in view.size_px))
    above_m, landing_m = view.height_m, view.to_map(np.dstack([columns, rows]))

    # Height above a plane is linear along a ray, so at height h a ray is at `landing + h * climb`.
    landing = (park.to_pixels(landing_m) - 0.5).astype(np.float32)
    climb = ((park.to_pixels(view.position_m[:2]) - 0.5 - landing) / above_m).astype(np.float32)
    hit_m = np.zeros(landing.shape[:2], np.float32)
    for height_m in np.arange(STEP_M, min(park.top_m.max(), above_m), STEP_M).tolist():
        where = cv2.scaleAdd(climb, height_m, landing)
        top_m = cv2.remap(park.top_m, where, None, cv2.INTER_NEAREST)
        inside = np.nonzero(top_m >= height_m)
        x, y = np.rint(where[inside]).astype(int).T
        solid = park.base_m[y, x] <= height_m + STEP_M
        hit_m[inside[0][solid], inside[1][solid]] = height_m

    on_ground, on_raised = (
        cv2.resize(where, (width, height)) for where in (landing, landing + climb * hit_m[..., None])
    )
    image = cv2.remap(park.ground, on_ground, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    raised = cv2.remap(park.raised, on_raised, None, cv2.INTER_LINEAR)
    covered = cv2.resize((hit_m > 0).view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(raised, covered & (raised.max(axis=2) > 0), image)


def silhouettes(park: Park, view: Perspective) -> np.ndarray:
    """Each tree's true outline in the picture, in pixels: its rim, and the rise from there to its top."""

    def seen(xy_m: np.ndarray, height_m: float) -> np.ndarray:
        ground_m = view.ground_m + (xy_m - view.position_m[:2]) @ view.ground_slope
        return view.to_pixels(np.column_stack([xy_m, ground_m + height_m]))

    outlines = []
    for tree in park.trees:
        rim_px = seen(shapely.get_coordinates(tree.outline_m), tree.outline_height_m)
        body_px = 0.8 * rim_px + 0.2 * rim_px.mean(axis=0)  # within the rim's ragged edge
        rise = shapely.MultiPoint([*body_px, *seen(np.array([tree.xy_m]), tree.height_m)]).convex_hull
        parts = shapely.get_parts(shapely.union(shapely.Polygon(rim_px).buffer(0), rise))
        outlines.append(shapely.Polygon(max(parts, key=shapely.area).exterior))
    return np.array(outlines, object)
