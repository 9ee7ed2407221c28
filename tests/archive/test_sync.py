import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import count

import numpy as np
import pytest
from filelock import FileLock
from pyproj import CRS

from tests.archives import Wood, contents, cut_short, survey, tree_at, trees
from tests.rasters import NORTH_M, WEST_M
from treescout.archive import facts
from treescout.archive.stores import geopackage
from treescout.archive.stores.base import Store
from treescout.archive.stores.opening import open_archive
from treescout.edge.geodesy import MapGrid, reproject
from treescout.workflows import InputError, prune, sync, trace_tree

WOOD = Wood.grown()


def statuses(archive):
    return Counter(row["status"] for row in trees(archive).values())


def test_a_later_flight_tells_what_has_changed(archive, tmp_path):
    sync(survey(tmp_path / "a", WOOD.without([3])), archive)
    before = trees(archive)
    grown = replace(WOOD, radius_m=WOOD.radius_m * np.where(np.arange(len(WOOD)) == 9, 1.7, 1.05))
    later = survey(tmp_path / "b", grown.without([17]), shift_m=(4, -2.5), missed=[10], windows=2)
    (synced,) = sync(later, archive).values()
    assert synced.shift_m == pytest.approx((-4, 2.5), abs=0.05)
    assert statuses(archive) == {"seen again": 29, "new": 1, "gone": 1, "not seen": 1, "not flown": 32}
    for index, status in ((3, "new"), (17, "gone"), (10, "not seen"), (9, "seen again"), (60, "not flown")):
        tree = tree_at(archive, WOOD.on_map(index))
        assert tree["status"] == status
        assert status == "new" or before[tree["tree_id"]]["geom"].intersects(tree["geom"])
    growths = {tree_id: row["growth_m"] for tree_id, row in trees(archive).items() if row["growth_m"]}
    assert growths == pytest.approx({tree_at(archive, WOOD.on_map(9))["tree_id"]: 1.4 * WOOD.radius_m[9]}, rel=0.02)

    trace = trace_tree(archive, tree_at(archive, WOOD.on_map(9))["tree_id"])
    assert [(row["flight_id"], row["model"], row["frames"]) for row in trace.history] == [
        (1, "made up", ["window0"]),
        (2, "made up", ["window0"]),
    ]
    assert [(crop.jpeg[:2], crop.embedding.any()) for crop in trace.crops] == [(b"\xff\xd8", True)] * 2


def test_flights_count_in_the_order_flown(tmp_path):
    archive = tmp_path / "a.gpkg"
    sync(survey(tmp_path / "late", WOOD.without([17])), archive, flown=datetime(2026, 6, 1))
    sync(survey(tmp_path / "early", WOOD.without([3])), archive, flown=datetime(2025, 6, 1))
    assert statuses(archive) == {"seen again": 62, "new": 1, "gone": 1}
    assert [tree_at(archive, WOOD.on_map(index))["first_seen"] for index in (3, 17)] == ["2026-06-01", "2025-06-01"]


def test_a_sapling_in_a_felled_trees_place_is_another_tree(tmp_path):
    archive, large = tmp_path / "a.gpkg", WOOD.radius_m.argmax()
    sync(survey(tmp_path / "a", WOOD), archive)
    sync(survey(tmp_path / "b", replace(WOOD, radius_m=np.where(np.arange(64) == large, 0.8, WOOD.radius_m))), archive)
    assert statuses(archive) == {"seen again": 63, "new": 1, "gone": 1}


