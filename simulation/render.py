"""Photographing the park, with true parallax."""

import cv2
import numpy as np
import shapely

from treescout.edge.camera import Perspective
from treescout.simulation.park import Park

STEP_M = 0.6
COARSE = 2  # rays are traced at this fraction of the image's resolution


def render(park: Park, view: Perspective, slope: tuple[float, float] = (0, 0)) -> np.ndarray:
    """The picture from `view` of a park on the plane z = slope . xy. The ground is mirrored at its edges."""
    width, height = view.size_px
    columns, rows = np.meshgrid(*((np.arange(side // COARSE) + 0.5) * side / (side // COARSE) for side in view.size_px))
    slopes = view.slopes(np.dstack([columns, rows]))
    above_m = view.position_m[2] - view.position_m[:2] @ slope
    landing_m = view.position_m[:2] + slopes * (above_m / (1 + slopes @ slope))[..., None]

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


def silhouettes(park: Park, view: Perspective, slope: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Each tree's true outline in the picture, as polygons in pixels: the hull of its rim and its top."""
    hulls = []
    for tree in park.trees:
        rim_m = shapely.get_coordinates(tree.outline_m)
        xy_m = np.vstack([rim_m, tree.xy_m])
        z_m = xy_m @ slope + np.append(np.full(len(rim_m), tree.outline_height_m), tree.height_m)
        hulls.append(shapely.convex_hull(shapely.multipoints(view.to_pixels(np.column_stack([xy_m, z_m])))))
    return np.array(hulls, object)
