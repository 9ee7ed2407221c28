import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from treescout.edge.config import Config
from treescout.edge.images import REDUCTIONS, decode_image, encode_jpeg
from treescout.edge.sources.stills import StillsSource


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_a_jpeg_has_opencvs_pixels_at_each_scale(park, reduction):
    jpeg = encode_jpeg(park.orthophoto()[:301, :403])
    flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{reduction}", cv2.IMREAD_COLOR)
    image, expected = decode_image(jpeg, reduction), cv2.imdecode(np.frombuffer(jpeg, np.uint8), flag)
    assert image.shape == expected.shape
    assert cv2.absdiff(image, expected).mean() < 0.5


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_reduced_jpeg_shows_the_whole_picture(park, reduction):
    picture = park.orthophoto()[:400, :480]
    image = decode_image(encode_jpeg(picture), reduction)
    assert image.shape[:2] == (round(400 / reduction), round(480 / reduction))
    assert cv2.absdiff(image, cv2.resize(picture, image.shape[1::-1], interpolation=cv2.INTER_AREA)).mean() < 4


def test_stray_bytes_between_a_jpegs_segments_do_no_harm(park):
    jpeg = encode_jpeg(park.orthophoto()[:64, :64])
    assert cv2.absdiff(decode_image(jpeg.replace(b"\xff\xda", b"\0\0\xff\xda")), decode_image(jpeg)).mean() < 0.5


def test_a_jpeg_with_a_rare_sampling_of_colour_is_decoded():
    """4:4:1, as a 4:1:1 file becomes when it is rotated without loss."""
    grey = np.full((8, 8, 3), 128, np.uint8)
    jpeg = cv2.imencode(".jpg", grey, (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411))[1]
    changed = jpeg.tobytes().replace(b"\x03\x01\x41\x00", b"\x03\x01\x14\x00")
    assert changed != jpeg.tobytes()
    assert np.array_equal(decode_image(changed), grey)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_a_still_is_read_as_the_sensor_recorded_it(flight, tmp_path, suffix, orientation):
    with Image.open(min((flight / "images").iterdir())) as still:
        exif, recorded = still.getexif(), np.asarray(still)[..., ::-1]
        exif[ExifTags.Base.Orientation] = orientation
        if suffix == ".tif":
            exif[ExifTags.Base.XMLPacket] = still.info["xmp"]
        still.save(path := tmp_path / f"a{suffix}", exif=exif, xmp=still.info["xmp"])
    frame = StillsSource(tmp_path, [path], Config(), detail_gsd_m=0).load(path.name)
    assert tuple(frame.placement.size_px) == recorded.shape[1::-1]
    assert cv2.absdiff(frame.image, recorded).mean() < 5
