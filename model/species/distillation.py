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

STRIDE_PX = 32
CELLS = np.eye(GRID**2, dtype=np.float32).reshape(GRID, GRID, -1)
SETTLED = 0.12  # of the steps
PARTS_WEIGHT, GROUND_WEIGHT = 0.5, 1.5


class DistillationSamples:
    """Draws a crop, turned, trimmed and relit, with what the teacher sees in it and in the other views of its tree."""

    def __init__(self, crops: Crops, descriptions: Descriptions, side_px: int) -> None:
        self._crops, self._descriptions, self._side_px = crops, descriptions, side_px
        self._views = defaultdict(list)
        for index, tree in enumerate(crops.trees.tolist()):
            self._views[tree].append(index)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        index, heading, wholes = (
            int(rng.integers(len(self._crops.trees))),
            another_heading(rng),
            self._descriptions.whole,
        )
        shares = warped(CELLS, heading, self._side_px // STRIDE_PX)  # of the teacher's cells, in each of the network's
        # What the views share is the tree. A contrastive loss on them learns each picture's blur and exposure instead.
        shared = wholes[self._views[self._crops.trees[index]]].mean(axis=0, dtype=np.float32)
        return {
            "image": another_view(self._crops.images[index], heading, self._side_px, rng),
            "whole": wholes[index] + shared,
            "parts": shares @ self._descriptions.parts[index].reshape(GRID**2, -1).astype(np.float32),
            "kind": self._crops.kinds[index],
        }


class DistillationLoss(nn.Module):
    def __init__(self, network: TreeSpecViT, descriptions: Descriptions) -> None:
        super().__init__()
        self.network = network
        sizes = network.embedding_size, max(descriptions.whole.shape[-1], network.embedding_size)
        self.to_whole = nn.Parameter(nn.init.orthogonal_(torch.empty(sizes)))
        self.to_parts = nn.Linear(network.neck_channels, descriptions.parts.shape[-1])

    def settle(self, done: float) -> None:
        """The first layers and the wide depthwise ones take half of a step, and soon have little left to learn."""
        if done >= SETTLED:
            wide = (each for each in self.network.modules() if isinstance(each, nn.Conv2d) and each.kernel_size[0] > 3)
            for module in (self.network.bsm, self.network.get_submodule("backbone.early"), *wide):
                module.requires_grad_(False).eval()

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        features = self.network.features(batch["image"])
        embeddings = F.normalize(self.network.glf(features))
        # Only turned, since a free matrix would leave the embedding's own cosines, which `unknown` goes by, to chance.
        turned = embeddings @ _orthonormal_rows(self.to_whole)[:, : batch["whole"].shape[1]]
        whole = 1 - (turned * F.normalize(batch["whole"])).sum(dim=1).mean()
        parts = 1 - F.cosine_similarity(self.to_parts(features.permute(0, 2, 3, 1)), batch["parts"], dim=3).mean()
        opposed = batch["kind"][:, None] * batch["kind"] < 0  # a crown and a patch of ground
        ground = ((embeddings @ embeddings.T).relu() * opposed).amax(dim=1).square().mean()
        return whole + PARTS_WEIGHT * parts + GROUND_WEIGHT * ground


def _orthonormal_rows(matrix: Tensor) -> Tensor:
    factor = torch.linalg.cholesky(matrix @ matrix.T + 1e-4 * torch.eye(len(matrix), device=matrix.device))
    return torch.linalg.solve_triangular(factor, matrix, upper=False)
