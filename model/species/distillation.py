"""Teaching TreeSpecViT to describe a crop as a large self-supervised model does, whatever the view."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.model.augment import another_view
from treescout.model.species.scenes import Crops
from treescout.model.species.teacher import Descriptions
from treescout.model.treespecvit.network import TreeSpecViT

SHARPNESS = 10.0  # cosines are multiplied by this before a softmax
SAME_TREE = 0.4  # of the neighbours that a crop should have; the teacher chooses the others
SETTLED = 0.12  # of the steps
PARTS_WEIGHT, NEIGHBOURS_WEIGHT, GROUND_WEIGHT = 0.7, 0.15, 3.0


class ViewPairs:
    """Draws two views of one tree: from two frames if there are two, each turned, trimmed and relit."""

    def __init__(self, crops: Crops, descriptions: Descriptions, side_px: int) -> None:
        self._crops, self._descriptions, self._side_px = crops, descriptions, side_px
        self._views = defaultdict(list)
        for index, tree in enumerate(crops.trees.tolist()):
            self._views[tree].append(index)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        first = int(rng.integers(len(self._crops.trees)))
        views = self._views[self._crops.trees[first]]
        pair, images, parts = [first, views[rng.integers(len(views))]], [], []
        for index in pair:
            turns, step = int(rng.integers(4)), rng.choice([-1, 1])
            images.append(another_view(np.rot90(self._crops.images[index], turns)[::step], self._side_px, rng))
            parts.append(np.rot90(self._descriptions.parts[index], turns)[::step])
        # What the views share is the tree; what they do not is the teacher's noise.
        whole = self._descriptions.whole[pair] + self._descriptions.whole[views].mean(axis=0, dtype=np.float32)
        return {
            "image": np.stack(images),
            "whole": whole,
            "parts": np.stack(parts),
            "tree": self._crops.trees[pair],
            "kind": self._crops.kinds[pair],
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
        wanted = F.interpolate(batch["parts"].float().permute(0, 3, 1, 2), features.shape[2:], mode="bilinear")
        guessed = self.to_parts(features.permute(0, 2, 3, 1))
        parts = 1 - F.cosine_similarity(guessed, wanted.permute(0, 2, 3, 1), dim=3).mean()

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
