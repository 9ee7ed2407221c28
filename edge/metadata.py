"""What a picture's header says: its size, and a still's EXIF and XMP as one flat table of tags."""

import io
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from treescout.edge.errors import IncompleteFileError, InputError, UnusableFrameError
from treescout.edge.files import open_within

MAX_METADATA_BYTES = 8 << 20
MAX_HEADER_READS = 100_000  # Pillow looks for a JPEG's next marker a byte at a time
MAX_XMP_BYTES, MAX_XMP_NESTING = 1 << 20, 32
GEO_KEYS = 34735

_STILL_FORMATS: dict[bytes, Any] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
}
_PICTURE_FORMATS: dict[bytes, Any] = _STILL_FORMATS | {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_PILLOW_SETTINGS = Lock()
_XMP_PACKET = re.compile(rb"<(x:xmpmeta|rdf:RDF)\b.*</\1>", re.DOTALL)


@dataclass(frozen=True)
class Metadata:
    size_px: tuple[int, int]
    bands: int
    geotiff: bool
    scan_offset: int | None  # where a JPEG's pixel data begins
    tags: dict[str, Any]  # `exif:name`, or `prefix:name` for XMP, in lower case

    def text(self, name: str) -> str:
        return str(self.tags.get(name.lower(), "")).strip("\0 \n")

    def numbers(self, name: str) -> list[float]:
        """A tag's finite values: an EXIF tuple, or XMP text with commas or fractions. Empty if it has none."""
        value = self.tags.get(name.lower(), ())
        parts = value if isinstance(value, tuple) else re.split(r"[,\s]+", str(value).rpartition(";")[2].strip())
        try:
            numbers = [_to_float(part) for part in parts]
        except (ValueError, TypeError, ZeroDivisionError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, *names: str) -> float | None:
        """The value of the first of these tags that has one."""
        return next((values[0] for name in names if (values := self.numbers(name))), None)


class _Header(io.RawIOBase):
    """A file of which only a header's worth can be read. Pillow itself reads as much as the tags claim."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.bytes_read = self._reads = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        self.bytes_read += size
        self._reads += 1
        if self.bytes_read > MAX_METADATA_BYTES:
            raise UnusableFrameError(f"its metadata is larger than the limit of {MAX_METADATA_BYTES >> 20} MB")
        if self._reads > MAX_HEADER_READS:
            raise ValueError("the header has no end")
        return self._file.read(size)


def too_many_pixels(size_px: tuple[int, ...], limit: float) -> str:
    """Why a picture of this size is refused; empty if it is not."""
    return f"larger than the limit of {limit / 1e6:.0f} megapixels" if math.prod(size_px) > limit else ""


def require_picture_within(path: Path, max_bytes: int, max_pixels: float) -> None:
    """Refuse a picture before it is decoded. One whose header Pillow cannot read is left to the decoder."""
    size_px = (0, 0)
    with open_within(path, max_bytes) as file, suppress(Exception):
        reader = _PICTURE_FORMATS[file.read(2)]
        file.seek(0)
        size_px = _open_header(reader, _Header(file)).size
    if reason := too_many_pixels(size_px, max_pixels):
        raise InputError(f"{path} is {reason}")


def _open_header(reader: Any, header: _Header) -> Any:
    """Pillow would refuse a 200 MP still as a decompression bomb, although no pixel is read here."""
    with _PILLOW_SETTINGS:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return reader(header)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def read_metadata(file: BinaryIO) -> Metadata:
    reader = _STILL_FORMATS.get(file.read(2))
    if reader is None:
        raise IncompleteFileError("not a JPEG or TIFF image")
    file.seek(0)
    try:
        image = _open_header(reader, header := _Header(file))
        scan_offset = file.tell() if image.format == "JPEG" else None
        header.bytes_read = 0  # a TIFF's tags are read again
        exif = image.getexif()
        named = [
            (ExifTags.TAGS, dict(exif)),
            (ExifTags.TAGS, exif.get_ifd(ExifTags.IFD.Exif)),
            (ExifTags.GPSTAGS, exif.get_ifd(ExifTags.IFD.GPSInfo)),
        ]
    except UnusableFrameError:
        raise
    except Exception as error:  # Pillow's parsers raise almost anything on a damaged header
        raise IncompleteFileError("the image's header is damaged or truncated") from error
    tags = {f"exif:{names[key]}".lower(): value for names, ifd in named for key, value in ifd.items() if key in names}
    return Metadata(
        image.size, len(image.getbands()), GEO_KEYS in exif, scan_offset, tags | _xmp_tags(image.info.get("xmp"))
    )


def _xmp_tags(xmp: object) -> dict[str, str]:
    """Attributes and elements alike. A structure's field is `prefix:structure/field`; a list has commas."""
    if not isinstance(xmp, bytes):
        return {}
    if len(xmp) > MAX_XMP_BYTES:
        raise UnusableFrameError(f"its XMP is larger than the limit of {MAX_XMP_BYTES >> 20} MB")
    packet = _XMP_PACKET.match(xmp, max(xmp.find(b"<x:xmpmeta"), 0))
    prefixes: dict[str, str] = {}
    descriptions: list[Element] = []
    depth = 0
    with suppress(ParseError, DefusedXmlException, ValueError, LookupError):  # EXIF may still place the frame
        for event, item in iterparse(io.BytesIO(packet[0] if packet else xmp), ("start-ns", "start", "end")):
            depth += (event == "start") - (event == "end")
            if depth > MAX_XMP_NESTING:
                raise UnusableFrameError(f"its XMP is nested deeper than the limit of {MAX_XMP_NESTING} levels")
            if event == "start-ns":
                prefixes[f"{{{item[1]}"] = item[0]
            elif event == "end" and item.tag.endswith("}RDF"):
                descriptions += item

    def local(qualified: str) -> str:
        return qualified.rpartition("}")[2]

    def short(qualified: str) -> str:
        return f"{prefixes.get(qualified.rpartition('}')[0])}:{local(qualified)}"

    tags: dict[str, str] = {}
    for description in descriptions:
        tags |= {short(name): value for name, value in description.items()}
        for element in description:
            tags[short(element.tag)] = ",".join(text.strip() for text in element.itertext() if text.strip())
            for inner in element.iter():
                for name, value in [(inner.tag, inner.text or ""), *inner.items()]:
                    tags[f"{short(element.tag)}/{local(name)}"] = value
    return {name.lower(): value for name, value in tags.items()}


def _to_float(value: Any) -> float:
    if isinstance(value, str):
        numerator, _, denominator = value.partition("/")
        return float(numerator) / float(denominator or 1)
    return float(value)
