"""Each command that uses an archive, on one flight, on 100,000 trees and on a million."""

import json
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from benchmarks.large_archives import FLIGHTS_A_MILLION, SIDE_M, multiply
from benchmarks.measuring import COMMAND, Cost, cost, table
from tests.archives import Wood, survey
from treescout.archive.ledger import Ledger
from treescout.archive.report.page import MAX_TREES
from treescout.archive.stores.opening import open_archive
from treescout.edge.bundle import Bundle
from treescout.workflows import sync

FLIGHTS = (1, 20, FLIGHTS_A_MILLION)
NAMED, TREES_A_CROP = 300, 200
# What is about one tree, one flight or one group of trees.
FLAT = ("archive show", "archive edit", "sync", "prune", "review: naming a group")
NOISE, SLACK_S, SLACK_MB = 1.6, 0.3, 50
MAX_MB = 1500


def make_archive(flights, folder):
    """Flights of 5,184 trees with embeddings by the default bundle, and with crops if a page can show so many."""
    wood, archive = Wood.grown(SIDE_M), folder / "archive.gpkg"
    with TemporaryDirectory() as flight:
        sync(survey(Path(flight), wood), archive)
    with open_archive(archive) as store, store.transaction():
        store.query("UPDATE flights SET backbone = ?", [Bundle.open().manifest.treespecvit.backbone_id])
        crops = store.query("SELECT crop FROM fact_views LIMIT ?", [flights * len(wood) // TREES_A_CROP])
        if flights * len(wood) > MAX_TREES:
            store.query("UPDATE fact_views SET crop = NULL")
    (folder / "crops").mkdir()
    for number, (jpeg,) in enumerate(crops):
        (folder / f"crops/{number}.jpg").write_bytes(jpeg)
    multiply(archive, flights, ("fact_frames", "fact_views"))
    with open_archive(archive) as store, store.transaction():
        Ledger(store).edit({n: {"species": f"Species {n % 3}", "verified": True} for n in range(1, NAMED + 1)})
        stems = store.query("SELECT tree_id, 'Tilia', lat, lon FROM trees WHERE tree_id <= ?", [2 * NAMED])[NAMED:]
    (folder / "register.csv").write_text("\n".join(["id,species,lat,lon", *(",".join(map(str, s)) for s in stems)]))


def review_costs(archive):
    """Until the first groups have come, and then what naming one adds to that."""
    started_s, command = time.perf_counter(), [*COMMAND, "review", archive, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:

        def post(action, content):
            request = Request(address + action, json.dumps(content).encode(), {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(request) as response:
                state = json.load(response)
            stat, status = (Path(f"/proc/{server.pid}/{name}").read_text() for name in ("stat", "status"))
            cpu_s = sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")
            return state, Cost(time.perf_counter() - started_s, cpu_s, int(status.split("VmHWM:")[1].split()[0]) / 1024)

        try:
            address = server.stdout.readline().split()[-1]
            state, opened = post("load", {})
            group = [tree["tree_id"] for tree in state["unnamed"][0]["trees"]]
            _, named = post("name", {"trees": group, "species": "Species 0"})
        finally:
            server.kill()
    action = Cost(named.wall_s - opened.wall_s, named.cpu_s - opened.cpu_s, named.peak_mb - opened.peak_mb)
    return {"review: opening": opened, "review: naming a group": action}


def costs_in(folder):
    """The number of trees, and what each command costs."""
    archive, flight, model = (
        folder / "archive.gpkg",
        survey(folder / "flight", Wood.grown(300), (2, 1)),
        folder / "model",
    )
    with open_archive(archive) as store:
        trees = store.number("SELECT count(*) FROM trees")
    commands = {
        "archive show": ("archive", "show", archive, 1000),
        "archive edit": ("archive", "edit", archive, 1000, "--note", "Leans"),
        "sync": ("sync", flight, "--to", archive),
        "prune": ("prune", flight, "--archive", archive),
        "archive import": ("archive", "import", archive, folder / "register.csv"),
        "archive compare": ("archive", "compare", archive, "--out", folder / "compared.csv"),
        "archive summary": ("archive", "summary", archive),
        "archive asymmetric": ("archive", "asymmetric", archive),
        "archive export": ("archive", "export", archive, folder / "export.gpkg"),
        "couple": ("couple", archive, "--out", folder / "coupling"),
        "teach": ("teach", archive, "--out", model),
        "classify": ("classify", folder / "crops", "--model", model, "--out", folder / "classified.csv"),
    }
    costs = {name: cost(*arguments) for name, arguments in commands.items()}
    if trees <= MAX_TREES:  # beyond which the pages refuse, and a relabelling takes minutes
        costs |= {"report": cost("report", archive), **review_costs(archive)}
        costs["relabel"] = cost("relabel", archive, "--model", model)
    return trees, costs


@pytest.mark.usefixtures("timed")
def test_nothing_grows_faster_than_its_job(benchmark, kept, tmp_path):
    def measure(flights):
        folder = shutil.copytree(kept(f"archive-{flights}", partial(make_archive, flights)), tmp_path / "archive")
        try:
            return costs_in(folder)
        finally:
            shutil.rmtree(folder)

    sizes = dict(benchmark.pedantic(lambda: [measure(flights) for flights in FLIGHTS]))
    commands = {
        name: {trees: each[name] for trees, each in sizes.items() if name in each} for name in sizes[min(sizes)]
    }
    table(
        "Commands on an archive",
        ["Command", *(heading for trees in sizes for heading in (f"{trees:,} trees: s", "CPU s", "MB"))],
        [[name, *(value for trees in sizes for value in own.get(trees, [""] * 3))] for name, own in commands.items()],
    )
    assert max(sizes) >= 1_000_000
    for name, own in commands.items():
        fewer, most = list(own)[0 if name in FLAT else -2], max(own)
        growth = 1 if name in FLAT else most / fewer
        assert own[most].cpu_s <= NOISE * growth * own[fewer].cpu_s + SLACK_S, name
        assert own[most].peak_mb <= min(growth * own[fewer].peak_mb + SLACK_MB, MAX_MB), name
