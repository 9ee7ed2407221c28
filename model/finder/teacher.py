"""A slow teacher: a small head on a frozen vision transformer, which completes labels and makes new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
import torch
from scipy.special import expit
from timm.layers import ConvNormAct
from torch import Tensor, nn

from treescout.edge.finder import pad_to_stride, to_resolution
from treescout.edge.outlines import CANOPY_CELL_PX, CENTRE, MAP_CHANNELS, Crowns, canopy_logits, decode_crowns
from treescout.edge.progress import Progress
from treescout.model.augment import vary_appearance
from treescout.model.finder.features import TOKEN_PX, Features
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.loss import FinderLoss
from treescout.model.finder.samples import TrainingSet, draw_image
from treescout.model.finder.targets import Crop
from treescout.model.fitting import fit
from treescout.model.recipes import Schedule
from treescout.model.trunk import Normalise

CROP_TOKENS = 16
MAX_SHARED = 0.25  # of the smaller: a crown that shares more with a labelled one is not added
# Partial labels leave out most where the canopy is closed, so there the teacher's doubt counts for less.
CLOSED_LOGITS = 3.0
CLOSED_CELLS = 20


class TeacherHead(nn.Module):
    """Tokens say what things are, and a little of the image says where their edges lie."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.tokens = nn.Sequential(
            nn.Dropout(0.15), ConvNormAct(channels, 64, 1), nn.Dropout2d(0.1), ConvNormAct(64, 64, 3)
        )
        self.context = nn.Sequential(ConvNormAct(64, 64, 3, dilation=2), ConvNormAct(64, 64, 3))
        self.enlarge = nn.Sequential(ConvNormAct(64, 4 * 24, 1), nn.PixelShuffle(2))
        self.detail = nn.Sequential(Normalise(), ConvNormAct(3, 8, 4, 4, padding=0), ConvNormAct(8, 8, 3, 2))
        self.maps = nn.Sequential(ConvNormAct(24 + 8, 24, 3), nn.Conv2d(24, MAP_CHANNELS, 1))
        self.register_buffer("prior", -2.0 * (torch.arange(MAP_CHANNELS) == CENTRE).view(-1, 1, 1))

    def forward(self, images: Tensor, features: Tensor) -> Tensor:
        tokens = self.tokens(features.float().permute(0, 3, 1, 2))
        fine = torch.cat([self.enlarge(tokens + self.context(tokens)), self.detail(images)], dim=1)
        return self.maps(fine) + self.prior


@dataclass(frozen=True)
class Teacher:
    features: Features
    gsd_m: float
    head: TeacherHead

    @classmethod
    def train(
        cls,
        features: Features,
        gsd_m: float,
        sets: Sequence[TrainingSet],
        schedule: Schedule,
        folder: Path,
        progress: Progress,
    ) -> "Teacher":
        tokens: list[list[np.ndarray]] = [[] for _ in sets]
        for chosen, own in zip(sets, tokens, strict=True):
            for each in chosen.images:
                own.append(features(pad_to_stride(to_resolution(each.image, each.gsd_m, gsd_m))))
                progress("Asking the teacher", sum(map(len, tokens)), sum(len(one.images) for one in sets))
        torch.manual_seed(schedule.seed)
        head, samples = TeacherHead(tokens[0][0].shape[2]), _TeacherSamples(sets, tokens, gsd_m)
        fit(FinderLoss(head, ("image", "features")), samples, schedule, folder, progress)
        return cls(features, gsd_m, head)

    @torch.no_grad()
    def find(self, image: np.ndarray, image_gsd_m: float, threshold: float) -> tuple[Crowns, np.ndarray]:
        """The crowns in the image's pixels, and the belief in canopy from 0 to 255."""
        scaled = to_resolution(image, image_gsd_m, self.gsd_m)
        (height, width), padded = scaled.shape[:2], pad_to_stride(scaled)
        maps = self.head(torch.from_numpy(padded[None]), torch.tensor(self.features(padded)[None]))[0].numpy()
        logits = canopy_logits(maps)[: round(height / CANOPY_CELL_PX), : round(width / CANOPY_CELL_PX)]
        closed = cv2.GaussianBlur(expit(logits), (0, 0), CLOSED_CELLS)
        belief = 255 * expit(cv2.blur(logits, (3, 3)) + CLOSED_LOGITS * closed)
        crowns = decode_crowns(maps, threshold, width, height)
        return crowns.scaled(np.divide(image.shape[1::-1], (width, height))), belief.round().astype(np.uint8)

    def complete(self, labelled: LabelledImage, threshold: float) -> LabelledImage:
        """The image with its canopy, and with the crowns that its labels leave out."""
        crowns, canopy = self.find(labelled.image, labelled.gsd_m, threshold)
        found, known = shapely.polygons(crowns.outlines_px), labelled.crowns_px
        shared = shapely.area(shapely.intersection(found[:, None], known))
        new = found[(shared < MAX_SHARED * np.minimum(shapely.area(found)[:, None], shapely.area(known))).all(axis=1)]
        outlined = np.append(labelled.outlined, np.ones(len(new), bool))
        return replace(labelled, crowns_px=np.append(known, new), outlined=outlined, canopy=canopy)


@dataclass(frozen=True)
class _TeacherSamples:
    """Crops on the grid of the tokens, which are too slow to compute afresh and so cannot be augmented."""

    sets: Sequence[TrainingSet]
    tokens: Sequence[Sequence[np.ndarray]]  # of each image of each set
    gsd_m: float

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        number, index = draw_image(self.sets, rng)
        chosen, tokens = self.sets[number], self.tokens[number][index]
        source = chosen.images[index]
        row, column = (rng.integers(max(side - CROP_TOKENS, 0) + 1) for side in tokens.shape[:2])
        part = tokens[row : row + CROP_TOKENS, column : column + CROP_TOKENS]
        features = np.zeros((CROP_TOKENS, CROP_TOKENS, part.shape[2]), part.dtype)
        features[: part.shape[0], : part.shape[1]] = part
        offset = -TOKEN_PX * np.array([column, row])
        crop = Crop.cut(source, np.eye(2) * source.gsd_m / self.gsd_m, offset, TOKEN_PX * CROP_TOKENS)
        image = vary_appearance(crop.image, rng)
        return {"image": image, "features": features, **crop.targets(chosen.sampling.background_weight)}
