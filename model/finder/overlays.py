"""Pictures of what the finder found, beside what was labelled."""

import cv2
import numpy as np
import shapely

from treescout.edge.images import resize
from treescout.edge.matching import match_crowns
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.scoring import BOX_IOU, answered

SIDE_PX = (800, 2400)
# Told apart with any colour vision.
MATCHED, FALSE, MISSED, LABEL, CANOPY = (255, 220, 0), (255, 0, 255), (0, 230, 255), (255, 255, 255), (255, 90, 0)
LEGEND = {"found": MATCHED, "its label": LABEL, "false": FALSE, "missed": MISSED, "canopy": CANOPY}
LEGEND_PX = 26


def draw_overlay(labelled: LabelledImage, found_px: np.ndarray, canopy: np.ndarray | None) -> np.ndarray:
    longest = max(labelled.image.shape)
    zoom = np.clip(longest, *SIDE_PX) / longest
    size = [max(round(side * zoom), 1) for side in labelled.image.shape[1::-1]]
    picture = resize(labelled.image, *size).copy()
    if canopy is not None:
        rims, _ = cv2.findContours(
            resize(255 * canopy.astype(np.uint8), *size) >> 7, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.polylines(picture, rims, True, CANOPY, 1, cv2.LINE_AA)

    found, expected = answered(labelled, found_px)
    ours, theirs = match_crowns(shapely.envelope(found), shapely.envelope(expected), BOX_IOU)
    outlined = labelled.outlined[labelled.answers_for(labelled.crowns_px)]
    drawn = np.where(outlined, expected, shapely.envelope(expected))
    for shapes, colour, width in (
        ([labelled.area_px], (0, 0, 0), 2),
        (drawn[theirs], LABEL, 1),
        (np.delete(drawn, theirs), MISSED, 2),
        (np.delete(found, ours), FALSE, 2),
        (found[ours], MATCHED, 2),
    ):
        rings = [
            np.int32(shapely.get_coordinates(ring) * zoom) for ring in shapely.get_rings(shapely.get_parts(shapes))
        ]
        cv2.polylines(picture, rings, True, colour, width, cv2.LINE_AA)

    legend = np.zeros((LEGEND_PX, size[0], 3), np.uint8)
    for place, (name, colour) in enumerate(LEGEND.items()):
        cv2.putText(legend, name, (8 + 100 * place, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
    return np.vstack([picture, legend])
