import csv
import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from arro3.io import read_parquet
from pyogrio.raw import read
from pyproj import CRS

from tests.archives import Wood, survey, tree_at, trees
from treescout.archive.vectors import write_layer
from treescout.edge.geodesy import reproject
from treescout.workflows import (
    InputError,
    compare_register,
    edit_tree,
    export_archive,
    import_register,
    screen_asymmetric,
    summarise_archive,
    sync,
)

WOOD, UTM, WGS84 = Wood.grown(), CRS(32632), CRS(4326)
LISTED = range(2, 40)  # the flight covers 0 to 31, and 5 has been felled
STEMS_M = WOOD.on_map(list(LISTED)) + np.random.default_rng(1).normal((2.5, -2), 0.3, (len(LISTED), 2))
IDS, NAMES = [f"00{n}" for n in LISTED], [("Acer", "Æsculus ×carnea")[n % 2] for n in LISTED]  # noqa: RUF001
RESULTS = {"matched": 29, "new": 2, "missing": 1, "not flown": 8}
AWKWARD = '=HYPERLINK("x"), <b>&amp; O\'Hara'


@pytest.fixture(scope="module")
def buffer(tmp_path_factory):
    return survey(tmp_path_factory.mktemp("flight"), WOOD.without([5]), windows=2)


def write_table(path, head="asset_id,species,lat,lon\n", row="{0},{1},{3:.8f},{2:.8f}\n", decimal="."):
    lines = [row.format(*each) for each in zip(IDS, NAMES, *reproject(STEMS_M, UTM, WGS84).T, strict=True)]
    path.write_bytes((head + "".join(lines).replace(".", decimal)).encode())
    return path


def results(rows):
    return Counter(row["result"] for row in rows)


@pytest.mark.parametrize("first", ["flight", "register"])
def test_a_register_names_its_trees_whichever_comes_first(archive, buffer, tmp_path, first):
    steps = [lambda: sync(buffer, archive), lambda: import_register(archive, write_table(tmp_path / "r.csv"))]
    for step in steps + steps[1:] if first == "flight" else steps[::-1]:
        step()
    rows = compare_register(archive)
    assert results(rows) == RESULTS
    assert [row["asset_id"] for row in rows if row["result"] == "missing"] == ["005"]
    for index in (2, 3, 31):
        tree = tree_at(archive, WOOD.on_map(index))
        assert (tree["asset_id"], tree["species"], tree["verified"]) == (f"00{index}", NAMES[index - 2], True)

    edit_tree(archive, tree["tree_id"], species="Tilia")
    import_register(archive, write_table(tmp_path / "r.csv", row="{0},Fagus,{3:.8f},{2:.8f}\n"))
    inventory = summarise_archive(archive)
    assert {row["species"]: row["trees"] for row in inventory.by_species} == {"Fagus": 28, "unknown": 2, "Tilia": 1}
    assert sum(row["trees"] for row in inventory.by_size) == 31


