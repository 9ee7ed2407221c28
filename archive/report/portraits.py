"""Each tree's best crop, packed into sheets, of which a browser decodes only the one that it is asked to show."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from treescout.archive.inventory import best_crops
from treescout.archive.stores.base import Store
from treescout.edge.images import decode_image, encode_jpeg, resize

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
    crops, portraits = best_crops(store, tree_ids), Portraits([], {})
    while some := list(islice(crops, ACROSS**2)):
        sheet = np.zeros((ACROSS, side_px, ACROSS, side_px, 3), np.uint8)
        for place, (tree_id, jpeg) in enumerate(some):
            sheet[place // ACROSS, :, place % ACROSS] = resize(decode_image(jpeg), side_px, side_px)
            portraits.places[tree_id] = len(portraits.places)
        portraits.sheets.append(encode_jpeg(sheet.reshape(ACROSS * side_px, -1, 3), QUALITY))
    return portraits
