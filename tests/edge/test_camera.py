import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Geod

from treescout.edge.camera import Camera, Perspective, camera_rotation, footprint
from treescout.edge.geodesy import MapGrid

PINHOLE = Camera.pinhole(4000, 3000, 2000)
BARREL = Camera(5472, 3648, 3654, (2732, 1847), (-0.267, 0.112, 0.0009, 0.0001, -0.033))


def looking_down(yaw_deg, camera=PINHOLE):
    return Perspective(camera, np.array([0.0, 0, 50]), camera_rotation(yaw_deg, -90, 0))


def test_the_top_of_the_image_points_along_the_yaw():
    assert footprint(looking_down(0)) == pytest.approx(np.array([[-50, 37.5], [50, 37.5], [50, -37.5], [-50, -37.5]]))
    assert looking_down(90).to_map(np.array([2000.0, 0])) == pytest.approx([37.5, 0])


def test_roll_180_at_nadir_is_yaw_turned_by_180():
    assert camera_rotation(30, -90, 180) == pytest.approx(camera_rotation(210, -90, 0))


def test_gimbal_and_airframe_conventions_agree():
    assert camera_rotation(40, -80, 0) == pytest.approx(camera_rotation(40, 10, 0, nadir_pitch_deg=0))


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0, 360), st.floats(0, 30))
def test_pixels_survive_a_round_trip_through_the_map(across, down, yaw_deg, z_m):
    view, pixel = looking_down(yaw_deg, BARREL), np.array([5472 * across, 3648 * down])
    assert view.to_pixels(np.append(view.to_map(pixel, z_m), z_m)) == pytest.approx(pixel, abs=1)


@pytest.mark.parametrize(("lon", "lat"), [(11.9, 60), (6.1, 60), (150.2, -35)])
def test_true_north_is_allowed_for(lon, lat):
    grid = MapGrid.around(lon, lat)
    east, north = np.diff(grid.to_map(np.array([(lon, lat), Geod(ellps="WGS84").fwd(lon, lat, 0, 100)[:2]])), axis=0)[0]
    assert grid.north_deg(lon, lat) == pytest.approx(np.degrees(np.arctan2(east, north)), abs=0.01)


@pytest.mark.parametrize(("own", "used"), [(25832, 25832), (3857, 32632), (4326, 32632), (2263, 32632)])
def test_a_crs_is_kept_only_if_its_metres_are_true(own, used):
    assert MapGrid.around(7.1, 50.7, CRS(own)).crs.to_epsg() == used
