import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.archives import Wood, survey, tree_at, trees
from tests.campuses import on_map
from tests.rasters import NORTH_M, WEST_M, read_layer
from treescout.archive.coupling.scanlines import PLOT_M, Block
from treescout.archive.stores.base import shapes_of
from treescout.archive.stores.opening import open_archive
from treescout.workflows import InputError, couple, edit_tree, sync

discs = st.lists(st.tuples(st.floats(-10, 40), st.floats(-10, 40), st.floats(0.5, 12)), max_size=6)


def total(grid, column):
    return grid[column] @ grid["surveyed_m2"]


def layer(archive, name):
    with open_archive(archive) as store:
        return shapes_of(store.select(name))


@given(discs, discs)
def test_scanlines_agree_with_an_overlay(first, second):
    block = Block(np.zeros(2), 100)
    rings = np.array(
        [shapely.Point(x, y).buffer(r, 4) - shapely.Point(x, y).buffer(r / 3, 2) for x, y, r in first], object
    )
    turned = np.array([shapely.Point(x, y).buffer(r, 3).reverse() for x, y, r in second], object)
    (one, other), (a, b) = map(block.region, (rings, turned)), map(shapely.union_all, (rings, turned))
    north, east = PLOT_M * np.indices((12, 12))
    plots = shapely.box(east, north, east + PLOT_M, north + PLOT_M)
    for region, shape in ((one | other, a | b), (one & other, a & b), (one - other, a - b)):
        assert block.areas_m2(region)[:12, :12] == pytest.approx(
            shapely.area(shapely.intersection(plots, shape)), abs=0.1
        )


def test_cover_sums_to_the_canopy_and_the_standing_crowns(mapped, tmp_path):
    coupling = couple(mapped, tmp_path)
    grid, survey_m = read_layer(tmp_path, "grid", "grid.gpkg"), read_layer(mapped, "survey")["geometry"][0]
    assert grid["surveyed_m2"].sum() == pytest.approx(survey_m.area, rel=1e-4)
    for column, name in (("canopy_cover", "canopy"), ("crown_cover", "trees")):
        assert total(grid, column) == pytest.approx(
            shapely.union_all(read_layer(mapped, name)["geometry"]).area, rel=1e-4
        )
    assert shapely.area(grid["geometry"]) == pytest.approx(25**2)
    assert np.isnan(grid["activity"]).all()
    assert (coupling.fits, coupling.planting) == (None, [])
    assert [row.cell_m for row in coupling.sensitivity] == [15, 25, 35]


def test_the_newest_flight_gives_each_places_canopy_and_only_standing_crowns_count(archive, tmp_path):
    wood = Wood.grown()
    sync(survey(tmp_path / "first", wood), archive)
    sync(survey(tmp_path / "second", wood.without([0, 9]), windows=2), archive)
    edit_tree(archive, tree_at(archive, wood.on_map(63))["tree_id"], delete=True)
    sprawling = on_map([shapely.box(60, 60, 90, 90)])[0]
    edit_tree(archive, tree_at(archive, wood.on_map(45))["tree_id"], outline=sprawling.wkt)
    with open_archive(archive) as store, store.transaction():  # as in QGIS, with no sync since
        store.insert("trees", [{"geom": on_map([shapely.box(0, 48, 3, 52)])[0]}])
        emptied = tree_at(archive, wood.on_map(30))
        store.update("trees", [{"fid": emptied["fid"], "geom": None}])

    couple(archive, tmp_path / "out")
    grid, rows = read_layer(tmp_path / "out", "grid", "grid.gpkg"), trees(archive).values()
    standing = [row["geom"] or emptied["geom"] for row in rows if row["status"] != "gone"]
    assert len(standing) == len(wood) - 2
    assert total(grid, "crown_cover") == pytest.approx(shapely.union_all(standing).area, rel=1e-3)
    with open_archive(archive) as store:
        old, new = (shapely.union_all(shapes_of(store.select("canopy", "flight_id = ?", each))) for each in (1, 2))
    assert total(grid, "canopy_cover") == pytest.approx((new | (old - layer(archive, "survey")[1])).area, rel=1e-3)
    assert grid["crown_cover"].max() <= 1


def test_unflown_ground_has_no_cell_and_thins_no_density(tmp_path):
    wood, archive = Wood.grown(200), tmp_path / "archive.gpkg"
    sync(survey(tmp_path / "here", wood, origin_m=(WEST_M - 90, NORTH_M - 90)), archive)  # across four blocks
    sync(survey(tmp_path / "far", Wood.grown(50), origin_m=(WEST_M + 90_000, NORTH_M)), archive)
    coupling = couple(archive, tmp_path / "out")
    grid = read_layer(tmp_path / "out", "grid", "grid.gpkg")
    assert (len(grid["geometry"]), coupling.trees) == (9 * 9 + 2 * 2, len(wood) + 16)
    assert np.median(grid["tree_density"][grid["surveyed_m2"] < 600]) == pytest.approx(1 / 12.5**2, rel=0.15)

    middle, radius_m = shapely.Point(WEST_M + 12.5, NORTH_M + 12.5), coupling.density_radius_m
    inside = shapely.dwithin(shapely.centroid(layer(archive, "trees")), middle, radius_m).sum()
    assert grid["tree_density"][shapely.contains(grid["geometry"], middle)] == pytest.approx(
        inside / (np.pi * radius_m**2)
    )
    assert radius_m == pytest.approx(4 * 2 * np.median(wood.radius_m), rel=0.05)


def test_only_an_earlier_analysis_is_replaced(mapped, tmp_path):
    (tmp_path / "grid.gpkg").write_text("a week of work")
    with pytest.raises(InputError, match=r"already holds a grid\.gpkg"):
        couple(mapped, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a week of work"]
