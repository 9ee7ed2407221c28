import shutil

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer
from rasterio.warp import Resampling, calculate_default_transform, reproject

from tests.rasters import NORTH_M, WEST_M, read_layer, write_geotiff
from treescout.edge.matching import tally_matches
from treescout.edge.sources.discovery import open_source
from treescout.simulation.park import make_park
from treescout.workflows import Config, InputError, run


def crowns_in(source):
    out = source.with_name(f"{source.stem}-out")
    run(source, out, precision="fp32", engine="onnxruntime")
    trees = read_layer(out)
    to_utm = Transformer.from_crs(trees["crs"], 32632, always_xy=True)
    return shapely.transform(trees["geometry"], lambda xy: np.column_stack(to_utm.transform(*xy.T)))


@pytest.fixture(scope="module")
def image():
    return make_park((80, 60), seed=5, gsd_m=0.1, trees_per_ha=70).orthophoto().clip(1, 254)


@pytest.fixture(scope="module")
def clean(image, tmp_path_factory):
    crowns = crowns_in(write_geotiff(tmp_path_factory.mktemp("clean") / "clean.tif", image))
    assert len(crowns) > 20
    return crowns


def collar(image, value):
    return np.pad(image, [(70, 45), (130, 20), (0, 0)][: image.ndim], constant_values=value)


SHIFTED = {"west": WEST_M - 13, "north": NORTH_M + 7}
FORMS = {
    "16 bits": lambda image: (image.astype(np.uint16) * 257, {}),
    "12 bits in 16": lambda image: (np.uint16(image * (4095 / 255)), {}),
    "8 bits in 16": lambda image: (image.astype(np.uint16), {}),
    "floats to 1": lambda image: (np.float32(image / 255), {}),
    "floats to 255": lambda image: (np.float64(image), {}),
    "nodata 0": lambda image: (collar(image, 0), {"nodata": 0, **SHIFTED}),
    "nodata 255": lambda image: (collar(image, 255), {"nodata": 255, **SHIFTED}),
    "nodata -9999": lambda image: (collar(np.float32(image / 255), -9999), {"nodata": -9999, **SHIFTED}),
    "NaN": lambda image: (collar(np.float32(image / 255), np.nan), SHIFTED),
    "alpha": lambda image: (
        collar(image, 90),
        {"alpha": collar(np.full(image.shape[:2], 255, np.uint8), 0), **SHIFTED},
    ),
    "finer": lambda image: (image.repeat(4, axis=0).repeat(4, axis=1), {"gsd": 0.025, "tiled": True}),
    "south up": lambda image: (image[::-1], {"transform": rasterio.Affine(0.1, 0, WEST_M, 0, 0.1, NORTH_M - 60)}),
    "in feet": lambda image: (
        image,
        {
            "crs": "+proj=utm +zone=32 +datum=WGS84 +units=ft",
            "gsd": 0.1 / 0.3048,
            "west": WEST_M / 0.3048,
            "north": NORTH_M / 0.3048,
        },
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_another_form_of_the_same_pixels_gives_the_same_trees(image, clean, tmp_path, form):
    pixels, profile = FORMS[form](image)
    assert tally_matches(crowns_in(write_geotiff(tmp_path / "form.tif", pixels, **profile)), clean, 0.97).f1 == 1


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_reprojected_raster_gives_the_same_trees(image, clean, tmp_path, crs):
    with rasterio.open(write_geotiff(tmp_path / "utm.tif", image)) as utm:
        transform, width, height = calculate_default_transform(utm.crs, crs, 1200, 900, *utm.bounds)
        rgb = np.zeros((3, height, width), np.uint8)
        reproject(rasterio.band(utm, [1, 2, 3]), rgb, dst_transform=transform, dst_crs=crs, resampling=Resampling.cubic)
    path = write_geotiff(tmp_path / "warped.tif", cv2.merge(list(rgb[::-1])), crs=crs, transform=transform, nodata=0)
    assert tally_matches(crowns_in(path), clean, 0.7).f1 > 0.94


def test_a_crown_on_the_seam_of_two_files_comes_out_once_and_whole(image, clean, tmp_path):
    largest = max(clean, key=shapely.area).centroid
    seam = round((largest.x - WEST_M) * 10)
    write_geotiff(tmp_path / "tiles/west.tif", image[:, :seam])
    write_geotiff(tmp_path / "tiles/east.tif", image[:, seam:], west=WEST_M + seam / 10)
    assert tally_matches(crowns_in(tmp_path / "tiles"), clean, 0.9).f1 == 1


def test_a_crown_on_the_seam_of_two_windows_comes_out_once_and_whole(image, clean, tmp_path):
    # The file's middle, where it is cut in two, runs through the largest crown.
    seam = round((max(clean, key=shapely.area).centroid.x - WEST_M) * 10)
    wide = np.pad(image, [(0, 0), (1000 - seam, 200 + seam), (0, 0)])
    path = write_geotiff(tmp_path / "wide.tif", wide, west=WEST_M - (1000 - seam) / 10, nodata=0)
    assert tally_matches(crowns_in(path), clean, 0.9).f1 == 1
    assert read_layer(tmp_path / "wide-out", "frames")["frame"].tolist() == ["wide.tif#0", "wide.tif#1"]


def test_observations_are_in_the_files_own_pixels(image, tmp_path):
    crowns = crowns_in(write_geotiff(tmp_path / "fine.tif", cv2.resize(image, None, fx=2.5, fy=2.5), gsd=0.04))
    seen = read_layer(tmp_path / "fine-out", "observations")
    assert shapely.contains_xy(
        crowns[seen["tree_id"] - 1], WEST_M + 0.04 * seen["px"], NORTH_M - 0.04 * seen["py"]
    ).all()


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"gsd": 0.6}, "60 cm a pixel, and the limit for finding crowns is 25 cm"),
        ({"crs": None}, "no coordinate reference system"),
        ({"crs": "EPSG:4326"}, "not on the Earth"),
        ({"nodata": 77}, "every pixel is nodata"),
    ],
)
def test_an_unusable_raster_is_refused_with_its_cause(tmp_path, profile, message):
    with pytest.raises(InputError, match=message):
        run(write_geotiff(tmp_path / "bad.tif", np.full((200, 200, 3), 77, np.uint8), **profile), tmp_path / "out")


