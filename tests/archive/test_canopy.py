from dataclasses import replace

import numpy as np
import pytest
import shapely

from tests.rasters import read_layer, write_geotiff
from treescout.archive.canopy import _polygons, map_canopy
from treescout.edge.camera import Camera, Perspective, camera_rotation
from treescout.edge.frame import Sighting
from treescout.edge.outlines import RAYS, Crowns
from treescout.workflows import run

CROWN_XYZ_M = np.array([[500_051.0, 5_000_012.0, 20.0]])  # across a border between tiles
RADIUS_M = 8


def sighting(east_m, yaw_deg):
    """A frame's view of one flat, round crown."""
    position_m = CROWN_XYZ_M[0] + (east_m, 0, 40)
    view = Perspective(Camera.pinhole(800, 600, 600), position_m, camera_rotation(yaw_deg, -90, 0))
    xy_m = view.to_map(4 * np.dstack(np.meshgrid(np.arange(200), np.arange(150))) + 2, CROWN_XYZ_M[0, 2])
    mask = np.linalg.norm(xy_m - CROWN_XYZ_M[0, :2], axis=2) < RADIUS_M
    return Sighting("", view, 0.0, Crowns(np.empty((0, RAYS, 2)), np.empty(0), mask))


def with_mask(seen, mask):
    return replace(seen, crowns=replace(seen.crowns, canopy=mask))


def test_canopy_lies_at_its_trees_height_and_is_counted_once():
    (patch,) = map_canopy([sighting(-10, 0), sighting(9, 70), sighting(12, 180)], CROWN_XYZ_M).patches_m
    assert patch.area == pytest.approx(np.pi * RADIUS_M**2, rel=0.03)
    assert patch.centroid.distance(shapely.Point(CROWN_XYZ_M[0, :2])) < 0.2


def test_one_wrong_frame_is_outvoted():
    wrong = with_mask(sighting(1, 0), np.zeros((150, 200), bool))
    canopy = map_canopy([sighting(-2, 0), wrong, sighting(2, 0)], CROWN_XYZ_M)
    assert canopy.area_m2 == pytest.approx(np.pi * RADIUS_M**2, rel=0.03)


def test_closed_canopy_needs_no_single_crown():
    assert map_canopy([with_mask(sighting(0, 30), np.ones((150, 200), bool))], np.empty((0, 3))).cover > 0.999


def test_frames_without_masks_give_no_canopy():
    assert map_canopy([with_mask(sighting(0, 0), None)], CROWN_XYZ_M) is None


def test_an_orthomosaics_cover_leaves_out_its_nodata_and_counts_its_seams_once(park, tmp_path):
    image, gsd_m = park.orthophoto(), park.gsd_m
    half = image.shape[1] // 2
    for name, part, west_m in (("west", image[:, :half], 500_000), ("east", image[:, half:], 500_000 + half * gsd_m)):
        collar = ((0, 300), (0, 0))
        alpha = np.pad(np.full(part.shape[:2], 255, np.uint8), collar)
        write_geotiff(tmp_path / f"in/{name}.tif", np.pad(part, (*collar, (0, 0))), gsd_m, west_m, alpha=alpha)
    run(tmp_path / "in", tmp_path / "out")
    survey, canopy = (read_layer(tmp_path / "out", layer) for layer in ("survey", "canopy"))
    assert survey["area_m2"][0] == pytest.approx(image[..., 0].size * gsd_m**2, rel=0.02)
    assert survey["canopy_m2"][0] == pytest.approx(shapely.union_all(canopy["geometry"]).area, rel=1e-3)
    true_m2 = shapely.union_all([tree.outline_m for tree in park.trees]).area
    assert survey["canopy_cover"][0] == pytest.approx(true_m2 / survey["area_m2"][0], rel=0.2)


@pytest.mark.parametrize("share", [0, 0.2, 0.5, 0.8, 1])
def test_patches_are_valid_and_hold_exactly_their_cells(share):
    mask = np.random.default_rng(0).random((30, 30)) < share
    patches, (rows, columns) = np.array(_polygons(mask, (0, 0)), object), np.nonzero(mask)
    assert shapely.is_valid(patches).all()
    assert shapely.area(patches).sum() == mask.sum()
    assert shapely.contains_xy(shapely.union_all(patches), columns + 0.5, rows + 0.5).all()
