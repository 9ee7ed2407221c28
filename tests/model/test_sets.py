"""Reading labels as people make them, and splitting them."""

import json

import numpy as np
import pytest
import shapely
from pyproj import Transformer

from tests.rasters import NORTH_M, WEST_M, write_geotiff
from tests.training_data import CREDIT, write_layer
from treescout.edge.errors import InputError
from treescout.edge.images import encode_jpeg
from treescout.model.finder.coco import read_coco, write_coco
from treescout.model.finder.sets import read_set, split_set
from treescout.model.recipes import CrownSet, Labels

IMAGE = {"id": 1, "file_name": "a.jpg", "gsd_m": 0.1}
BOX = {"image_id": 1, "bbox": [10, 20, 30, 40]}
CROWNS_M = shapely.buffer(shapely.points([(WEST_M + x, NORTH_M - y) for x in (8, 30, 52) for y in (8, 30, 52)]), 3)


def coco(folder, images=(IMAGE,), annotations=(BOX,)):
    (folder / "a.jpg").write_bytes(encode_jpeg(np.zeros((80, 100, 3), np.uint8)))
    (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder / "labels.json"


@pytest.fixture
def mosaic(tmp_path):
    write_geotiff(tmp_path / "ortho.tif", np.full((1200, 1200, 3), 90, np.uint8), gsd=0.05)
    return tmp_path


def read_mosaic(folder, crowns="crowns.gpkg", **keys):
    (window,) = read_set(Labels(path="ortho.tif", crowns=crowns, **keys), folder, 0.1)
    return window


def test_coco_as_labelling_tools_export_it(tmp_path):
    masked = {**BOX, "image_id": "1", "segmentation": {"counts": "0", "size": [80, 100]}}
    crossed = {**BOX, "segmentation": [[0, 0, 30, 30, 30, 0, 0, 20]]}
    empty, crowd = {**BOX, "bbox": [5, 5, 0, 0]}, {**BOX, "bbox": [60, 0, 40, 40], "iscrowd": 1}
    (read,) = read_coco(coco(tmp_path, [{"id": 1, "file_name": "a.jpg"}], [masked, crossed, empty, crowd]), 0.05)
    assert (read.gsd_m, read.outlined.tolist()) == (0.05, [False, True])
    assert read.crowns_px[0].bounds == pytest.approx((10, 20, 40, 60))
    assert read.crowns_px[1].is_valid
    assert read.answers_for(shapely.box([75, 75], [15, 60], [85, 85], [25, 70])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("images", "annotations", "message"),
    [
        ([{"id": 1, "file_name": "a.jpg"}], [BOX], "has no gsd_m"),
        ([{**IMAGE, "gsd_m": 10}], [BOX], "gsd_m is in metres"),
        ([{**IMAGE, "width": 200, "height": 160}], [BOX], "labelled at 200 x 160"),
        ([{**IMAGE, "file_name": "b.jpg"}], [BOX], "cannot read .*b.jpg"),
        ([IMAGE, IMAGE], [BOX], "same id"),
        ([IMAGE], [{**BOX, "image_id": 2}], "which no image has"),
        ([IMAGE], [{**BOX, "bbox": [1, 2, 3]}], "annotations.0.bbox"),
    ],
)
def test_faulty_coco_names_its_fault(tmp_path, images, annotations, message):
    with pytest.raises(InputError, match=message):
        read_coco(coco(tmp_path, images, annotations))


def test_coco_survives_a_round_trip(mosaic):
    write_layer(mosaic / "crowns.gpkg", [*CROWNS_M[:4], *shapely.envelope(CROWNS_M[4:])])
    window = read_mosaic(mosaic)
    write_coco([window], mosaic / "out", "")
    (again,) = read_coco(mosaic / "out")
    assert np.array_equal(again.image, window.image)
    assert again.outlined.tolist() == window.outlined.tolist() == [True] * 4 + [False] * 5
    assert (
        shapely.hausdorff_distance([*again.crowns_px, again.area_px], [*window.crowns_px, window.area_px]).max() < 0.2
    )


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", 32632), ("a.shp", 3857), ("a.geojson", 4326)])
def test_a_layer_lands_on_the_mosaic_whatever_its_format_and_projection(mosaic, name, crs):
    project = Transformer.from_crs(32632, crs, always_xy=True).transform
    write_layer(mosaic / name, shapely.transform(CROWNS_M, project, interleaved=False), f"EPSG:{crs}")
    window = read_mosaic(mosaic, name)
    assert shapely.area(window.crowns_px) * window.gsd_m**2 == pytest.approx(shapely.area(CROWNS_M), rel=1e-3)
    assert window.crowns_px[0].bounds == pytest.approx((50, 50, 110, 110), abs=0.1)


def test_a_row_without_a_shape_is_passed_over_unless_it_may_be_garbled(mosaic):
    for name in ("a.gpkg", "a.geojson"):
        write_layer(mosaic / name, [None, *CROWNS_M])
    assert len(read_mosaic(mosaic, "a.gpkg").crowns_px) == len(CROWNS_M)
    with pytest.raises(InputError, match="feature 1 has no readable geometry"):
        read_mosaic(mosaic, "a.geojson")


def test_only_the_given_area_counts(mosaic):
    write_layer(mosaic / "crowns.gpkg", CROWNS_M)
    write_layer(mosaic / "crowns.gpkg", [shapely.box(WEST_M, NORTH_M - 60, WEST_M + 20, NORTH_M)], layer="plot")
    with pytest.raises(InputError, match="has the layers crowns, plot; choose one"):
        read_mosaic(mosaic)
    window = read_mosaic(mosaic, layer="crowns", area="crowns.gpkg", area_layer="plot")
    assert window.answers_for(window.crowns_px).sum() == 3


@pytest.mark.parametrize(
    ("shapes", "crs", "message"),
    [
        (shapely.centroid(CROWNS_M), "EPSG:32632", "holds a Point"),
        (CROWNS_M, "EPSG:32633", "no crown of .* lies on"),
        (CROWNS_M, "EPSG:4326", "not on the Earth"),
        ([], "EPSG:32632", "holds no polygon"),
    ],
)
def test_a_faulty_layer_names_its_fault(mosaic, shapes, crs, message):
    write_layer(mosaic / "crowns.gpkg", shapes, crs)
    with pytest.raises(InputError, match=message):
        read_mosaic(mosaic)


def test_one_mosaic_is_split_by_ground(mosaic):
    write_layer(mosaic / "crowns.gpkg", CROWNS_M)
    parts = split_set(CrownSet(path="ortho.tif", crowns="crowns.gpkg", validation=0.3, **CREDIT), mosaic, 0.1)
    counts = [sum(each.answers_for(each.crowns_px).sum() for each in part) for part in parts]
    assert sum(counts) == len(CROWNS_M)
    assert 0 < counts[1] < counts[0]


def test_a_validation_site_stays_out_of_training(tmp_path):
    path = coco(tmp_path, [{**IMAGE, "id": number, "site": "ab"[number % 2], "group": number} for number in range(4)])
    training, held_out = split_set(CrownSet(path=path, validation_sites=["b"], **CREDIT), tmp_path, 0.1)
    assert [[each.site for each in part] for part in (training, held_out)] == [["a", "a"], ["b", "b"]]
    with pytest.raises(InputError, match="has the site c"):
        split_set(CrownSet(path=path, validation_sites=["c"], **CREDIT), tmp_path, 0.1)
