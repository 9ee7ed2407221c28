"""How large a TIFF's tags are, without reading them. GDAL reads them all on opening the file."""

import struct
from contextlib import suppress
from pathlib import Path

MAX_TAG_BYTES = 64 << 20  # those of a GeoTIFF list every block
MAX_TAGS = 1 << 16
SIGNATURES, BIG_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"+"
VALUE_BYTES = {3: 2, 8: 2} | dict.fromkeys((4, 9, 11, 13), 4) | dict.fromkeys((5, 10, 12, 16, 17, 18), 8)  # by type


def has_too_many_tags(tiff: Path) -> bool:
    with suppress(OSError, ValueError, struct.error), tiff.open("rb") as file:  # any other fault is for GDAL to find
        if (start := file.read(4)) not in SIGNATURES:
            return False
        order = "<" if start.startswith(b"II") else ">"
        layouts = ("4xQ", "Q", "2xHQ8x") if BIG_TIFF in start else ("I", "H", "2xHI4x")
        offset, length, entry = (struct.Struct(order + each) for each in layouts)
        file.seek(*offset.unpack(file.read(offset.size)))
        (tags,) = length.unpack(file.read(length.size))
        entries = entry.iter_unpack(file.read(min(tags, MAX_TAGS) * entry.size))
        claimed = sum(VALUE_BYTES.get(kind, 1) * values for kind, values in entries)
        return min(claimed, tiff.stat().st_size) > MAX_TAG_BYTES
    return False
