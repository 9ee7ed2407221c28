"""Large inputs, made once and kept in pytest's cache. No default was tuned on them."""

import shutil

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin
from rasterio.windows import Window

from tests.rasters import NORTH_M, WEST_M
from treescout.edge.files import staged
from treescout.simulation.park import make_park
from treescout.workflows import Survey, simulate

NOISE, QUALITY = 2.0, 95  # these files are smaller for their pixels than Brighton's, and so quicker to open
FILMED = Survey(seed=11, size_m=(130, 70), image_px=(1920, 1080), video_hz=30, speed_m_s=10)
PARK_PX = 4000  # 200 m at 5 cm


@pytest.fixture(scope="session")
def kept(pytestconfig, timed):
    def keep(name, make):
        path = pytestconfig.cache.mkdir("inputs") / name
        if not path.exists():
            with staged(path) as draft:
                make(draft)
        return path

    return keep


def photographed(folder, size_px, **survey):
    """A simulated survey, enlarged to a real camera's pixels and given a sensor's noise."""
    small_px = 1824, round(1824 * size_px[1] / size_px[0])
    simulate(folder, Survey(image_px=small_px, overlap=0.75, gps_noise_m=1, yaw_noise_deg=2, **survey))
    noise = np.random.default_rng(0).standard_normal((*size_px[::-1], 3), np.float32) * NOISE
    for number, path in enumerate(sorted((folder / "images").iterdir())):
        small = Image.open(path)
        large = cv2.resize(np.asarray(small), size_px, interpolation=cv2.INTER_CUBIC)
        large = cv2.add(large, np.roll(noise, 97 * number, axis=0), dtype=cv2.CV_8U)
        Image.fromarray(large).save(path, quality=QUALITY, subsampling=1, exif=small.getexif(), xmp=small.info["xmp"])


@pytest.fixture(scope="session")
def survey(kept):
    """20 megapixels and a hectare a frame."""
    return kept("survey", lambda to: photographed(to, (5472, 3648), seed=41, size_m=(190, 130), height_m=82)) / "images"


@pytest.fixture(scope="session")
def forest(kept):
    """20 megapixels, with hundreds of crowns in each frame."""
    settings = {"seed": 42, "size_m": (220, 170), "height_m": 120, "trees_per_ha": 500}
    return kept("forest", lambda to: photographed(to, (5472, 3648), **settings)) / "images"


@pytest.fixture(scope="session")
def large_stills(kept):
    """45 megapixels."""
    return kept("45mp", lambda to: photographed(to, (8192, 5460), seed=43, size_m=(150, 110), height_m=90)) / "images"


@pytest.fixture(scope="session")
def orthomosaic(kept):
    """Makes a compressed GeoTIFF at 5 cm, of so many parks across and down, in tiles or in strips of whole rows."""

    def write(path, across, down, tiled):
        park = np.moveaxis(make_park((200, 200), seed=12, gsd_m=0.05).orthophoto()[..., ::-1], 2, 0)
        grid = {"crs": "EPSG:32632", "transform": from_origin(WEST_M, NORTH_M, 0.05, 0.05)}
        layout = {"tiled": tiled, "compress": "deflate", "zlevel": 1, "predictor": 2, "bigtiff": "if_safer"}
        with rasterio.open(
            path, "w", "GTiff", across * PARK_PX, down * PARK_PX, 3, dtype="uint8", **grid, **layout
        ) as file:
            for row in range(down):
                file.write(np.tile(park, across), window=Window(0, row * PARK_PX, across * PARK_PX, PARK_PX))

    def make(across, down, tiled=True):
        return kept(f"{across}x{down}-{'tiles' if tiled else 'strips'}.tif", lambda to: write(to, across, down, tiled))

    return make


@pytest.fixture(scope="session")
def film(kept):
    """1080p at 30 frames a second."""
    pytest.importorskip("av", reason="needs the rehearsal extra")
    return kept("film", lambda to: simulate(to, FILMED, video=True))


@pytest.fixture(scope="session")
def film_4k(kept, film):
    """The first 25 seconds of that film, enlarged."""
    from treescout.simulation.recording import write_video

    def enlarge(folder):
        shutil.copytree(film / "video", folder)
        video = cv2.VideoCapture(str(film / "video/flight.mp4"))
        images = (cv2.resize(video.read()[1], (3840, 2160)) for _ in range(25 * FILMED.video_hz))
        write_video(folder / "flight.mp4", images, FILMED.video_hz, lambda done: None)
        config = (folder / "config.yaml").read_text()
        (folder / "config.yaml").write_text(config.replace("camera:\n", "camera:\n  video_start_s: 0\n"))

    return kept("film-4k", enlarge)
