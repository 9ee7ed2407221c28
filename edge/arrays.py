"""The .npz files of a bundle."""

import io
import zlib
from zipfile import BadZipFile, ZipFile

import numpy as np

from treescout.edge.errors import InputError

MAX_UNPACKED_BYTES = 256 << 20


def read_arrays(stored: bytes, origin: str) -> dict[str, np.ndarray]:
    try:
        with ZipFile(io.BytesIO(stored)) as packed:
            if sum(each.file_size for each in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{origin} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB")
        with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
            return dict(arrays)
    except (BadZipFile, zlib.error, ValueError, MemoryError) as error:  # a header may claim any shape
        raise InputError(f"{origin} is damaged: {error}") from error
