"""Each tree's best crop, packed into sheets, of which a browser decodes only the one that it is asked to show."""

from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np

from treescout.archive.inventory import best_crops
from treescout.archive.stores.base import Store
from treescout.edge.images import decode_image, encode_jpeg, resize
from treescout.edge.threads import mapped_ahead

ACROSS = 8
SIDES_PX = {96: 6_000, 64: 12_000, 48: 25_000, 32: None}  # and up to how many trees each is used for
QUALITY = 75


@dataclass(frozen=True)
class Portraits:
    sheets: list[bytes]
    places: dict[int, int]  # by tree ID, counting through the sheets row by row


def pack_portraits(store: Store, tree_ids: list[int]) -> Portraits:
    """The sides are multiples of a JPEG's blocks, so that no crop bleeds into the next."""
    side_px = next(side for side, most in SIDES_PX.items() if most is None or len(tree_ids) <= most)
    crops, places = best_crops(store, tree_ids), dict[int, int]()

    def sheets_worth() -> list[bytes]:
        some = dict(islice(crops, ACROSS**2))
        places.update(zip(some, count(len(places))))
        return list(some.values())

    return Portraits(list(mapped_ahead(partial(_sheet, side_px), iter(sheets_worth, []))), places)


def _sheet(side_px: int, jpegs: list[bytes]) -> bytes:
    sheet = np.zeros((ACROSS, side_px, ACROSS, side_px, 3), np.uint8)
    for place, jpeg in enumerate(jpegs):
        sheet[place // ACROSS, :, place % ACROSS] = resize(decode_image(jpeg), side_px, side_px)
    return encode_jpeg(sheet.reshape(ACROSS * side_px, -1, 3), QUALITY)
