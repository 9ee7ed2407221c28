"""What a still's header says: its size, and its EXIF and XMP as one flat table of tags."""

import io
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from PIL import ExifTags

from treescout.edge.errors import IncompleteFileError, UnusableFrameError
from treescout.edge.headers import STILL_FORMATS, Header

MAX_XMP_BYTES, MAX_XMP_NESTING = 1 << 20, 32
GEO_KEYS = 34735

_XMP_PACKET = re.compile(rb"<(x:xmpmeta|rdf:RDF)\b.*</\1>", re.DOTALL)


@dataclass(frozen=True)
class Metadata:
    size_px: tuple[int, int]  # as the sensor recorded it
    bands: int
    geotiff: bool
    scan_offset: int | None  # where a JPEG's pixel data begins
    tags: dict[str, Any]  # `exif:name`, or `prefix:name` for XMP, in lower case
    turned: int = 1  # the EXIF orientation that decoding applies, as it does to a TIFF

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


def read_metadata(file: BinaryIO) -> Metadata:
    header = Header(file)
    if header.signature not in STILL_FORMATS:
        raise IncompleteFileError("not a JPEG or TIFF image")
    try:
        image = header.open()
        scan_offset = file.tell() if image.format == "JPEG" else None
        header.bytes_read = 0  # a TIFF's tags are read again
        size_px, turned = image.size, 1
        if image.format == "TIFF":
            size_px = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
            turned = image.tag_v2.get(ExifTags.Base.Orientation, 1)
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
    tags |= _xmp_tags(image.info.get("xmp"))
    return Metadata(size_px, len(image.getbands()), GEO_KEYS in exif, scan_offset, tags, turned)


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
