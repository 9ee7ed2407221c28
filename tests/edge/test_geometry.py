import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treescout.edge.geometry import equivalent_diameter_m, measure_crowns


def ellipse(major, minor, angle=0.0, centre=(0, 0), vertices=720):
    turn = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    points = (major / 2 * np.cos(turn) + 1j * minor / 2 * np.sin(turn)) * np.exp(1j * angle)
    return np.c_[points.real, points.imag] + centre


@pytest.mark.parametrize(
    ("area_m2", "diameter_m"), [(21.507, 5.233), (180.082, 15.142), (153.1, 13.962), (63.312, 8.978), (33.623, 6.543)]
)
def test_table_7(area_m2, diameter_m):
    assert equivalent_diameter_m(area_m2) == pytest.approx(diameter_m, abs=5e-4)


def test_a_rectangle_either_way_round():
    rectangle = np.array([[0.0, 0], [8, 0], [8, 3], [0, 3]])
    crowns = measure_crowns(np.array([rectangle, rectangle[::-1]]))
    for name, expected in {"area_m2": 24, "major_m": 8, "minor_m": 3, "perimeter_m": 22}.items():
        assert getattr(crowns, name) == pytest.approx([expected] * 2)
    assert crowns.centre_m == pytest.approx(np.array([[4, 1.5]] * 2))


@given(st.floats(0, np.pi), st.floats(1, 10), st.floats(1.1, 3))
def test_an_ellipse_at_any_angle_far_from_the_origin(angle, minor, ratio):
    crown = measure_crowns(ellipse(minor * ratio, minor, angle, (712_345, 9_876_543))[None])
    assert crown.area_m2 == pytest.approx(np.pi * minor**2 * ratio / 4, rel=1e-4)
    assert (crown.major_m[0], crown.minor_m[0]) == pytest.approx((minor * ratio, minor), rel=1e-3)


def test_agrees_with_the_papers_pixel_counts():
    gsd_m, outline = 0.01, np.array([[1.0, 1], [9, 2], [7, 6], [4, 4], [2, 7]])
    mask = cv2.fillPoly(np.zeros((1000, 1000), np.uint8), [np.int32(outline / gsd_m)], 1)
    pixels = np.argwhere(mask) * gsd_m
    extents = np.ptp(pixels @ np.linalg.eigh(np.cov(pixels.T))[1], axis=0)
    (contour,), _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)

    crown = measure_crowns(outline[None])
    assert crown.area_m2[0] == pytest.approx(len(pixels) * gsd_m**2, rel=0.01)
    assert [crown.minor_m[0], crown.major_m[0]] == pytest.approx(sorted(extents), rel=0.01)
    assert crown.perimeter_edge_m[0] == pytest.approx(len(contour) * gsd_m, rel=0.01)


def test_the_papers_perimeter_reads_a_tenth_short_on_a_circle():
    circle = measure_crowns(ellipse(10, 10)[None])
    assert circle.perimeter_m == pytest.approx(10 * np.pi, rel=1e-4)
    assert circle.perimeter_edge_m / circle.perimeter_m == pytest.approx(0.9, abs=0.001)
