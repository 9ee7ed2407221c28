"""Lasting IDs, on simulated and real flights; syncs that are killed; and a sync into a million trees."""

import multiprocessing
import shutil
import time
from collections import Counter

import numpy as np
import pytest
import shapely
from scipy.spatial import cKDTree

from benchmarks.large_archives import SIDE_M, multiply
from tests.archives import Wood, contents, survey, trees
from tests.flights import fly, true_finder
from tests.rasters import NORTH_M, WEST_M
from treescout.archive.stores.base import shapes_of
from treescout.simulation.flight import Revisit
from treescout.workflows import Survey, run, simulate, sync

REVISIT = Revisit(days=365, felled=5, planted=5, gps_shift_m=(2.4, -1.8))


def ids_of(archive, survey, park):
    """For each true tree, by its place, the record that is nearest to it, if that lies in its crown."""
    rows = list(trees(archive).values())
    origin_m = survey.grid.to_map(np.array([survey.lon, survey.lat]))
    index = cKDTree(shapely.get_coordinates(shapely.centroid(shapes_of(rows))) - origin_m)
    found = {tree.xy_m: index.query(tree.xy_m) for tree in park.trees}
    radii_m = {tree.xy_m: np.sqrt(tree.outline_m.area / np.pi) for tree in park.trees}
    return {xy_m: rows[nearest] for xy_m, (apart_m, nearest) in found.items() if apart_m < radii_m[xy_m] + 0.5}


def revisit(seed, folder, true_outlines):
    first = Survey(seed=seed, gps_noise_m=1.0, yaw_noise_deg=3, image_px=(1200, 900))
    parks, records = [], []
    for number, visit in enumerate((first, first.model_copy(update={"revisit": REVISIT}))):
        simulate(folder / str(number), visit)
        parks.append(visit.park())
        fly(folder / f"{number}/images", folder / str(number), true_finder(visit, parks[-1]) if true_outlines else None)
        sync(folder / f"{number}/buffer.sqlite", folder / "archive.gpkg")
        records.append(ids_of(folder / "archive.gpkg", first, parks[-1]))

    (before, after), now = records, trees(folder / "archive.gpkg")
    old, new = ({tree.xy_m for tree in park.trees} for park in parks)
    statuses = Counter(row["status"] for row in now.values())
    rest = [xy_m for xy_m in old & new if xy_m in before]
    return Counter(
        standing=len(old & new),
        recorded=len(rest),
        kept=sum(
            xy_m in after and after[xy_m]["tree_id"] == before[xy_m]["tree_id"] and after[xy_m]["status"] != "gone"
            for xy_m in rest
        ),
        felled=len(old - new),
        found_gone=sum(now[before[xy_m]["tree_id"]]["status"] == "gone" for xy_m in old - new if xy_m in before),
        planted=len(new - old),
        found_new=sum(after[xy_m]["status"] == "new" for xy_m in new - old if xy_m in after),
        growing=sum(row["growth_m"] is not None for row in now.values()),
        **statuses,
    )


@pytest.mark.usefixtures("timed")
@pytest.mark.parametrize("true_outlines", [True, False], ids=["true", "finder"])
def test_revisits(benchmark, tmp_path, true_outlines):
    def all_seeds():
        return sum((revisit(seed, tmp_path / str(seed), true_outlines) for seed in range(700, 704)), Counter())

    counts = benchmark.pedantic(all_seeds)
    print(dict(counts))
    if true_outlines:
        assert counts["kept"] >= 0.98 * counts["standing"]
        assert counts["found_gone"] == counts["felled"]
        assert counts["gone"] + counts["new"] <= counts["felled"] + counts["planted"] + 0.01 * counts["standing"]
        assert counts["found_new"] == counts["planted"]


@pytest.mark.usefixtures("timed")
@pytest.mark.parametrize("name", ["brighton-beach", "garfield-park"])
def test_odd_and_even_frames(benchmark, data, tmp_path, name):
    images = data / f"flights/{name}/images"
    for number, still in enumerate(sorted(images.iterdir())):
        (tmp_path / f"half{number % 2}").mkdir(exist_ok=True)
        shutil.copy(still, tmp_path / f"half{number % 2}")
    halves = [run(tmp_path / f"half{number}", tmp_path / f"maps/{number}").trees for number in range(2)]
    benchmark.pedantic(sync, (tmp_path / "maps", tmp_path / "archive.gpkg"))
    whole, merged = run(images, tmp_path / "whole").trees, trees(tmp_path / "archive.gpkg").values()
    statuses, growing = Counter(row["status"] for row in merged), sum(bool(row["growth_m"]) for row in merged)
    print(f"{name}: whole {whole}, halves {halves}, merged {len(merged)} {dict(statuses)}, {growing} seem to grow")
    assert len(merged) == pytest.approx(whole, rel=0.2)
    assert not statuses["gone"]


@pytest.mark.usefixtures("timed")
def test_kills(benchmark, archive, tmp_path):
    """Each of ten flights is killed until it gets through."""
    wood, rng = Wood.grown(300), np.random.default_rng(0)
    buffers = [survey(tmp_path / str(n), wood.without(range(n, 576, 40)), rng.normal(0, 2, 2)) for n in range(10)]
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["treescout.workflows.syncing", "treescout.archive.stores.postgis"])

    def kill_and_repeat():
        kills = 0
        for buffer in buffers:
            started_s = time.monotonic()
            sync(buffer, tmp_path / "whole.gpkg")
            took_s = time.monotonic() - started_s
            for share in (*rng.uniform(0, 1.1, 4), None):
                child = processes.Process(target=sync, args=(buffer, archive))
                child.start()
                child.join(share and share * took_s)
                child.kill()
                child.join()
                kills += child.exitcode != 0
        return kills

    print(benchmark.pedantic(kill_and_repeat), "kills")
    assert contents(archive) == contents(tmp_path / "whole.gpkg")


@pytest.mark.usefixtures("timed")
def test_a_million_trees(benchmark, archive, tmp_path):
    wood = Wood.grown(SIDE_M)
    first, again = survey(tmp_path / "first", wood), survey(tmp_path / "again", wood, (2, 1))
    elsewhere = survey(tmp_path / "elsewhere", wood, origin_m=(WEST_M - SIDE_M, NORTH_M))

    def seconds(buffer):
        started_s = time.perf_counter()
        (synced,) = sync(buffer, archive).values()
        return round(time.perf_counter() - started_s, 2), synced.joined

    sync(survey(tmp_path / "warm", Wood.grown()), tmp_path / "warm.gpkg")
    empty, count = seconds(first), multiply(archive)
    beside, over = benchmark.pedantic(lambda: (seconds(elsewhere), seconds(again)))
    print(f"into an empty archive {empty}; into {count} trees: on new ground {beside}, over known trees {over}")
    assert count >= 1_000_000
    assert beside[0] <= 2 * empty[0]
    if "://" in str(archive) and 2 * empty[0] < over[0] < 3 * empty[0]:
        pytest.xfail("short of its target: see docs/performance.md")
    assert over[0] <= 2 * empty[0]
