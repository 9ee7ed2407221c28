"""Table 1 of the sensitive-features paper: all 135 statistics of an image, under its names."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from treescout.calibration.statistics import pixels, pyramid, spectra
from treescout.edge.images import resize
from treescout.edge.progress import Progress
from treescout.edge.threads import cores

MIN_SIDE_PX = 16
MOST_THREADS = 4  # much of the work holds the interpreter

T = TypeVar("T")


@dataclass(frozen=True)
class Family:
    name: str
    measure: Callable[[np.ndarray], np.ndarray]  # of a grey image
    meanings: Sequence[str]


_DIRECTIONS = [f"at {angle} degrees" for angle in range(0, 180, 45)]
_ANGLES = [f"{angle} degrees" for angle in range(0, 180, 30)]
_BANDS = [f"{scale} detail at {angle}" for scale in ("fine", "coarse") for angle in _ANGLES]
FAMILIES = (
    Family(
        "Texture_property",
        pixels.texture,
        [
            "uniformity of the texture (co-occurrence energy)",
            "contrast between neighbouring pixels",
            "correlation between neighbouring pixels",
            "smoothness (co-occurrence homogeneity)",
            "disorder of the texture (co-occurrence entropy)",
        ],
    ),
    Family("Shape_property", pixels.invariant_moments, [f"layout of light and dark (Hu's {n})" for n in range(1, 8)]),
    Family(
        "Power_spectrum",
        spectra.power_spectrum,
        [f"{what} {at}" for what in ("excess of coarse detail over fine", "amount of detail") for at in _DIRECTIONS],
    ),
    Family("Weibull_distribution", pixels.edges, ["evenness of the edges' strength", "typical strength of the edges"]),
    Family(
        "MSCN_coefficients",
        pixels.local_contrast,
        ["evenness of local contrast", "amount of local contrast"]
        + [
            f"{what} of local contrast between {which} neighbours"
            for which in ("horizontal", "vertical", "falling diagonal", "rising diagonal")
            for what in ("evenness", "agreement", "opposed part", "shared part")
        ],
    ),
    Family(
        "DCT_coefficients",
        spectra.block_dct,
        [f"{what} in 5 x 5 blocks" for what in ("evenness", "variety", "imbalance", "directionality")],
    ),
    Family(
        "Wavelet_coefficients",
        pyramid.wavelet,
        [
            *(f"{what} of {band}" for what in ("amount", "evenness") for band in _BANDS),
            *(f"evenness of detail across scales at {angle}" for angle in (*_ANGLES, "all angles")),
            *(f"likeness of the finest grain to {band}" for band in _BANDS),
            *(f"repetition of fine detail at {angle} (term {n})" for angle in _ANGLES for n in range(1, 6)),
            *(f"likeness of detail at {a} and at {b}" for at, a in enumerate(_ANGLES) for b in _ANGLES[at + 1 :]),
        ],
    ),
)
MEANINGS = {"mean_h": "mean hue", "mean_s": "mean saturation", "mean_v": "mean brightness"} | {
    f"{family.name}.{number}": meaning for family in FAMILIES for number, meaning in enumerate(family.meanings, 1)
}
NAMES = list(MEANINGS)


def image_statistics(image: np.ndarray) -> np.ndarray:
    """In the order of NAMES, at the image's own size. A side of under 16 pixels is first enlarged to that."""
    image = resize(image, *(max(side, MIN_SIDE_PX) for side in image.shape[1::-1]))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return np.concatenate([pixels.colour(image), *(family.measure(grey) for family in FAMILIES)])


def measure_all(items: Sequence[T], read: Callable[[T], np.ndarray], progress: Progress) -> np.ndarray:
    table = np.empty((len(items), len(NAMES)))
    with ThreadPoolExecutor(min(cores(), MOST_THREADS)) as pool:
        for done, row in enumerate(pool.map(lambda item: image_statistics(read(item)), items)):
            table[done] = row
            progress("Measuring", done + 1, len(items))
    return table
