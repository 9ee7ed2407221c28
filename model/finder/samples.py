"""Random, augmented training crops for the finder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treescout.edge.images import NO_DATA_BGR
from treescout.model.augment import cast_shadows, colour_change, degrade, recolour, vary_appearance
from treescout.model.finder.labels import LabelledImage
from treescout.model.finder.pasting import CLOSED, Planter
from treescout.model.finder.targets import Crop, paint
from treescout.model.recipes import Sampling


@dataclass(frozen=True)
class TrainingSet:
    images: Sequence[LabelledImage]
    sampling: Sampling
    pasted: float = 0.0  # the share of its crops that are planted

    @cached_property
    def areas_px(self) -> list[float]:
        return [(each.area_px or each.frame_px).area for each in self.images]


def draw_image(sets: Sequence[TrainingSet], rng: np.random.Generator) -> tuple[int, int]:
    """The index of a set, drawn by its share, and of one of its images, drawn by its labelled area."""
    number = _draw([each.sampling.share for each in sets], rng)
    return number, _draw(sets[number].areas_px, rng)


@dataclass(frozen=True)
class FinderSamples:
    """Draws one crop and its targets."""

    sets: Sequence[TrainingSet]
    gsd_m: float
    crop_px: int
    planter: Planter | None = None

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        number, index = draw_image(self.sets, rng)
        chosen = self.sets[number]
        crop = self._vary_covers(self._cut(chosen.images[index], chosen.sampling, rng), rng)
        if self.planter and rng.random() < chosen.pasted:
            crop = self.planter(crop, rng)
        image = degrade(vary_appearance(crop.image, rng), rng)
        image[~crop.pictured] = NO_DATA_BGR
        return {"image": image, **crop.targets(chosen.sampling.background_weight)}

    def _cut(self, source: LabelledImage, sampling: Sampling, rng: np.random.Generator) -> Crop:
        zoom = source.gsd_m / self.gsd_m * np.exp(rng.uniform(*np.log(sampling.zoom)))
        # The box of a turned ellipse is only roughly that of its crown, so boxes turn freely less often.
        freely = rng.random() < (0.6 if 2 * source.outlined.sum() >= len(source.outlined) else 0.2)
        angle = rng.uniform(0, 2 * np.pi) if freely else rng.integers(4) * np.pi / 2
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * zoom * np.exp(rng.normal(0, 0.06, 2)) * [rng.choice([-1, 1]), 1]
        low, high = np.reshape((source.area_px or source.frame_px).bounds, (2, 2))
        inset = np.minimum(0.45 * self.crop_px / zoom, 0.499 * (high - low))
        return Crop.cut(
            source, linear, self.crop_px / 2 - linear @ rng.uniform(low + inset, high - inset), self.crop_px
        )

    def _vary_covers(self, crop: Crop, rng: np.random.Generator) -> Crop:
        """Change the ground and the trees apart, so that no colour, and no contrast of two, means a tree."""
        image, change = crop.image, rng.random()
        if change < 0.15:
            some = paint(crop.crowns_px[rng.random(len(crop.crowns_px)) < 0.6], self.crop_px)
            image = recolour(image, some, colour_change(rng, autumn=True))
        elif change < 0.45:
            canopy = crop.standing()
            if canopy.mean() > CLOSED:
                return crop
            if change < 0.33:
                image = recolour(image, ~canopy, colour_change(rng, autumn=rng.random() < 0.3))
            else:
                image = cast_shadows(image, canopy, rng)
        return replace(crop, image=image)


def _draw(weights: Sequence[float], rng: np.random.Generator) -> int:
    return int(rng.choice(len(weights), p=np.divide(weights, sum(weights))))
