"""The networks of the paper's Tables 4 and 6, trained and scored alike."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from treescout.calibration.scores import Confusion
from treescout.edge.errors import InputError
from treescout.edge.progress import Progress
from treescout.edge.views import mean_of_views
from treescout.model.pretrained import timm_model
from treescout.model.recipes import Rival, TreeSpecViTRecipe
from treescout.model.species.finetuning import fine_tune, outputs
from treescout.model.species.labels import TEST, LabelledCrops
from treescout.model.species.training import start_network
from treescout.model.treespecvit.network import TreeSpecViT
from treescout.model.trunk import Normalise

MODULES = ("bsm", "fgf", "glf")
# timm has the backbones of BCNN and TransFG, the last two, and not their heads.
TABLE_4 = (
    *("mobilevit_xs", "mobilenetv3_small_100", "regnety_004", "densenet121", "efficientnet_b0"),
    *("swin_tiny_patch4_window7_224", "efficientformer_l1", "vit_base_patch16_224", "convnext_tiny"),
    *("resnet50", "vit_small_patch16_224"),
)

Entrants = dict[str, Callable[[], nn.Module]]


class TimmEmbedding(nn.Module):
    """A timm model without its last layer, on our crops. One that takes a single size is given that."""

    def __init__(self, rival: Rival) -> None:
        super().__init__()
        self.network = timm_model(rival.name, rival.pretrained, num_classes=0)
        config = self.network.pretrained_cfg
        self.normalise = Normalise(config["mean"], config["std"])
        self.size_px = config["input_size"][1:] if config.get("fixed_input_size") else None

    def forward(self, crops: Tensor) -> Tensor:
        rgb = self.normalise(crops).flip(1)
        return self.network(F.interpolate(rgb, self.size_px, mode="bilinear") if self.size_px else rgb)


def ablations(recipe: TreeSpecViTRecipe) -> Entrants:
    """Table 6's eight rows, in its order."""
    if recipe.start:
        raise InputError(
            "an ablation cannot have a `start`, whose modules are fixed; each row starts from `pretrained`"
        )
    return {
        "+".join(map(str.upper, on)) or "baseline": partial(
            TreeSpecViT,
            recipe.architecture.model_copy(update={module: module in on for module in MODULES}),
            recipe.pretrained,
        )
        for count in range(len(MODULES) + 1)
        for on in combinations(MODULES, count)
    }


def comparisons(recipe: TreeSpecViTRecipe) -> Entrants:
    rivals = recipe.rivals or [Rival(name=name) for name in TABLE_4]
    own: Entrants = {"TreeSpecViT": lambda: start_network(recipe)[0]}
    return own | {rival.name: partial(TimmEmbedding, rival) for rival in rivals}


def train_and_score(
    make: Callable[[], nn.Module],
    labelled: LabelledCrops,
    recipe: TreeSpecViTRecipe,
    seed: int,
    folder: Path,
    progress: Progress,
) -> dict[str, float]:
    """On the test part, by the trained last layer. The seed also chooses the split, alike for every network."""
    torch.manual_seed(seed)
    network, parts = make(), labelled.split(recipe.labels, seed)
    folder.mkdir(parents=True, exist_ok=True)
    trained = fine_tune(network, labelled, parts, recipe.schedule.model_copy(update={"seed": seed}), folder, progress)
    test, truth = labelled.examples[parts == TEST], labelled.examples.classes()[1][parts == TEST]
    logits = mean_of_views(outputs(trained, labelled.crops[test.view]), test.owner, test.quality, len(test))
    return Confusion.of(truth, logits.argmax(axis=1)).figures()
