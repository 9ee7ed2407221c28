"""How long a large report takes to open, and how many actions it takes to name a map."""

import time
from functools import partial

import numpy as np
import pytest

from tests.archives import Wood, survey, trees
from tests.browsers import LAPTOP, Reviewer, chromium, open_file, pictured, reviewing, watched_page
from treescout.archive.stores.opening import open_archive
from treescout.edge.images import encode_jpeg
from treescout.simulation.park import make_park
from treescout.workflows import report, run, simulate, sync
from treescout.workflows.demonstrating import with_truth

pytestmark = pytest.mark.usefixtures("timed")


def fifty_thousand_trees(folder):
    """Each has a picture and one of 31 species, and the mosaic is as large as it can be."""
    sync(survey(folder, Wood.grown(2250, spacing_m=10)), archive := folder / "city.gpkg")
    jpeg = encode_jpeg(make_park((50, 50), 0, 0.1, 100).orthophoto(), 80)
    with open_archive(archive) as store, store.transaction():
        store.query(
            "INSERT INTO fact_thumbnails (flight_id, frame_id, jpeg) SELECT 1, frame_id, ? FROM fact_frames", [jpeg]
        )
        store.query("UPDATE trees SET species = 'Species ' || (tree_id * 7 % 31 * (tree_id % 11) / 10)")
    return archive


def seconds_to_open(browser, path):
    """Until all of it is loaded, the map is painted and a search is answered; and the page's CPU time."""
    with browser.new_page(viewport=LAPTOP) as page:
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable")
        started_s = time.perf_counter()
        open_file(page, path)
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        page.screenshot()
        page.fill("#find", "50000")
        page.press("#find", "Enter")
        assert (page.text_content("#tree-id"), page.is_visible("#portrait")) == ("Tree 50000", True)
        took_s, metrics = time.perf_counter() - started_s, meter.send("Performance.getMetrics")["metrics"]
        return took_s, next(each["value"] for each in metrics if each["name"] == "ProcessTime")


def test_a_report_of_50_000_trees_opens_in_5_s(benchmark, tmp_path):
    archive, started_s = fifty_thousand_trees(tmp_path), time.process_time()
    path = report(archive)
    print(f"written in {time.process_time() - started_s:.1f} CPU s; {path.stat().st_size / 1e6:.1f} MB")
    with chromium() as browser:
        took_s, cpu_s = np.transpose(benchmark.pedantic(lambda: [seconds_to_open(browser, path) for _ in range(5)]))
    print(f"opened in {took_s.round(2)} s, with {np.median(cpu_s):.1f} CPU s")
    assert np.median(took_s) < 5


@pytest.mark.parametrize("seed", [0, 901, 902])
def test_a_map_is_named_in_under_30_actions(benchmark, tmp_path, seed):
    simulate(tmp_path / "flight", seed=seed)
    run(tmp_path / "flight/images", tmp_path)
    truth = {
        row["tree_id"]: row["kind"] for row in with_truth(tmp_path / "trees.gpkg", tmp_path / "flight/truth.geojson")
    }
    with chromium() as browser, watched_page(browser) as page, reviewing(tmp_path) as address:
        reviewer = Reviewer(page, address, truth)
        for stage in (partial(benchmark.pedantic, reviewer.name_the_map), reviewer.check_the_rest):
            stage()
            named = trees(tmp_path / "trees.gpkg")
            right = sum(row["species"] == truth[tree] for tree, row in named.items())
            verified = sum(row["verified"] for row in named.values())
            print(f"{reviewer.actions} actions: {verified} of {len(named)} trees are verified, and {right} are right")
    assert reviewer.actions < 30
    assert right == len(pictured(tmp_path / "trees.gpkg"))
