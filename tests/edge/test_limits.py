"""Input past a limit is refused by name. benchmarks/test_limits.py measures what that costs."""

from threading import Event

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from tests.oversized import CASES, JPEG, MB, Inputs, jpeg_claiming, jpeg_with_exif, tiff, write
from treescout.calibration.crop_files import CROP_SUFFIXES, list_examples, read_crop
from treescout.edge.bundle import Bundle
from treescout.edge.config import Config
from treescout.edge.documents import read_yaml, settings
from treescout.edge.errors import InputError
from treescout.edge.headers import require_picture_within
from treescout.edge.metadata import read_metadata
from treescout.edge.sources.discovery import open_flight
from treescout.edge.sources.tiff_tags import has_too_many_tags
from treescout.model.finder.coco import read_coco
from treescout.workflows import simulate


def read(bundle, out, command, source, option=None, file=None):
    """What the command reads, without loading the networks."""
    if command == "run":
        config = settings(file if option == "--config" else None, Config)
        telemetry = file if option == "--telemetry" else None
        for skipped in filter(
            None, open_flight(source, config, bundle.manifest, Event(), telemetry=telemetry).frames()
        ):
            raise InputError(skipped.reason)
    elif command == "simulate":
        simulate(out, option)
    elif command == "evaluate":
        read_coco(source)
    elif option == "--model":
        Bundle.open(file).head()
    else:
        for path in list_examples(source)[1] if source.is_dir() else [source]:
            read_crop(path)


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_by_name(bundle, tmp_path, case):
    words, make = CASES[case]
    arguments = make(Inputs(tmp_path))
    with pytest.raises(InputError) as refusal:
        read(bundle, tmp_path / "out", *arguments)
    assert words in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("suffix", CROP_SUFFIXES)
def test_pixels_are_counted_from_the_header_in_every_format(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", cv2.imencode(suffix, np.zeros((20, 30, 3), np.uint8))[1].tobytes())
    require_picture_within(path, MB, 600)
    with pytest.raises(InputError, match="megapixels"):
        require_picture_within(path, MB, 599)


def test_metadata_within_the_limits_is_read(tmp_path):
    for path in (write(tmp_path / "a.jpg", jpeg_with_exif(2 * MB)), tiff(tmp_path / "a.tif", xmp_bytes=MB)):
        with path.open("rb") as file:
            assert read_metadata(file).bands == 3


@pytest.mark.filterwarnings("error")
def test_a_still_of_200_megapixels_is_read_and_pillow_keeps_its_own_limit(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    for path in (write(tmp_path / "a.jpg", jpeg_claiming(14_200)), tiff(tmp_path / "a.tif", side_px=14_200)):
        with path.open("rb") as file:
            assert read_metadata(file).size_px == (14_200, 14_200)
    assert limit is not None
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("bigtiff", ["no", "yes"])
def test_tags_are_sized_in_every_layout_of_tiff(tmp_path, monkeypatch, order, bigtiff):
    path = tmp_path / "a.tif"
    with rasterio.open(path, "w", "GTiff", 8, 8, 1, dtype="uint8", bigtiff=bigtiff, endianness=order) as file:
        file.update_tags(history="x" * 20_000)
    for limit in (19_000, 21_000):
        monkeypatch.setattr("treescout.edge.sources.tiff_tags.MAX_TAG_BYTES", limit)
        assert has_too_many_tags(path) == (limit < 20_000)


def test_a_file_that_is_no_tiff_has_no_tags(tmp_path):
    assert not has_too_many_tags(write(tmp_path / "a.tif", b"Text\0\0\0\x08" + b"\xff" * 1000, 100 * MB))


def test_the_pixels_do_not_count_as_metadata(tmp_path):
    with write(tmp_path / "a.jpg", JPEG, 100 * MB).open("rb") as file:
        assert read_metadata(file).size_px == (320, 240)


def test_aliases_within_the_limit_are_read(tmp_path):
    path = write(tmp_path / "c.yaml", "a: &a {x: [1, 2]}\nb: {<<: *a, y: 3}\nc: *a")
    assert read_yaml(path) == {"a": {"x": [1, 2]}, "b": {"x": [1, 2], "y": 3}, "c": {"x": [1, 2]}}
