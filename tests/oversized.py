"""Input past each limit, for tests and benchmarks. It is cheap to make: headers, sparse files and runs of zeros."""

import io
import json
import shutil
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.transform import from_origin

from tests.rasters import NORTH_M, WEST_M
from treescout.edge.bundle import DEFAULT_BUNDLE, HEAD, Bundle
from treescout.edge.images import encode_jpeg

MB = 1 << 20
JPEG = encode_jpeg(np.zeros((240, 320, 3), np.uint8))
XMP_TAG = 700


def write(path, content, size=None):
    """Zeros, which take no room on the disk, make up the size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.truncate(size)
    return path


def jpeg_claiming(side_px):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", side_px, side_px) + JPEG[at + 4 :]


def jpeg_with_exif(size):
    return JPEG[:2] + b"\xff\xe1\xff\xffExif".ljust(65537, b"\0") * (size >> 16) + JPEG[2:]


def tiff(path, side_px=256, xmp=b"<x/> ", xmp_bytes=0):
    plain = {256: side_px, 257: side_px, 258: 8, 259: 8, 262: 2, 273: 8, 277: 3, 278: side_px, 279: 1}
    start, xmp_bytes = 26 + 12 * len(plain), xmp_bytes or len(xmp)
    entries = [(tag, 4, 1, value) for tag, value in plain.items()] + [(XMP_TAG, 1, xmp_bytes, start)]
    directory = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return write(path, b"II*\0" + struct.pack("<IH", 8, len(entries)) + directory + bytes(4) + xmp, start + xmp_bytes)


def black_png(side_px):
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", side_px, side_px, 1, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes((side_px // 8 + 1) * side_px), 1),
        b"IEND",
    )
    packed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


def empty_geotiff(path, side_px, block_px):
    shape = {"width": side_px, "height": side_px, "count": 3, "blockxsize": block_px, "blockysize": block_px}
    place = {"crs": "EPSG:32632", "transform": from_origin(WEST_M, NORTH_M, 0.1, 0.1)}
    layout = {"tiled": True, "sparse_ok": True, "compress": "deflate", "bigtiff": "yes"}
    rasterio.open(path, "w", driver="GTiff", dtype="uint8", **shape, **place, **layout).close()
    return path


def video(path, side_px=None):
    """Of one small frame, whose header may claim another size."""
    writer = cv2.VideoWriter(str(path), cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    writer.write(np.zeros((240, 320, 3), np.uint8))
    writer.release()
    if side_px:
        data = path.read_bytes().replace(struct.pack("<II", 320, 240), struct.pack("<II", side_px, side_px))
        write(path, data.replace(struct.pack(">HH", 240, 320), struct.pack(">HH", side_px, side_px)))
    return path


def laughs(form):
    """Each line is nine of the line before."""
    lines = (f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}" for n in range(12))
    return "\n".join(["a0: &a0 {x: 1}", *lines])


def crops(folder, content, size=None):
    """Two species of three trees each, and one more picture."""
    for number in range(6):
        write(folder / f"crops/{'ab'[number % 2]}/{number}.jpg", JPEG + bytes([number]))
    return write(folder / "crops/a/large.png", content, size).parents[1]


def coco(folder, image):
    write(folder / "a.png", image)
    content = {"images": [{"id": 1, "file_name": "a.png", "gsd_m": 0.1}], "annotations": []}
    return write(folder / "annotations.json", json.dumps(content))


def bundle_with_head(folder, content, size=None):
    model = shutil.copytree(DEFAULT_BUNDLE, folder / "model")
    write(model / HEAD, content, size)
    return model if size else Bundle.seal(model, Bundle.open().manifest).folder


def npz_of_zeros(size, stated=None):
    with (
        zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("weights.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (stated or size,)})
        for _ in range(size // MB):
            file.write(bytes(MB))
    return stored.getvalue()


@dataclass(frozen=True)
class Inputs:
    """Each method writes files, and gives the arguments of the command that reads them."""

    folder: Path

    def still(self, content, size=None):
        return "run", write(self.folder / "a.jpg", content, size)

    def tiff(self, **layout):
        return "run", tiff(self.folder / "a.tif", **layout)

    def geotiff(self, side_px, block_px):
        return "run", empty_geotiff(self.folder / "a.tif", side_px, block_px)

    def video(self, side_px):
        write(self.folder / "a.srt", "1\n00:00:00,000 --> 00:00:01,000\n[latitude: 45.000001] [longitude: 9.000001]\n")
        return "run", video(self.folder / "a.avi", side_px)

    def config(self, content, size=None):
        return *self.still(JPEG), "--config", write(self.folder / "c.yaml", content, size)

    def telemetry(self, name, content, size=None):
        source = ("run", video(self.folder / "a.avi")) if name.endswith(".srt") else self.still(JPEG)
        return *source, "--telemetry", write(self.folder / name, content, size)

    def survey(self, text):
        return "simulate", "--config", write(self.folder / "s.yaml", text)

    def head(self, content, size=None):
        return "classify", crops(self.folder, JPEG), "--model", bundle_with_head(self.folder, content, size)


NESTED_XMP = b'<r:RDF xmlns:r="r">' + b"<r:RDF>" * 50_000 + b"</r:RDF>" * 50_001

# What is too large: the words that refuse it, and how to make it.
CASES = {
    "still, 3,600 MP in 900 MB": ("250 megapixels", lambda make: make.still(jpeg_claiming(60_000), 900 * MB)),
    "still, 2 GB": ("1 GB", lambda make: make.still(JPEG, 2048 * MB)),
    "still, 900 MB of zeros for a header": ("damaged", lambda make: make.still(JPEG[:20], 900 * MB)),
    "still, 32 MB of EXIF": ("8 MB", lambda make: make.still(jpeg_with_exif(32 * MB))),
    "TIFF still, 10,000 MP": ("250 megapixels", lambda make: make.tiff(side_px=100_000)),
    "TIFF still, 2 MB of XMP": ("1 MB", lambda make: make.tiff(xmp_bytes=2 * MB)),
    "TIFF still, 900 MB of XMP": ("64 MB", lambda make: make.tiff(xmp_bytes=900 * MB)),
    "TIFF still, XMP 50,000 deep": ("32 levels", lambda make: make.tiff(xmp=NESTED_XMP)),
    "video, 256 MP": ("50 megapixels", lambda make: make.video(16_000)),
    "GeoTIFF, a million MP": ("100 gigapixels", lambda make: make.geotiff(1_000_000, 4096)),
    "GeoTIFF, blocks of 1.7 GB": ("512 MB", lambda make: make.geotiff(24_000, 24_000)),
    "config, 2 GB": ("1 MB", lambda make: make.config("", 2048 * MB)),
    "config, 500,000 deep": ("32 levels", lambda make: make.config("[" * 500_000)),
    "config, 500,000 values": ("20,000 values", lambda make: make.config(f"rgb_bands: [{'1,' * 500_000}]")),
    "config, aliases of aliases": ("20,000 values", lambda make: make.config(laughs("[%s]"))),
    "config, merges of merges": ("20,000 values", lambda make: make.config(laughs("{<<: [%s]}"))),
    "config, an alias in itself": ("20,000 values", lambda make: make.config("mount: &a [*a]")),
    "CSV, 2 GB": ("256 MB", lambda make: make.telemetry("a.csv", "", 2048 * MB)),
    "CSV, 20 million lines": ("5,000,000 lines", lambda make: make.telemetry("a.csv", "file,lat,lon" + "\n" * 20 * MB)),
    "subtitles, 2 GB": ("256 MB", lambda make: make.telemetry("a.srt", "", 2048 * MB)),
    "subtitles, 10 million lines": ("5,000,000 lines", lambda make: make.telemetry("a.srt", "1\n" * 10 * MB)),
    "log, 2 GB": ("1024 MB", lambda make: make.telemetry("a.tlog", "", 2048 * MB)),
    "crop to classify, 576 MP": ("50 megapixels", lambda make: ("classify", crops(make.folder, black_png(24_000)))),
    "crop to teach, 3,600 MP": ("50 megapixels", lambda make: ("teach", crops(make.folder, jpeg_claiming(60_000)))),
    "crop to teach, 2 GB": ("128 MB", lambda make: ("teach", crops(make.folder, JPEG, 2048 * MB))),
    "crop to calibrate, 576 MP": (
        "50 megapixels",
        lambda make: ("calibrate", write(make.folder / "a.png", black_png(24_000))),
    ),
    "COCO image, 576 MP": ("250 megapixels", lambda make: ("evaluate", coco(make.folder, black_png(24_000)))),
    "COCO file, 2 GB": ("256 MB", lambda make: ("evaluate", write(make.folder / "a.json", "", 2048 * MB))),
    "park, 100 km": ("size_m", lambda make: make.survey("size_m: [100000, 100000]")),
    "simulated still, 10,000 MP": ("image_px", lambda make: make.survey("image_px: [100000, 100000]")),
    "survey, a million stills": (
        "20,000",
        lambda make: make.survey("{size_m: [2000, 2000], height_m: 30, overlap: 0.95}"),
    ),
    "head, 2 GB": ("256 MB", lambda make: make.head("", 2048 * MB)),
    "head, 300 MB unpacked": ("256 MB", lambda make: make.head(npz_of_zeros(300 * MB))),
    "head, claiming 1 TB": ("damaged", lambda make: make.head(npz_of_zeros(MB, 1 << 40))),
}
