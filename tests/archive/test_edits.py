"""People's work survives. Debian's GDAL makes the edits, as it does for QGIS."""

import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

from tests.archives import Wood, cut_short, survey, tree_at, trees
from treescout.archive import ledger
from treescout.archive.inventory import COLUMNS, current_batches
from treescout.archive.stores.opening import open_archive
from treescout.workflows import InputError, edit_tree, summarise_archive, sync

WOOD = Wood.grown()
AWKWARD = "O'Hara's \"oak\"; DROP TABLE trees; -- <b>&amp; 100% ?"

EDITS = """
import sys
from osgeo import ogr
ogr.UseExceptions()
file = ogr.Open(sys.argv[1], update=1)
layer = file.GetLayerByName("trees")
layer.CreateField(ogr.FieldDefn("my ? 100% column", ogr.OFTString))
trees = {each["tree_id"]: each for each in layer}
trees[1]["species"], trees[2]["note"], trees[5]["height_m"] = sys.argv[2], sys.argv[2], 17.5
trees[3].SetGeometry(trees[3].geometry().Centroid().Buffer(5, 2))
trees[6]["my ? 100% column"] = "mine"
for tree_id in (1, 2, 3, 5, 6, 7):
    layer.SetFeature(trees[tree_id])
layer.DeleteFeature(trees[4].GetFID())
drawn = ogr.Feature(layer.GetLayerDefn())
drawn.SetGeometry(ogr.CreateGeometryFromWkt(sys.argv[3]))
drawn["species"] = "Tilia"
layer.CreateFeature(drawn)
"""


@pytest.fixture(scope="module")
def gdal():
    def python(*arguments):
        return subprocess.run(["/usr/bin/python3", *map(str, arguments)], capture_output=True, text=True)

    try:
        if python("-c", "import osgeo_utils.samples.validate_gpkg").returncode == 0:
            return python
    except OSError:
        pass
    pytest.skip("needs Debian's python3-gdal")


def test_edits_survive_every_later_sync(archive, gdal, tmp_path):
    first = survey(tmp_path / "a", WOOD.without([9]))
    sync(cut_short(first, tmp_path / "piece", 2), archive)  # the edits are made while its trees are provisional
    before, drawn = trees(archive), shapely.Point(WOOD.on_map(9)).buffer(3, 2)
    done = gdal("-c", EDITS, archive, AWKWARD, drawn.wkt)
    assert done.returncode == 0, done.stderr
    assert {row["species"] for row in summarise_archive(archive).by_species} == {AWKWARD, "Tilia", "unknown"}

    for buffer in (first, survey(tmp_path / "b", WOOD, (3, 1)), survey(tmp_path / "c", WOOD, (-1, 2))):
        sync(buffer, archive)
        now = trees(archive)
        assert (now[1]["species"], now[1]["verified"], now[2]["note"]) == (AWKWARD, True, AWKWARD)
        assert now[3]["geom"].area == pytest.approx(now[3]["area_m2"], abs=0.01) == pytest.approx(70.7, abs=0.1)
        assert now[5]["height_m"] == 17.5
        assert all(now[n]["geom"].intersects(before[n]["geom"].centroid) for n in (1, 2, 3, 5, 6))
        assert not any(row["geom"].intersects(before[4]["geom"]) for row in now.values())
        assert len(now) == 63
    own = tree_at(archive, WOOD.on_map(9))
    assert (own["species"], own["status"], own["views"]) == ("Tilia", "seen again", 2)
    assert own["geom"].equals_exact(drawn, 1e-6)
    with open_archive(archive) as store:
        assert "mine" in store.query("SELECT * FROM trees WHERE tree_id = 6")[0]
        assert store.query("SELECT count(*) FROM baselines WHERE kept <> ''") == [(4,)]


def test_the_geopackage_is_valid_and_styled_by_species(gdal, mapped, tmp_path):
    archive = tmp_path / "a.gpkg"
    sync([mapped, survey(tmp_path / "a", WOOD)], archive)
    edit_tree(archive, 1, species=AWKWARD)
    for file in (archive, mapped / "trees.gpkg"):
        done = gdal("-m", "osgeo_utils.samples.validate_gpkg", "--extra", "--warning-as-error", file)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    with open_archive(archive) as store:
        ((qml,),) = store.query("SELECT styleQML FROM layer_styles WHERE f_table_name = 'trees' AND useAsDefault")
    assert {AWKWARD, "unknown"} < {each.get("value") for each in ElementTree.fromstring(qml).iter("category")}


def test_an_edit_through_us_can_be_taken_back(archive, tmp_path):
    sync(survey(tmp_path / "a", WOOD), archive)
    before = trees(archive)[1]
    edit_tree(archive, 1, species=" Quercus  robur", note="leans", outline=before["geom"].envelope.wkt)
    edit_tree(archive, 2, delete=True)
    sync(survey(tmp_path / "b", WOOD), archive)
    edited = trees(archive)[1]
    assert (edited["species"], edited["verified"], edited["note"]) == ("Quercus robur", True, "leans")
    assert edited["area_m2"] == pytest.approx(before["geom"].envelope.area, abs=0.01)
    assert len(trees(archive)) == 63

    edit_tree(archive, 1, species="", note="", outline="")
    restored = trees(archive)[1]
    assert [restored[each] for each in ("species", "verified", "note")] == ["unknown", False, None]
    assert restored["area_m2"] == before["area_m2"]
    for tree_id, edit, cause in (
        (2, {"note": "x"}, "no tree 2"),
        (1, {"outline": "POLYGON((9 45,9 46,8 45,9 45))"}, "far"),
    ):
        with pytest.raises(InputError, match=cause):
            edit_tree(archive, tree_id, **edit)


