import json
import shutil
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.archives import Wood, contents, survey, trees
from tests.browsers import PHONE, Reviewer, overflows, pictured, reviewing
from treescout.archive.stores.opening import open_archive
from treescout.workflows import InputError, edit_tree, review, sync
from treescout.workflows.demonstrating import with_truth

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture
def own(mapped, tmp_path):
    return shutil.copytree(mapped, tmp_path / "map") / "trees.gpkg"


def ask(address, action, content=None, path=None, **headers):
    """The status and the body."""
    url = urlsplit(address)
    connection = HTTPConnection(url.hostname, url.port)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): each for name, each in headers.items()}
    connection.request("POST", (path or url.path) + action, json.dumps(content or {}), headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_an_unlabelled_flight_becomes_a_named_map_in_under_30_actions(page, flight, own):
    truth = {row["tree_id"]: row["kind"] for row in with_truth(own, flight / "truth.geojson")}
    with reviewing(own) as address:
        reviewer = Reviewer(page, address, truth)
        reviewer.name_the_map()
        assert "Macro-F1" in page.text_content("#taught")
        assert "unknown" not in {row["species"] for row in pictured(own).values()}
        reviewer.check_the_rest()
    assert reviewer.actions < 30
    assert all(row["species"] == truth[tree] for tree, row in pictured(own).items())
    assert (own.parent / "models/1/manifest.yaml").exists()
    assert b"copper beech" in (own.parent / "report.html").read_bytes()


def test_the_keyboard_names_rejects_and_undoes_and_names_stay_text(page, own):
    before = contents(own)
    with reviewing(own) as address:
        reviewer = Reviewer(page, address)
        first = reviewer.shown()
        reviewer.press("Control+Enter")
        assert "no verified tree" in page.inner_text("#message")
        for key in ("ArrowDown", "Space"):
            reviewer.press(key)
        reviewer.type_name(HOSTILE)
        assert {tree for tree, row in trees(own).items() if row["verified"]} == set(first[1:])
        assert page.inner_text("#species b") == HOSTILE

        second = reviewer.shown()
        assert second == first[:1]
        reviewer.press("Delete")
        assert not set(second) & set(trees(own))
        third = reviewer.shown()
        reviewer.press("1")
        assert {trees(own)[tree]["species"] for tree in third} == {HOSTILE}
        page.set_viewport_size(PHONE)
        assert not overflows(page)

        for undone in (third, second, first):
            reviewer.press("Control+z")
            assert reviewer.shown() == undone
    assert contents(own) == before


def test_undo_restores_a_persons_earlier_name_and_their_own_columns(archive, bundle, tmp_path):
    sync(survey(tmp_path, Wood.grown(50)), archive)
    edit_tree(archive, 1, species="Elm", note="by the gate")
    with open_archive(archive) as store, store.transaction():
        store.query("UPDATE flights SET backbone = ?", [bundle.manifest.treespecvit.backbone_id])  # so no engine loads
        store.query("ALTER TABLE trees ADD COLUMN owner TEXT")
        store.query("UPDATE trees SET owner = 'parish'")
    before = contents(archive)
    with reviewing(archive, out=tmp_path / "models") as address:
        ask(address, "load")
        assert ask(address, "name", {"trees": [2], "species": " elm "})[1]["species"][0]["trees"] == 2
        ask(address, "name", {"trees": [1, 3], "species": "Ash"})
        ask(address, "reject", {"trees": [1, 4]})
        edit_tree(archive, 6, species="A colleague's")
        for tree in (4, 6):
            assert "changed in the meantime" in ask(address, "name", {"trees": [tree], "species": "Ash"})[1]["error"]
        edit_tree(archive, 6, species="")
        assert ask(address, "name", {"trees": [5], "species": "Unknown"})[0] == 400
        assert [ask(address, "undo")[0] for _ in range(4)] == [200, 200, 200, 400]
    assert contents(archive) == before
    with open_archive(archive) as store:
        assert store.query("SELECT DISTINCT owner FROM trees") == [("parish",)]


def test_doubtful_trees_come_first_with_their_best_guess(tmp_path):
    sync(survey(tmp_path, Wood.grown(50)), archive := tmp_path / "archive.gpkg")
    with open_archive(archive) as store, store.transaction():
        for table in ("trees", "baselines"):
            store.query(f"UPDATE {table} SET species = 'oak', best_guess = 'oak', confidence = 0.99 WHERE tree_id > 2")
            store.query(f"UPDATE {table} SET confidence = 0.6, species = 'ash', best_guess = 'ash' WHERE tree_id = 3")
            store.query(f"UPDATE {table} SET best_guess = 'elm' WHERE tree_id <= 2")
    with reviewing(archive) as address:
        groups = ask(address, "load")[1]["unnamed"]
    assert list(dict.fromkeys(group["guess"] for group in groups)) == ["elm", "ash", "oak"]
    assert sum(len(group["trees"]) for group in groups) == 16


def test_other_hosts_and_other_sites_are_refused(own):
    naming, before = {"trees": [1], "species": "oak"}, contents(own)
    with reviewing(own) as address:
        port = urlsplit(address).port
        assert urlsplit(address).hostname == "127.0.0.1"
        strangers = [
            {"Host": f"example.org:{port}"},
            {"Host": f"example.org:{port}", "Origin": f"http://example.org:{port}"},
            {"Origin": "https://example.org"},
            {"Origin": "null"},
            {"Origin": f"http://127.0.0.1:{port + 1}"},
            {"Sec_Fetch_Site": "cross-site"},
            {"Sec_Fetch_Site": "same-site"},
            {"path": "/"},
            {"path": "/guess/"},
        ]
        assert [ask(address, "name", naming, **each)[0] for each in strangers] == [403] * len(strangers)
        assert ask(address, "name", naming, Content_Type="text/plain")[0] == 415
        assert ask(address, "name", {"trees": "all"})[0] == 400
        assert ask(address, "load", Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
        with pytest.raises(InputError, match="cannot listen on port"):
            review(own, port=port)
    assert contents(own) == before
