import csv
import json

import numpy as np
import pytest
import shapely

from tests.archives import Wood, survey
from tests.campuses import TABLE_8, lonlat, table_8, write_features, write_site
from tests.rasters import NORTH_M, WEST_M, read_layer, write_geotiff
from treescout.archive.coupling.activity import ActivityIndex
from treescout.archive.coupling.counts import read_counts
from treescout.archive.coupling.features import Features, sea_beside
from treescout.workflows import InputError, couple, sync

ROAD = shapely.LineString([(-50, 100), (250, 100)])
WOOD = Wood.grown(200)
AVENUE = WOOD.without(np.flatnonzero(np.abs(WOOD.xy_m[:, 1] - 100) < 25))  # cleared along the road


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campus")
    sync(survey(folder, AVENUE), folder / "campus.gpkg")
    return folder / "campus.gpkg"


def analyse(campus, folder, text):
    """The result, and each cell's columns with its x and y in the wood."""
    (folder / "activity.yaml").write_text(text)
    coupling = couple(campus, folder / "out", activity=folder / "activity.yaml")
    grid = read_layer(folder / "out", "grid", "grid.gpkg")
    grid["x"], grid["y"] = (shapely.get_coordinates(shapely.centroid(grid["geometry"])) - (WEST_M, NORTH_M)).T
    return coupling, grid


def test_a_flight_reaches_the_result_in_one_sync_and_table_8_is_reproduced(tmp_path):
    out, activity = tmp_path / "out", write_site(tmp_path)
    sync(survey(tmp_path / "first", AVENUE), tmp_path / "campus.gpkg", couple=out, activity=activity)
    result = json.loads((out / "coupling.json").read_text(encoding="utf-8"))
    assert [tuple(each.values()) for each in result["calibration"]["counts"]] == TABLE_8
    assert [each["persons_per_min"] for each in result["calibration"]["sites"]] == pytest.approx([35, 115 / 3])
    assert result["calibration"]["factor"] == pytest.approx((35 + 115 / 3) / 2, rel=0.03)  # both are on the road
    assert result["fits"]["statement"] == "Busier places have less canopy."
    assert "not a cause" in result["caution"]
    assert [row["correlation"]["value"] < -0.5 for row in result["sensitivity"][:2]] == [True, True]
    with (out / "planting.csv").open(encoding="utf-8-sig") as file:
        best = next(csv.DictReader(file))
    assert abs(float(best["lat"]) - lonlat(100, 100)[1]) * 111e3 == pytest.approx(12.5, abs=0.2)

    sync(survey(tmp_path / "second", WOOD), tmp_path / "campus.gpkg", couple=out)
    assert json.loads((out / "coupling.json").read_text())["trees"] == len(WOOD)
    assert {path.name for path in out.iterdir()} == {"coupling.html", "coupling.json", "grid.gpkg"}


def test_the_index_is_the_weighted_sum_of_its_parts(campus, tmp_path):
    lane, lake, hall = (
        shapely.LineString([(0, 0), (0, 200)]),
        shapely.box(150, 150, 200, 200),
        shapely.box(25, 75, 50, 100),
    )
    write_features(tmp_path / "roads.shp", [ROAD, lane], KIND=["Main", "lane"])
    write_features(tmp_path / "water.gpkg", [lake])
    write_features(tmp_path / "halls.geojson", [hall, shapely.Point(190, 10)])
    coupling, grid = analyse(
        campus,
        tmp_path,
        """
        roads: {file: roads.shp, decay_m: 40, class_column: kind, classes: {main: 4, other: 1}}
        water: water.gpkg
        functions: {file: halls.geojson, decay_m: 10}
        weights: {roads: 50, functions: 30, water: 20}
        """,
    )
    cells = shapely.points(grid["x"], grid["y"])
    roads = np.maximum(np.exp(-ROAD.distance(cells) / 40), np.exp(-lane.distance(cells) / 40) / 4)
    discs = (hall.centroid.buffer(np.sqrt(hall.area / np.pi)), shapely.Point(190, 10))
    functions = sum(np.exp(-each.distance(cells) / 10) for each in discs)
    expected = 0.5 * roads + 0.3 * functions + 0.2 * np.exp(-lake.exterior.distance(cells) / 30)
    assert grid["activity"] == pytest.approx(expected, abs=0.005)
    assert coupling.activity_unit == "index"
    closed = shapely.contains(lake | hall, cells)
    assert np.isnan(grid["planting_rank"][closed]).all()
    assert np.nanargmin(grid["planting_rank"]) == np.argmax(grid["activity"] * grid["open_m2"])


