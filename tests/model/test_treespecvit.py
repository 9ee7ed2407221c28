# ruff: noqa: E402
"""Each module against its equation, worked in NumPy with explicit loops."""

from itertools import product

import numpy as np
import pytest
from scipy.signal import correlate2d
from scipy.special import expit, softmax

torch = pytest.importorskip("torch", reason="needs the train extra")

import timm
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from treescout.edge.errors import InputError
from treescout.edge.manifest import Architecture
from treescout.model.treespecvit.block import BlockShape, GuidedTransformerBlock
from treescout.model.treespecvit.modules import BackgroundSuppression, FineGrainedGuidance, GlobalLocalFusion
from treescout.model.treespecvit.network import TreeSpecViT


def randomised(module):
    """The module with no weight left at its starting value, and those weights as arrays."""
    torch.manual_seed(0)
    module.double().eval().requires_grad_(False)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 2) if "running_var" in name else (-0.5, 0.5)))
    return module, {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def apply(module, features):
    return module(torch.from_numpy(features[None]))[0].numpy()


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


def depthwise(features, kernels):
    return np.array(
        [correlate2d(channel, kernel[0], "same") for channel, kernel in zip(features, kernels, strict=True)]
    )


def pointwise(features, weight):
    return np.einsum("oc,chw->ohw", weight[:, :, 0, 0], features)


def batch_norm(features, w, name):
    mean, variance, gain, shift = (
        w[f"{name}.{key}"][:, None, None] for key in ("running_mean", "running_var", "weight", "bias")
    )
    return (features - mean) / np.sqrt(variance + 1e-5) * gain + shift


def layer_norm(x, w, name):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def linear(x, w, name):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def silu(x):
    return x * expit(x)


def test_bsm_is_equation_2():
    (module, w), image = randomised(BackgroundSuppression()), noise(3, 9, 8)
    logits = pointwise(batch_norm(depthwise(image, w["depthwise.weight"]), w, "norm"), w["pointwise.weight"])
    assert apply(module, image) == pytest.approx(image * expit(logits + w["pointwise.bias"]))


def test_fgf_is_equations_3_to_6():
    (module, w), features = randomised(FineGrainedGuidance(8)), noise(8, 5, 6)
    spatial = expit((depthwise(features, w["depthwise.weight"]) + w["depthwise.bias"][:, None, None]).mean(axis=0))
    channel = expit(linear(np.maximum(linear(features.mean(axis=(1, 2)), w, "squeeze"), 0), w, "excite"))
    fused = spatial * channel[:, None, None]
    assert apply(module, features) == pytest.approx(features * fused / fused.mean())


@pytest.mark.parametrize("side", [4, 7])
def test_the_block_is_equations_7_and_8(side):
    block, w = randomised(GuidedTransformerBlock(8, BlockShape(12, depth=1, local_conv=False), fgf=True))
    features = noise(8, side, side)
    guided = apply(block.guide, features)
    wide = np.pad(pointwise(guided, w["widen.weight"]), [(0, 0), (0, side % 2), (0, side % 2)])
    for row, column in product(range(2), repeat=2):  # pixels attend to their own place in the other patches
        pixels = wide[:, row::2, column::2]
        tokens = pixels.reshape(12, -1).T
        heads = linear(layer_norm(tokens, w, "transformer.0.norm1"), w, "transformer.0.attn.qkv").reshape(-1, 3, 4, 3)
        mixed = [softmax(q @ k.T / np.sqrt(3), axis=1) @ v for q, k, v in heads.transpose(2, 1, 0, 3)]
        tokens = tokens + linear(np.hstack(mixed), w, "transformer.0.attn.proj")
        hidden = silu(linear(layer_norm(tokens, w, "transformer.0.norm2"), w, "transformer.0.mlp.fc1"))
        tokens = layer_norm(tokens + linear(hidden, w, "transformer.0.mlp.fc2"), w, "transformer.1")
        pixels[:] = tokens.T.reshape(pixels.shape)
    expected = guided + pointwise(wide[:, :side, :side], w["project.weight"]) + w["project.bias"][:, None, None]
    assert apply(block, features) == pytest.approx(expected, abs=1e-3)


def test_the_neck_is_equation_9():
    (neck, w), features = randomised(TreeSpecViT(Architecture()).neck), noise(96, 3, 3)
    assert apply(neck, features) == pytest.approx(silu(batch_norm(pointwise(features, w["conv.weight"]), w, "bn")))


@pytest.mark.parametrize(("side", "halves"), [(4, (slice(0, 2), slice(2, 4))), (7, (slice(0, 3), slice(3, 7)))])
def test_glf_is_equations_11_to_15(side, halves):
    (module, w), features = randomised(GlobalLocalFusion(6, 5)), noise(6, side, side)
    regions = np.concatenate([features[:, rows, columns].mean(axis=(1, 2)) for rows in halves for columns in halves])
    fused = np.concatenate([features.mean(axis=(1, 2)), linear(regions, w, "project")])
    assert apply(module, features) == pytest.approx(layer_norm(fused, w, "norm"))


def test_fresh_modules_leave_pretrained_features_alone():
    features = noise(8, 4, 4)
    block = GuidedTransformerBlock(8, BlockShape(12, 1), fgf=True).double().requires_grad_(False)
    assert apply(block, features) == pytest.approx(features)
    bsm = BackgroundSuppression().double().eval().requires_grad_(False)
    assert apply(bsm, features[:3]) == pytest.approx(features[:3], rel=0.15)


@pytest.mark.parametrize(("bsm", "fgf", "glf"), list(product([False, True], repeat=3)))
def test_each_module_can_be_switched_off(bsm, fgf, glf):
    network = TreeSpecViT(Architecture(bsm=bsm, fgf=fgf, glf=glf)).eval()
    kinds = [type(module) for module in network.modules()]
    counts = [kinds.count(kind) for kind in (BackgroundSuppression, FineGrainedGuidance, GlobalLocalFusion)]
    assert counts == [bsm, 3 * fgf, glf]
    assert network(torch.zeros(2, 64, 64, 3, dtype=torch.uint8)).shape == (2, network.embedding_size)


@pytest.mark.parametrize("variant", ["xs", "lite"])
def test_the_papers_budget(variant):
    network = TreeSpecViT(Architecture(variant=variant)).eval()
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(torch.zeros(1, 224, 224, 3, dtype=torch.uint8))
    head = 32 * (network.embedding_size + 1)
    assert sum(each.numel() for each in network.parameters()) + head <= 2.5e6
    assert counter.get_total_flops() / 2 <= 0.9e9


def test_xs_computes_what_timms_weights_do_sub_module_by_sub_module(tmp_path):
    theirs, _ = randomised(timm.create_model("mobilevit_xs.cvnets_in1k"))
    for weight in (each for each in theirs.parameters() if each.ndim > 1):
        weight /= weight[0].numel() ** 0.5
    save_file(theirs.float().state_dict(), tmp_path / "xs.safetensors")
    ours = TreeSpecViT(Architecture(variant="xs"), str(tmp_path / "xs.safetensors")).eval().requires_grad_(False)

    def alike(own, original, *shape):
        features = torch.randn(2, *shape)
        torch.testing.assert_close(own(features), original(features))

    bgr = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    config = theirs.pretrained_cfg
    rgb = ((bgr.flip(3) / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])).permute(0, 3, 1, 2)
    torch.testing.assert_close(ours.backbone.early(ours.normalise(bgr)), theirs.stages[:2](theirs.stem(rgb)))
    for number, (shrink, original) in enumerate(theirs.stages[2:], 3):
        block = getattr(ours.backbone, f"block{number}")
        alike(getattr(ours.backbone, f"stage{number}"), shrink, shrink.conv1_1x1.in_channels, 8, 8)
        alike(block.local, original.conv_kxk, block.widen.in_channels, 4, 4)
        alike(block.widen, original.conv_1x1, block.widen.in_channels, 4, 4)
        alike(block.transformer, torch.nn.Sequential(original.transformer, original.norm), 9, block.widen.out_channels)
    alike(ours.neck, theirs.final_conv, 96, 2, 2)


def test_weights_that_may_be_a_pickle_are_refused(tmp_path):
    (tmp_path / "xs.pth").write_bytes(b"")
    with pytest.raises(InputError, match=r"no \.safetensors file"):
        TreeSpecViT(Architecture(variant="xs"), str(tmp_path / "xs.pth"))
