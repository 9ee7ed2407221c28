import cv2
import numpy as np
import pytest
import shapely

from tests.conftest import SMALL_SURVEY
from treescout.edge.lenses import read_camera
from treescout.edge.metadata import read_metadata
from treescout.edge.tags import read_pose
from treescout.simulation.flight import Survey, plan_shots
from treescout.simulation.park import make_park
from treescout.simulation.render import render, silhouettes
from treescout.workflows import InputError, simulate


def test_a_seed_is_a_park():
    first, again, other = (make_park((40, 40), seed, 0.1).orthophoto() for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("slope", [(0, 0), (0.1, -0.05)])
def test_crowns_appear_where_their_height_puts_them(slope):
    survey = Survey(seed=2, size_m=(50, 50), slope=slope, image_px=(800, 600))
    park, view = survey.park(), plan_shots(survey)[0].truth
    park.ground[:], park.raised[:] = 0, 255
    pictured = render(park, view)[..., 0] > 127
    expected = np.zeros(pictured.shape, np.uint8)
    for hull in silhouettes(park, view):
        cv2.fillPoly(expected, [np.int32(shapely.get_coordinates(hull))], 1)
    assert (pictured & expected).sum() / (pictured | expected).sum() > 0.8


def test_the_tags_read_back(flight):
    shot, grid = plan_shots(SMALL_SURVEY)[1], SMALL_SURVEY.grid
    with (flight / "images" / shot.name).open("rb") as file:
        metadata = read_metadata(file)
    pose = read_pose(metadata)
    origin, position = grid.to_map(np.array([(SMALL_SURVEY.lon, SMALL_SURVEY.lat), (pose.lon, pose.lat)]))
    assert [*(position - origin), pose.height_m] == pytest.approx(shot.tagged_m, abs=0.01)
    assert read_camera(metadata).focal_px == pytest.approx(SMALL_SURVEY.camera.focal_px)


def test_an_existing_flight_is_not_overwritten(flight):
    with pytest.raises(InputError, match="already exists"):
        simulate(flight)