def test_an_openstreetmap_extract_gives_what_its_layers_would(campus, tmp_path):
    hall = [(25, 25), (50, 25), (50, 50), (25, 50)]
    corners = [*ROAD.coords, *hall, (0, 0), (0, 200), (120, 160)]
    nodes = ['<node id="-{}" lon="{:.8f}" lat="{:.8f}">'.format(n, *lonlat(*xy)) for n, xy in enumerate(corners, 1)]
    nodes[-1] += '<tag k="amenity" v="cafe"/>'
    ways = {
        (1, 2): 'k="highway" v="footway"',
        (3, 4, 5, 6, 3): 'k="building" v="library"',
        (7, 8): 'k="highway" v="motorway"',
    }
    listed = (
        f'<way id="-{n}">' + "".join(f'<nd ref="-{each}"/>' for each in refs) + f"<tag {tag}/></way>"
        for n, (refs, tag) in enumerate(ways.items(), 1)
    )
    (tmp_path / "site.osm").write_text(
        f'<?xml version="1.0"?><osm version="0.6">{"</node>".join(nodes)}</node>{"".join(listed)}</osm>'
    )
    coupling, extracted = analyse(
        campus, tmp_path, "openstreetmap: site.osm\nweights: {roads: 2, functions: 1, water: 1}"
    )
    assert coupling.notes == [
        "The part `water` has no feature near the survey, so it adds next to nothing to the index."
    ]

    write_features(tmp_path / "roads.gpkg", [ROAD])
    write_features(tmp_path / "functions.gpkg", [shapely.Polygon(hall), shapely.Point(120, 160)])
    _, layered = analyse(
        campus, tmp_path, "roads: roads.gpkg\nfunctions: functions.gpkg\nweights: {roads: 2, functions: 1}"
    )
    assert extracted["activity"] == pytest.approx(0.75 * layered["activity"], abs=0.005)


def test_a_boundary_limits_the_site(campus, tmp_path):
    write_features(tmp_path / "grounds.gpkg", [shapely.box(-50, -50, 110, 50)])
    coupling, grid = analyse(campus, tmp_path, "boundary: grounds.gpkg")
    assert grid["surveyed_m2"].sum() == pytest.approx(110 * 50, rel=1e-3)
    assert coupling.trees == (AVENUE.xy_m < (110, 50)).all(axis=1).sum()