def sql(archive, statement, *values):
    with open_archive(archive) as store, store.transaction():
        store.query(statement, values)


def test_an_edit_that_is_saved_after_a_further_sync_reaches_its_tree(archive, tmp_path):
    whole = survey(tmp_path / "a", WOOD)
    sync(cut_short(whole, tmp_path / "piece", 2), archive)
    opened = tree_at(archive, WOOD.on_map(20))
    sync(whole, archive)
    sql(archive, "UPDATE trees SET note = 'late' WHERE fid = ?", opened["fid"])
    assert tree_at(archive, WOOD.on_map(20))["note"] == "late"


def test_a_tree_that_is_drawn_afresh_takes_over_from_the_deleted_one(tmp_path):
    archive = tmp_path / "a.gpkg"
    sync(survey(tmp_path / "a", WOOD), archive)
    old = tree_at(archive, WOOD.on_map(9))
    edit_tree(archive, old["tree_id"], delete=True)
    with open_archive(archive) as store, store.transaction():
        store.insert("trees", [{"geom": shapely.affinity.translate(old["geom"], 0.5), "note": "mine"}])
    sync(survey(tmp_path / "b", WOOD), archive)
    assert [tree_at(archive, WOOD.on_map(9))[each] for each in ("note", "views")] == ["mine", 1]


def test_a_sapling_appears_where_a_deleted_tree_was_felled(tmp_path):
    archive, small = tmp_path / "a.gpkg", replace(WOOD, radius_m=WOOD.radius_m * (1 - 0.4 * (np.arange(64) == 9)))
    sync(survey(tmp_path / "a", WOOD), archive)
    edit_tree(archive, tree_at(archive, WOOD.on_map(9))["tree_id"], delete=True)
    sync([survey(tmp_path / "b", WOOD.without([9])), survey(tmp_path / "c", small)], archive)
    assert tree_at(archive, WOOD.on_map(9))["status"] == "new"


def test_a_pasted_tree_keeps_what_was_typed_and_no_guess_of_the_models(tmp_path):
    archive = tmp_path / "a.gpkg"
    sync(survey(tmp_path / "a", WOOD), archive)
    for table in ("history", "trees", "baselines"):  # as if the model had named them
        sql(archive, f"UPDATE {table} SET species = 'Acer', confidence = 0.9")
    source = {column: value for column, value in trees(archive)[1].items() if column not in ("fid", "tree_id")}
    copies = [source | {"geom": shapely.affinity.translate(source["geom"], -20 * n)} for n in (1, 2)]
    with open_archive(archive) as store, store.transaction():
        store.insert("trees", [copies[0], copies[1] | {"species": "Tilia", "height_m": 21.0}])
    sync(survey(tmp_path / "b", WOOD), archive)
    found = [[trees(archive)[n][each] for each in ("species", "verified", "height_m")] for n in (1, 65, 66)]
    assert found == [["Acer", False, None], ["unknown", False, None], ["Tilia", True, 21]]


def test_all_trees_read_in_batches_are_as_each_one_is_alone(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "BATCH", 7)
    sync(survey(tmp_path, WOOD), archive)
    edit_tree(archive, 8, species="Acer")
    before = trees(archive)
    edits = {1: {"species": "Tilia"}, 2: {"geom": before[2]["geom"].buffer(1)}, 3: {"geom": None}, 4: {"note": "Leans"}}
    edits |= {7: {"area_m2": None}, 8: {"verified": False}, 9: {"status": "gone"}}
    with open_archive(archive) as store, store.transaction():
        store.update("trees", [{"fid": before[n]["fid"], **edit} for n, edit in edits.items()])
        store.insert("trees", [{"geom": shapely.affinity.translate(before[1]["geom"], -20)}])
        book = ledger.Ledger(store)
        entries = [*book.entries(before), book.entry(None, *store.select("trees", "tree_id IS NULL"), None)]
        alone = [book.as_edited(entry) for entry in entries]
        for columns in (COLUMNS, ["area_m2", "status"]):
            read = [row for batch in current_batches(store, columns, with_gone=True) for row in batch]
            assert read == [{column: row[column] for column in columns} for row in alone]


def test_an_edit_takes_the_spelling_in_use_and_a_runs_folder_stands_for_its_map(tmp_path):
    sync(survey(tmp_path / "flight", WOOD), tmp_path / "trees.gpkg")
    edit_tree(tmp_path, 1, species="Red oak")
    edit_tree(tmp_path, 2, species="red  OAK")
    assert {row["species"]: row["trees"] for row in summarise_archive(tmp_path).by_species}["Red oak"] == 2
