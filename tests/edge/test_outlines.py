import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from treescout.edge.engines.selection import open_engine
from treescout.edge.finder import CrownFinder, pad_to_stride
from treescout.edge.matching import tally_matches
from treescout.edge.outlines import CANOPY, CELL_PX, CENTRE, MAP_CHANNELS, SIDE_UNIT_PX, SIDES, decode_crowns


def maps_with(*boxes):
    """Maps of a 256-pixel image, all canopy, with a peak for each box, the first the surest."""
    maps = np.full((MAP_CHANNELS, 32, 32), -6, np.float32)
    maps[CANOPY] = 6
    for rank, (left, top, right, bottom) in enumerate(boxes):
        column, row = int((left + right) / 2 / CELL_PX), int((top + bottom) / 2 / CELL_PX)
        x, y = (column + 0.5) * CELL_PX, (row + 0.5) * CELL_PX
        maps[CENTRE, row, column] = 3 - rank / 100
        maps[SIDES, row, column] = np.log(np.array([x - left, y - top, right - x, bottom - y]) / SIDE_UNIT_PX)
    return maps


def decode(maps):
    return decode_crowns(maps, 0.5, 256, 256)


def test_a_lone_crown_fills_its_box():
    assert decode(maps_with((40, 60, 100, 100))).boxes_px == pytest.approx(np.array([[40, 60, 100, 100]]), abs=0.01)


def test_no_peak_is_no_crown():
    assert decode(maps_with()).boxes_px.shape == (0, 4)


def test_two_answers_for_one_crown_are_one():
    assert len(decode(maps_with((40, 40, 140, 140), (60, 60, 160, 150)))) == 1


def test_a_speck_needs_a_surer_centre_than_a_crown():
    maps = maps_with((20, 20, 36, 36), (100, 100, 180, 180))
    maps[CENTRE][maps[CENTRE] > 0] = 0.1
    assert decode(maps).centres_px == pytest.approx(np.array([[140, 140]]), abs=0.1)


def test_the_canopy_spans_the_picture_and_not_its_padding():
    maps = maps_with()
    maps[CANOPY, :, 8:] = -6
    canopy = decode_crowns(maps, 0.5, 240, 228).canopy
    assert (canopy.shape, canopy.sum()) == ((57, 60), 57 * 16)


def test_an_outline_stops_where_the_canopy_does():
    maps = maps_with((40, 40, 140, 140))
    maps[CANOPY, :, 128 // CELL_PX :] = -6
    assert decode(maps).boxes_px[0] == pytest.approx([40, 40, 128, 140], abs=1.5)


@given(st.lists(st.tuples(*[st.floats(20, 200)] * 2, *[st.floats(12, 90)] * 2), min_size=2, max_size=30))
def test_outlines_are_valid_and_never_overlap(boxes):
    crowns = shapely.polygons(decode(maps_with(*((x, y, x + w, y + h) for x, y, w, h in boxes))).outlines_px)
    assert shapely.is_valid(crowns).all()
    assert shapely.union_all(crowns).area == pytest.approx(shapely.area(crowns).sum(), rel=1e-6)


def test_a_frame_wider_than_a_tile_gives_the_crowns_of_its_parts(bundle, park):
    part = pad_to_stride(park.orthophoto()[:480, :800])
    with open_engine(bundle, "onnxruntime", "fp32") as engine:
        finder = CrownFinder(engine.crown_maps, 0.1, bundle.manifest.finder.threshold)
        wide, narrow = finder.find(np.tile(part, (1, 3, 1)), 0.1), finder.find(np.tile(part, (1, 2, 1)), 0.1)
    across_the_seam = (shapely.polygons(each[each.centres_px[:, 0] < 1400].outlines_px) for each in (wide, narrow))
    tally = tally_matches(*across_the_seam, 0.9)
    assert tally.expected > 15
    assert tally.f1 == 1