def test_every_form_of_a_register_imports_alike(buffer, tmp_path):
    files = {
        write_table(tmp_path / "clean.csv"): {},
        write_table(
            tmp_path / "sheet.CSV",
            "\ufeffTree register 2026;;;\r\n;;;\r\nLONGITUDE;Latitude;Tree ID;Scientific Name\r\n",
            "{2:.8f};{3:.8f}; {0};{1} \r\n",
            decimal=",",
        ): {},
    }
    lines = [f"{n};{name};{x};{y}" for n, name, (x, y) in zip(IDS, NAMES, STEMS_M, strict=True)]
    (tmp_path / "plane.csv").write_text("\n".join(["Nr;Art;X;Y", *lines]), encoding="utf-8")
    files[tmp_path / "plane.csv"] = {"crs": "EPSG:32632", "id_column": "nr", "species_column": "art"}
    columns = {"ASSET_ID": np.array(IDS, object), "Species": np.array(NAMES, object)}
    for name, driver, crs in (
        ("r.gpkg", "GPKG", CRS(3035)),
        ("r.shp", "ESRI Shapefile", UTM),
        ("r.geojson", "GeoJSON", WGS84),
    ):
        wkb = shapely.to_wkb(shapely.points(reproject(STEMS_M, UTM, crs)))
        write_layer(tmp_path / name, driver, "r", columns, wkb, "Point", crs)
        files[tmp_path / name] = {}

    outcomes = []
    for number, (file, options) in enumerate(files.items()):
        sync(buffer, tmp_path / f"{number}.gpkg")
        rows = import_register(tmp_path / f"{number}.gpkg", file, **options)
        outcomes.append([(row["result"], row["asset_id"], row["tree_id"], row["species"]) for row in rows])
    assert outcomes == outcomes[:1] * len(files)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,species,x,y\n1,Acer,500000,5000000\n", "x and y need their --crs"),
        ("id,kind,lat,lon\n1,Acer,45,9\n", "no column headed species"),
        ("id,species,lat,lon\n1,Acer,45.1,9\n1,Acer,45.2,9\n", "ID 1 is given to more than one"),
        ("id,species,lat,lon\n1,Acer,45.1,9\n2,Acer,,\n", "2 has no position"),
        ("id,species,lat,lon\n1,Acer,9,45\n", "swapped"),
        ("id,species,lat,lon\n1,Acer,45,1,9,2\n", "decimal commas"),
        ("id,species,lat,lon\n1,Érable,45,9\n".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_doubtful_register_names_its_fault(buffer, tmp_path, content, cause):
    sync(buffer, tmp_path / "a.gpkg")
    (tmp_path / "r.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=cause):
        import_register(tmp_path / "a.gpkg", tmp_path / "r.csv")


def test_a_crown_over_two_kinds_of_stem_stays_unknown(buffer, tmp_path):
    sync(buffer, tmp_path / "a.gpkg")
    x_m, y_m = WOOD.on_map(0)
    (tmp_path / "r.csv").write_text(f"id,species,x,y\n1,Acer,{x_m},{y_m}\n2,Tilia,{x_m + 1},{y_m}\n")
    import_register(tmp_path / "a.gpkg", tmp_path / "r.csv", crs="EPSG:32632")
    tree = tree_at(tmp_path / "a.gpkg", (x_m, y_m))
    assert (tree["asset_id"], tree["species"]) == ("1", "unknown")


def test_a_register_can_be_corrected_and_replaced(buffer, tmp_path):
    archive, file = tmp_path / "a.gpkg", tmp_path / "r.csv"
    sync(buffer, archive)
    names = ("Acer rubrum", "acer  Rubrum", "Acer rubrum", "N/A")
    file.write_text(
        "id,species,x,y\n" + "".join(f"{n},{name},{{}},{{}}\n".format(*WOOD.on_map(n)) for n, name in enumerate(names))
    )
    import_register(archive, file, crs="EPSG:32632")
    first = [tree_at(archive, WOOD.on_map(n)) for n in range(4)]
    assert [(row["species"], row["verified"]) for row in first] == [("Acer rubrum", True)] * 3 + [("unknown", False)]

    edit_tree(archive, first[0]["tree_id"], species="")
    assert trees(archive)[first[0]["tree_id"]]["species"] == "unknown"
    assert results(import_register(archive, write_table(file), replace=True)) == RESULTS
    assert trees(archive)[first[1]["tree_id"]]["asset_id"] is None


def test_the_screen_finds_a_lopsided_crown(buffer, tmp_path):
    archive = tmp_path / "a.gpkg"
    sync(buffer, archive)
    edit_tree(archive, 7, outline=shapely.affinity.scale(trees(archive)[7]["geom"], 2, 1).wkt, species=AWKWARD)
    assert [(row["tree_id"], row["ratio"]) for row in screen_asymmetric(archive, out=tmp_path / "list.csv")] == [(7, 2)]
    assert "'=HYPERLINK" in (tmp_path / "list.csv").read_text(encoding="utf-8")


def test_every_export_holds_the_trees_in_its_crs_with_their_text_as_text(archive, buffer, tmp_path):
    sync(buffer, archive)
    edit_tree(archive, 1, species=NAMES[1], note=AWKWARD)
    europe, first = CRS(3035), trees(archive)[1]
    for suffix in ("gpkg", "geojson", "shp", "csv", "parquet", "kml"):
        file, crs = tmp_path / f"out/trees.{suffix}", WGS84 if suffix == "kml" else europe
        assert export_archive(archive, file, crs=None if suffix == "kml" else "EPSG:3035") == 31
        if suffix == "parquet":
            table = read_parquet(file).read_all()
            assert CRS(json.loads(table.schema.metadata_str["geo"])["columns"]["geometry"]["crs"]) == europe
            row = {name: table[name].to_pylist()[0] for name in table.column_names}
            outline = shapely.from_wkb(row["geometry"])
        elif suffix == "csv":
            row = next(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))
            outline = shapely.from_wkt(row["WKT"])
        else:
            meta, _, shapes, columns = read(file)
            row, outline = (
                dict(zip(meta["fields"], (each[0] for each in columns), strict=True)),
                shapely.from_wkb(shapes[0]),
            )
        if suffix == "kml":
            row = {each.get("name"): each.text for each in ElementTree.parse(file).find(".//{*}SchemaData")}
        assert (row["species"], row["note"]) == (NAMES[1], "'" * (suffix == "csv") + AWKWARD)
        assert reproject(shapely.get_coordinates(outline.centroid), crs, UTM)[0] == pytest.approx(
            first["geom"].centroid.coords[0], abs=0.01
        )
        with pytest.raises(InputError, match="already exists"):
            export_archive(archive, file)