def test_bad_files_among_good_ones_are_skipped(image, tmp_path):
    folder = tmp_path / "mosaic"
    whole = write_geotiff(folder / "ortho.tif", image).read_bytes()
    (folder / "cut.tif").write_bytes(whole[: len(whole) // 2])
    (folder / "preview.jpg").write_bytes(cv2.imencode(".jpg", image)[1])
    write_geotiff(folder / "dsm.tif", np.float32(image[..., :1]))
    write_geotiff(folder / "zanzibar.tif", image, crs="EPSG:32737")
    summary = run(folder, tmp_path / "out")
    assert summary.frames_used == 1
    reasons = {each.frame: each.reason for each in summary.skipped}
    for name, cause in {
        "cut.tif": "cannot be read",
        "preview.jpg": "GeoTIFF",
        "dsm.tif": "1 band",
        "zanzibar.tif": "too far",
    }.items():
        assert cause in reasons[name]


def test_no_trees_comes_with_reasons(tmp_path):
    summary = run(write_geotiff(tmp_path / "snow.tif", np.full((300, 300, 3), 240, np.uint8)), tmp_path / "out")
    assert summary.trees == len(read_layer(tmp_path / "out")["tree_id"]) == 0
    assert "No trees were found" in summary.notes[0]


@pytest.mark.parametrize(("dtype", "white"), [("float32", 1.2), ("float32", 50), ("float32", 0.15), ("uint16", 19_000)])
def test_an_odd_white_level_still_gives_the_trees(image, clean, tmp_path, dtype, white):
    path = write_geotiff(tmp_path / "odd.tif", (image / 255 * white).astype(dtype))
    assert tally_matches(crowns_in(path), clean, 0.5).f1 > 0.9


@pytest.mark.parametrize("west", [179.9996, 200])
def test_longitudes_past_180(image, tmp_path, west):
    path = write_geotiff(tmp_path / "far.tif", image, gsd=9e-7, west=west, north=1, crs="EPSG:4326")
    assert run(path, tmp_path / "out").trees > 20


def test_the_config_can_name_the_bands(image, clean, tmp_path):
    path = write_geotiff(tmp_path / "five.tif", np.dstack([image[..., :2] // 3, image[..., ::-1]]).astype(np.uint16))
    with pytest.raises(InputError, match="rgb_bands"):
        run(path, tmp_path / "out")
    run(path, tmp_path / "out", config=Config(rgb_bands=(3, 2, 1)), engine="onnxruntime", precision="fp32")
    assert tally_matches(read_layer(tmp_path / "out")["geometry"], clean, 0.97).f1 == 1


def test_an_orthomosaic_among_stills_is_skipped_as_such(image, flight, tmp_path):
    write_geotiff(tmp_path / "card/ortho.tif", image)
    shutil.copy(flight / "images/DJI_0001.JPG", tmp_path / "card")
    assert "among stills" in run(tmp_path / "card", tmp_path / "out").skipped[0].reason


def test_long_strips_give_the_same_windows_as_tiles(image, bundle, tmp_path):
    pixels = np.tile(image, (3, 4, 1))
    alpha = np.where(np.arange(pixels.shape[1]) % 500 < 40, 0, np.full(pixels.shape[:2], 255, np.uint8))
    strips, tiles = (
        open_source(
            write_geotiff(tmp_path / f"{tiled}.tif", pixels, alpha=alpha, tiled=tiled), Config(), bundle.manifest
        )
        for tiled in (False, True)
    )
    assert (strips.most_readers, tiles.most_readers, len(strips.names)) == (1, 2, 4)
    assert all(np.array_equal(a.image, b.image) for a, b in zip(strips.frames(), tiles.frames(), strict=True))
