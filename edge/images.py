"""Image files. Everywhere in TreeScout an image is a uint8 array, rows x columns x BGR."""

import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from treescout.edge.errors import IncompleteFileError, UnusableFrameError

NO_DATA_BGR = (128, 128, 128)
"""What the networks see, in training and in flight, where there is no picture."""

_REDUCED = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
REDUCTIONS = (1, 8 / 6, 8 / 5, 2, 4, 8)  # those between 1 and 2 save memory, but no time


def decode_image(data: bytes, reduction: float = 1) -> np.ndarray:
    """A JPEG's pixels as the sensor recorded them, whatever its orientation tag says. OpenCV always turns a TIFF.

    A file that is not a plain JPEG is reduced only by a power of two, and so perhaps by less.
    """
    # The same pixels as OpenCV's, without its copy of them. It takes only sound JPEGs of the usual kinds.
    with suppress(ValueError, KeyError):
        height, width = (math.ceil(side * round(8 / reduction) / 8) for side in simplejpeg.decode_jpeg_header(data)[:2])
        return simplejpeg.decode_jpeg(data, "BGR", min_height=height, min_width=width)
    return _decode(data, _REDUCED[int(reduction)] | cv2.IMREAD_IGNORE_ORIENTATION)


def decode_grey(data: bytes) -> np.ndarray:
    return _decode(data, cv2.IMREAD_GRAYSCALE)


def _decode(data: bytes, flags: int) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise IncompleteFileError("the image is damaged or truncated")
    return image


def unturned(image: np.ndarray, orientation: int) -> np.ndarray:
    """As it was before this EXIF orientation was applied."""
    image = image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return np.ascontiguousarray(image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image)


def read_image(path: Path) -> np.ndarray:
    # From bytes, because cv2.imread cannot open non-ASCII paths on Windows.
    try:
        return decode_image(path.read_bytes())
    except (OSError, UnusableFrameError) as error:
        raise UnusableFrameError(f"cannot read {path}: {error}") from error


def encode_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def encode_mask(mask: np.ndarray) -> bytes:
    return cv2.imencode(".png", mask.astype(np.uint8), (cv2.IMWRITE_PNG_BILEVEL, 1))[1].tobytes()


def decode_mask(data: bytes) -> np.ndarray:
    return decode_grey(data) > 0


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize without aliasing. Area averaging is fast only at exactly one half, so go by halves."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    if image.shape[:2] == (height, width):
        return image
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def halved_to(image: np.ndarray, pixels: float) -> np.ndarray:
    """Halved as often as it takes to have no more than so many pixels."""
    while image.shape[0] * image.shape[1] > pixels:
        image = resize(image, image.shape[1] // 2, image.shape[0] // 2)
    return image