def test_a_place_that_was_twice_bare_gives_its_id_to_no_successor(tmp_path):
    for number, wood in enumerate([WOOD, WOOD.without([9]), WOOD.without([9]), WOOD]):
        sync(survey(tmp_path / str(number), wood), tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg") == {"seen again": 63, "new": 1, "gone": 1}


def test_a_days_flights_over_different_ground_are_one_survey(tmp_path):
    archive, west = tmp_path / "a.gpkg", survey(tmp_path / "west", WOOD)
    sync(west, archive, flown=datetime(2026, 6, 1, 9))
    sync(survey(tmp_path / "east", WOOD, shift_m=(200, 0)), archive, flown=datetime(2026, 6, 1, 10))
    assert statuses(archive) == {"new": 128}
    sync(west, archive, flown=datetime(2025, 6, 1))
    assert statuses(archive) == {"new": 64, "not flown": 64}


def test_a_flight_that_sees_few_trees_fells_none(tmp_path):
    sync(survey(tmp_path / "summer", WOOD), tmp_path / "a.gpkg")
    sync(survey(tmp_path / "winter", WOOD.without(range(50))), tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg") == {"seen again": 14, "not seen": 50}


def test_a_flight_that_misses_many_standing_trees_fells_only_a_few(tmp_path):
    for bare, gone in ((3, 3), (12, 0)):
        archive = tmp_path / f"{bare}.gpkg"
        sync(survey(tmp_path / f"a{bare}", WOOD), archive)
        sync(survey(tmp_path / f"b{bare}", WOOD.without(range(bare)), missed=range(20)), archive)
        assert statuses(archive)["gone"] == gone


@pytest.mark.parametrize(("leafless", "gone"), [(2, 3), (8, 0)])
def test_a_flight_whose_mask_overlooks_the_trees_that_it_finds_fells_none(tmp_path, leafless, gone):
    sync(survey(tmp_path / "summer", WOOD), tmp_path / "a.gpkg")
    sync(survey(tmp_path / "autumn", WOOD.without(range(3)), leafless=range(leafless)), tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg")["gone"] == gone


def test_neighbouring_flights_are_not_pushed_together(tmp_path):
    wood = Wood.grown(300)
    sync(survey(tmp_path / "a", wood), tmp_path / "a.gpkg")
    sync(survey(tmp_path / "b", wood, shift_m=(300, 0)), tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg") == {"new": len(wood), "not flown": len(wood)}


def test_a_large_shift_is_not_taken_for_a_small_one(tmp_path):
    sync(survey(tmp_path / "a", WOOD), tmp_path / "a.gpkg")
    sync(survey(tmp_path / "b", WOOD, shift_m=(17, 5)), tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg") == {"seen again": 64}


def test_a_plantation_is_not_shifted_by_a_row(tmp_path):
    rows = Wood(np.mgrid[4:97:7, 4:97:7].reshape(2, -1).T.astype(float), np.full(196, 2.5), 100)
    sync(survey(tmp_path / "a", rows), tmp_path / "a.gpkg")
    (synced,) = sync(survey(tmp_path / "b", rows, shift_m=(2.5, -1)), tmp_path / "a.gpkg").values()
    assert synced.shift_m == pytest.approx((-2.5, 1), abs=0.05)


def test_a_flight_on_another_map_is_brought_onto_the_archives(tmp_path):
    archive = tmp_path / "a.gpkg"
    sync(survey(tmp_path / "a", WOOD), archive)
    other = CRS("+proj=tmerc +lon_0=9 +lat_0=45 +datum=WGS84")
    origin_m = reproject(np.array([[WEST_M, NORTH_M]]), CRS(32632), other)[0]
    sync(survey(tmp_path / "b", WOOD, crs=other, origin_m=origin_m), archive)
    assert statuses(archive) == {"seen again": 64}
    with pytest.raises(InputError, match="too far away"):
        sync(survey(tmp_path / "c", WOOD, crs=32636), archive)


def test_a_new_geopackage_is_the_same_from_the_cache_and_each_map_has_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TREESCOUT_CACHE", str(tmp_path / "cache"))

    def created(name, code):
        with open_archive(tmp_path / name, may_be_new=True) as store:
            store.create(MapGrid(CRS(code)), (0, 0))
            assert store.query("SELECT DISTINCT srs_id FROM gpkg_geometry_columns") == [(code,)]
            return store.query("SELECT * FROM sqlite_master")

    first = created("first.gpkg", 32632)
    created("elsewhere.gpkg", 32633)
    monkeypatch.delattr(geopackage, "write_layer")
    assert created("again.gpkg", 32632) == first


def test_twice_or_in_pieces_gives_the_same_archive(archive, mapped, tmp_path):
    first, second = survey(tmp_path / "first", WOOD, origin_m=(500_000, 4_982_950)), mapped / "buffer.sqlite"
    before = second.read_bytes()
    for buffer in (first, second):
        sync(buffer, tmp_path / "whole.gpkg")
    sync(first, archive)
    for frames in (2, 9, 5):
        sync(cut_short(second, tmp_path / "piece", frames), archive)
        assert any(row["provisional"] for row in trees(archive).values())
    for _ in range(2):
        sync([second, first], archive)
        assert contents(archive) == contents(tmp_path / "whole.gpkg")
    assert not any(row["provisional"] for row in trees(archive).values())
    assert second.read_bytes() == before
    with closing(sqlite3.connect(second)) as db, open_archive(archive) as store:
        for table in ("frames", "photographs", "thumbnails", "links", "views"):
            (rows,) = db.execute(f"SELECT count(*) FROM {table}").fetchone()
            assert len(store.select(f"fact_{table}", "flight_id = 2")) == rows > 0


def test_a_failure_at_any_write_leaves_the_trees_alone_and_is_made_good(archive, tmp_path, monkeypatch):
    first, second = survey(tmp_path / "a", WOOD.without([3])), survey(tmp_path / "b", WOOD.without([17]), (2, 1))
    sync([first, second], tmp_path / "whole.gpkg")
    sync(first, archive)
    before, insert = trees(archive), Store.insert
    monkeypatch.setattr(facts, "PIECE_BYTES", 1)
    for fatal in count():

        def failing(*arguments, writes=count(), fatal=fatal):  # noqa: B008
            insert(*arguments)
            if next(writes) == fatal:
                raise KeyboardInterrupt

        monkeypatch.setattr(Store, "insert", failing)
        try:
            sync(second, archive)
            break
        except KeyboardInterrupt:
            assert trees(archive) == before
    assert fatal > 8
    assert contents(archive) == contents(tmp_path / "whole.gpkg")


def test_four_drones_at_once_lose_and_repeat_nothing(archive, tmp_path):
    shifts_m = ((0, 0), (3, 0), (-1, 2), (1, -3))
    buffers = [survey(tmp_path / str(n), WOOD.without([n]), shift_m) for n, shift_m in enumerate(shifts_m)]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(sync, [*buffers, buffers[0]], [archive] * 5))
    assert sorted(row["views"] for row in trees(archive).values()) == [3] * 4 + [4] * 60
    assert len(contents(archive)["fact_views"]) == len(contents(archive)["observations"]) == 4 * 63


def test_a_flight_that_was_cut_off_is_provisional_until_it_is_ended(tmp_path):
    archive, whole = tmp_path / "a.gpkg", survey(tmp_path / "whole", WOOD)
    sync(cut_short(whole, tmp_path / "part", 2), archive)
    assert {row["provisional"] for row in trees(archive).values()} == {True}
    sync(tmp_path / "part", archive, ended=True)
    final = trees(archive)
    assert {row["provisional"] for row in final.values()} == {False}
    for buffer in (cut_short(whole, tmp_path / "more", 3), whole):
        sync(buffer, archive)
        assert {row["provisional"] for row in trees(archive).values()} == {False}
    assert {tree_id: trees(archive)[tree_id] for tree_id in final} == final


def test_a_damaged_buffer_keeps_no_other_out(tmp_path):
    good, bad = survey(tmp_path / "card/good", WOOD), survey(tmp_path / "card/bad", WOOD)
    with closing(sqlite3.connect(bad)) as db, db:
        db.execute("UPDATE frames SET outlines_px = zeroblob(length(outlines_px)) WHERE id = 2")
    with pytest.raises(InputError, match=r"bad.buffer\.sqlite: it is damaged"):
        sync(good.parents[1], tmp_path / "a.gpkg")
    assert statuses(tmp_path / "a.gpkg") == {"new": 64}


def test_a_damaged_thumbnail_costs_no_tree(mapped, tmp_path):
    with closing(sqlite3.connect(shutil.copy(mapped / "buffer.sqlite", tmp_path))) as db, db:
        db.execute("UPDATE thumbnails SET jpeg = x'ffd8' WHERE frame_id = 3")
    sync(tmp_path / "buffer.sqlite", tmp_path / "a.gpkg")
    assert len(trees(tmp_path / "a.gpkg")) == pytest.approx(len(trees(mapped / "trees.gpkg")), abs=1)


def test_only_whole_confirmed_and_idle_flights_are_pruned(archive, tmp_path):
    names = ("synced", "half", "unsynced", "busy")
    buffers = {name: survey(tmp_path / "drone" / name, WOOD, ended=False) for name in names}
    sync([buffers["synced"], buffers["busy"], cut_short(buffers["half"], tmp_path / "piece", 3)], archive)
    with FileLock(buffers["busy"].with_name(".lock")):
        kept = prune(tmp_path / "drone", archive)
    assert [buffers[name].exists() for name in names] == [False, True, True, True]
    assert ["sync it first" in kept[buffers["half"]], "a run is writing" in kept[buffers["busy"]]] == [True, True]
    assert {row["provisional"] for row in trees(archive).values()} == {False}


def test_an_archive_from_a_newer_release_is_refused_untouched(archive, tmp_path):
    sync(survey(tmp_path / "a", WOOD), archive)
    with open_archive(archive) as store:
        with store.transaction():
            store.set(format=2)
        with pytest.raises(InputError, match="newer TreeScout"):
            sync(survey(tmp_path / "b", WOOD), archive)
        assert len(store.select("flights")) == 1


def test_a_locked_or_foreign_geopackage_is_named_as_such(tmp_path, monkeypatch):
    archive, later = tmp_path / "a.gpkg", survey(tmp_path / "b", WOOD)
    sync(survey(tmp_path / "a", WOOD), archive)
    monkeypatch.setattr(geopackage, "PATIENCE_S", 0.1)
    with closing(sqlite3.connect(archive)) as qgis:
        qgis.execute("BEGIN IMMEDIATE")
        with pytest.raises(InputError, match=r"locked by another program.*QGIS"):
            sync(later, archive)
    with pytest.raises(InputError, match="not a TreeScout archive"):
        sync(later, shutil.copy(later, tmp_path / "other.gpkg"))
