"""Reading a picture's header at a bounded cost, so that one that is too large is refused before it is decoded."""

import io
import math
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.files import open_within

MAX_METADATA_BYTES = 8 << 20
MAX_READS = 100_000  # Pillow looks for a JPEG's next marker a byte at a time

STILL_FORMATS: dict[bytes, Any] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
}
_FORMATS: dict[bytes, Any] = STILL_FORMATS | {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_PILLOW_SETTINGS = Lock()


class Header(io.RawIOBase):
    """A file of which only a header's worth can be read. Pillow itself reads as much as the tags claim."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.signature = file, file.read(2)
        self.bytes_read = self._reads = 0

    def open(self) -> Any:
        """Pillow's image. It would refuse a 200 MP still as a decompression bomb, although no pixel is read here."""
        self.seek(0)
        with _PILLOW_SETTINGS:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                return _FORMATS[self.signature](self)
            finally:
                Image.MAX_IMAGE_PIXELS = limit

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        """All the rest does not count: only a WebP is read so, and its caller has limited the file's size."""
        self.bytes_read += max(size, 0)
        self._reads += 1
        if self.bytes_read > MAX_METADATA_BYTES:
            raise UnusableFrameError(f"its metadata is larger than the limit of {MAX_METADATA_BYTES >> 20} MB")
        if self._reads > MAX_READS:
            raise ValueError("the header has no end")
        return self._file.read(size)


def too_many_pixels(size_px: tuple[int, ...], limit: float) -> str:
    """Why a picture of this size is refused; empty if it is not."""
    return f"larger than the limit of {limit / 1e6:.0f} megapixels" if math.prod(size_px) > limit else ""


def require_picture_within(path: Path, max_bytes: int, max_pixels: float) -> None:
    """One whose header Pillow cannot read is left to the decoder, which knows more kinds."""
    size_px = (0, 0)
    with open_within(path, max_bytes) as file, suppress(Exception):
        size_px = Header(file).open().size
    if reason := too_many_pixels(size_px, max_pixels):
        raise InputError(f"{path} is {reason}")
