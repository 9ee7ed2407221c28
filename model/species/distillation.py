"""Teaching TreeSpecViT to describe a crop as a large self-supervised model does, whatever the view."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.model.augment import another_heading, another_view, warped
from treescout.model.species.scenes import Crops
from treescout.model.species.teacher import GRID, Descriptions
from treescout.model.treespecvit.network import TreeSpecViT

PAIRS, NEARBY = 4, 300
STRIDE_PX = 32
_CELLS = np.eye(GRID**2, dtype=np.float32).reshape(-1, GRID, GRID)
SHARPNESS = 10.0  # cosines are multiplied by this before a softmax
SAME_TREE = 0.4  # of the neighbours that a crop should have; the teacher chooses the others
SETTLED = 0.12  # of the steps
PARTS_WEIGHT, NEIGHBOURS_WEIGHT, GROUND_WEIGHT = 0.7, 0.15, 3.0


class ViewPairs:
    """Draws four trees in two views each: from two frames if there are two, and turned, trimmed and relit."""

    def __init__(self, crops: Crops, descriptions: Descriptions, side_px: int) -> None:
        self._crops, self._descriptions, self._side_px = crops, descriptions, side_px
        self._views = defaultdict(list)
        for index, tree in enumerate(crops.trees.tolist()):
            self._views[tree].append(index)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        count, wholes = len(self._crops.trees), self._descriptions.whole
        # Neighbours in the list are of one set, so they can be told apart only by the trees themselves.
        firsts = (rng.integers(count) + rng.integers(NEARBY, size=PAIRS)) % count
        siblings = [self._views[self._crops.trees[first]] for first in firsts]
        chosen = [each for first, views in zip(firsts, siblings, strict=True) for each in (first, rng.choice(views))]
        images, parts = [], []
        for index, heading in ((index, another_heading(rng)) for index in chosen):
            images.append(another_view(self._crops.images[index], heading, self._side_px, rng))
            shares = np.array([warped(cell, heading, self._side_px // STRIDE_PX) for cell in _CELLS])
            parts.append(np.tensordot(shares, self._descriptions.parts[index].reshape(len(_CELLS), -1), (0, 0)))
        # What the views share is the tree; what they do not is the teacher's noise.
        shared = np.repeat([wholes[views].mean(axis=0, dtype=np.float32) for views in siblings], 2, axis=0)
        return {
            "image": np.stack(images),
            "whole": wholes[chosen] + shared,
            "parts": np.stack(parts),
            "tree": self._crops.trees[chosen],
            "kind": self._crops.kinds[chosen],
        }


class DistillationLoss(nn.Module):
    def __init__(self, network: TreeSpecViT, descriptions: Descriptions) -> None:
        super().__init__()
        self.network = network
        self.to_whole = nn.Linear(network.embedding_size, descriptions.whole.shape[-1])
        self.to_parts = nn.Linear(network.neck_channels, descriptions.parts.shape[-1])

    def settle(self, done: float) -> None:
        """The first layers and the wide depthwise ones take half of a step, and soon have little left to learn."""
        if done >= SETTLED:
            wide = (each for each in self.network.modules() if isinstance(each, nn.Conv2d) and each.kernel_size[0] > 3)
            for module in (self.network.bsm, self.network.get_submodule("backbone.early"), *wide):
                module.requires_grad_(False).eval()

    def forward(self, pairs: dict[str, Tensor]) -> Tensor:
        batch = {name: each.flatten(0, 1) for name, each in pairs.items()}
        features = self.network.features(batch["image"])
        embeddings = self.network.glf(features)
        whole = 1 - F.cosine_similarity(self.to_whole(embeddings), batch["whole"]).mean()
        parts = 1 - F.cosine_similarity(self.to_parts(features.permute(0, 2, 3, 1)), batch["parts"], dim=3).mean()

        # Those two leave the embedding's own cosines free, which `unknown` and the review page go by.
        cosines, itself = _cosines(embeddings), torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
        same = batch["tree"][:, None] == batch["tree"]
        alike = (SHARPNESS * _cosines(batch["whole"])).masked_fill(same, -1e4).softmax(dim=1) * ~itself
        targets = SAME_TREE * F.normalize((same & ~itself).float(), p=1) + (1 - SAME_TREE) * alike
        neighbours = F.cross_entropy((SHARPNESS * cosines).masked_fill(itself, -1e4), targets)
        opposed = batch["kind"][:, None] * batch["kind"] < 0
        ground = (cosines.relu() * opposed).amax(dim=1).square().mean()
        return whole + PARTS_WEIGHT * parts + NEIGHBOURS_WEIGHT * neighbours + GROUND_WEIGHT * ground


def _cosines(vectors: Tensor) -> Tensor:
    return F.normalize(vectors) @ F.normalize(vectors).T