def test_controls_come_from_rasters_and_zones(campus, tmp_path):
    write_site(tmp_path)
    terrain = np.tile(np.arange(175, dtype="f4"), (200, 1))  # it lacks the eastmost cells
    write_geotiff(tmp_path / "terrain.tif", terrain[..., None], 1, north=NORTH_M + 200, nodata=-1)
    write_features(
        tmp_path / "zones.gpkg", [shapely.box(0, 0, 200, 200), shapely.box(0, 0, 75, 150)], use=["park", "homes"]
    )
    controls = "controls: {terrain: terrain.tif, zone: {file: zones.gpkg, column: use}}"
    coupling, _ = analyse(campus, tmp_path, f"roads: roads.geojson\n{controls}")
    assert list(coupling.fits.log_linear.coefficients) == ["theta0", "theta1", "theta2 terrain", "theta2 zone: homes"]
    assert (coupling.fits.cells, coupling.notes[0][:24]) == (56, "8 cell(s) are left out o")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeffTable 8\r\n\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ",").replace("1350", "1.350"),
        lambda text: (
            text.replace("1350", '"1,350"').replace("1050", "1\N{NO-BREAK SPACE}050").replace("750,", "750.0,")
        ),
        lambda text: text.replace("S1,T2", ",T2").replace("S2,T3", "s2 ,T3"),
        lambda text: "\n".join(line if "T2" not in line else line.rsplit(",", 2)[0] for line in text.split("\n")),
    ],
)
def test_counts_as_spreadsheets_save_them(tmp_path, saved):
    (tmp_path / "clean.csv").write_text(table_8(), encoding="utf-8")
    (tmp_path / "saved.csv").write_bytes(saved(table_8()).encode())
    assert read_counts(tmp_path / "saved.csv") == read_counts(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("counts.csv", "lat,lon", "lon,lat", "are they swapped"),
        ("counts.csv", ",lat,lon", ",x,y", "no column headed lat or lon"),
        ("counts.csv", "1350,45.0", "1350,4.5", "line 2: 1350 persons in 30 minutes are not 4.5"),
        ("counts.csv", "750,25.0", '"1,000",', "line 3: 1,000 persons could be read in two ways"),
        ("counts.csv", "750,25.0", "7.5,", "not a whole number"),
        ("counts.csv", "30,750", "0,750", "line 3 needs the minutes"),
        ("counts.csv", "S2,T3", "S1,T3", "S1 is at another place"),
        ("counts.csv", "S2,T3,17:10\N{EN DASH}17:40", ",,", "line 7 has no site"),
        ("activity.yaml", "roads:", "road:", "road: unknown key"),
        ("activity.yaml", "roads.geojson", "paths.geojson", "paths.geojson does not exist"),
        ("activity.yaml", "roads.geojson", "counts.csv", "not a GIS layer"),
        ("activity.yaml", "roads.geojson", "far.gpkg", "nothing near the survey"),
        ("activity.yaml", "roads.geojson", "{file: near.gpkg, class_column: type, classes: {a: 1}}", "no column type"),
        (
            "activity.yaml",
            "roads.geojson",
            "{file: near.gpkg, class_column: kind, classes: {a: 1}}",
            "no weight for 'b'",
        ),
        ("activity.yaml", "roads.geojson", "near.gpkg", "no site is near"),
        ("activity.yaml", "counts: counts.csv", "weights: {roads: 1, water: 1}", "`water` needs a `file`"),
        ("activity.yaml", "counts: counts.csv", "water: near.gpkg\nweights: {water: 1}", "none for `roads`"),
        ("activity.yaml", "counts: counts.csv", "boundary: roads.geojson", "is it a layer of polygons"),
        ("activity.yaml", "counts: counts.csv", "cell_m: 22", "multiple of 5"),
        ("roads.geojson", "{", "<", "cannot read"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(campus, tmp_path, file, old, new, cause):
    activity = write_site(tmp_path)
    write_features(tmp_path / "far.gpkg", [shapely.Point(9000, 0)])
    write_features(tmp_path / "near.gpkg", [shapely.Point(0, 0)], kind=["b"])
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(old.encode(), new.encode(), 1))
    with pytest.raises(InputError, match=cause):
        couple(campus, tmp_path / "out", activity=activity)
    assert not (tmp_path / "out").exists()


def test_the_sea_is_on_the_right_of_a_coast():
    sea_m = sea_beside(
        [shapely.LineString([(0, 0), (0, 100), (0, 100), (60, 100)]), shapely.LineString([(60, 100), (60, 300)])]
    )
    assert (
        shapely.contains_xy(sea_m, [3, 900, 63, -3, 57, 30], [50, 50, 200, 50, 200, 103]).tolist()
        == [True] * 3 + [False] * 3
    )


def test_features_count_alike_however_they_are_drawn():
    places_m, halls_m = np.array([(0.0, 0), (100, 0), (200, 0)]), shapely.buffer(shapely.points([(0, 0), (200, 0)]), 9)
    road_m, stub_m = shapely.LineString([(0, -50), (0, 50)]), shapely.LineString([(0, 5), (0, 5)])

    def index(name, *shapes_m):
        features = Features(np.array(shapes_m, object), np.ones(len(shapes_m)), 30, plantable=False)
        return ActivityIndex({name: features}, {name: 1}, places_m).of_cells

    assert index("functions", shapely.multipolygons(halls_m)) == pytest.approx(index("functions", *halls_m))
    assert index("roads", road_m, stub_m) == pytest.approx(index("roads", road_m))
