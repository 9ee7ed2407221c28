"""TreeSpecViT's INT8 embedding against frozen networks, on crops that its backbone has never seen. Run with -s.

The frozen networks' features take twenty minutes the first time.
"""

import numpy as np
import pytest

from benchmarks import species_sets as sets
from tests.training_data import write_species_folders
from treescout.calibration.scores import Confusion, calibration_error
from treescout.edge.embedder import Embedder
from treescout.edge.engines.selection import open_engine
from treescout.edge.species import UNKNOWN, likeness, unit
from treescout.workflows import teach
from treescout.workflows.scenes import read_scenes

DINO, RESNET = "facebook/dinov2-small", "resnet50.a1_in1k"
FLIGHTS = ("brighton-beach", "garfield-park")
KEPT = 0.9  # of the known crowns

SHORT = pytest.mark.xfail(reason="short of its target: see docs/models.md", raises=AssertionError)

pytestmark = pytest.mark.usefixtures("timed")


@pytest.fixture(scope="module")
def embed(bundle):
    with Embedder(bundle, lambda: open_engine(bundle, precision="int8")) as embedder:
        yield lambda crops: embedder(crops, np.asarray)


@pytest.fixture(scope="module")
def frozen(pytestconfig):
    return lambda name, crops: sets.frozen_features(name, crops, pytestconfig.cache.mkdir("frozen"))


@pytest.fixture(scope="module")
def kept_out(data, bundle):
    return {flight: sets.kept_out_scenes(data, flight, bundle) for flight in FLIGHTS}


def cross_validated(examples, embeddings, card):
    species, truth = examples.classes()
    guess, confidence, named = np.empty_like(truth), np.empty(len(truth)), np.empty(len(truth), bool)
    for tested, head in sets.in_folds(examples, embeddings, card):
        names = head.name(embeddings[tested])
        guess[tested] = np.searchsorted(species, names.best_guess.astype(str))
        confidence[tested], named[tested] = names.confidence, names.species != UNKNOWN
    right = guess == truth
    return {
        "macro-F1": Confusion.of(truth, guess).macro_f1,
        "calibration error": calibration_error(confidence, right),
        "named": named.mean(),
        "rightly": right[named].sum() / max(named.sum(), 1),
    }


@pytest.mark.parametrize("read", [pytest.param(sets.idtrees, marks=SHORT), sets.alive_dead])
def test_against_frozen_networks(data, bundle, embed, frozen, read):
    labelled, scores = read(data), {}
    with Embedder(bundle, lambda: open_engine(bundle, precision="fp32")) as exact:
        features = {"int8": embed(labelled.crops), "fp32": exact(labelled.crops, np.asarray)}
    for name, own in (features | {name: frozen(name, labelled.crops) for name in (DINO, RESNET)}).items():
        figures = cross_validated(labelled.examples, own, bundle.manifest.treespecvit)
        print(read.__name__, name, {key: round(float(value), 3) for key, value in figures.items()})
        scores[name] = figures["macro-F1"]
    assert scores["int8"] > scores[RESNET]
    assert scores["int8"] >= scores[DINO] - 0.02


def test_the_site_alone(data):
    examples, site = sets.idtrees(data).examples, sets.idtrees(data, group_column="site").examples.group
    truth, fold = examples.classes()[1], sets.folds(examples)
    guess = np.array([np.bincount(truth[(fold != f) & (site == s)]).argmax() for f, s in zip(fold, site, strict=True)])
    print("each site's commonest species", figures := Confusion.of(truth, guess).figures())
    assert figures["accuracy"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("flight", [pytest.param(FLIGHTS[0], marks=SHORT), FLIGHTS[1]])
def test_the_nearest_view_in_another_frame_is_of_the_same_tree(kept_out, embed, frozen, flight):
    crops, trees, frames = sets.crown_views(kept_out[flight])
    elsewhere = frames[:, None] != frames
    asked = (elsewhere & (trees[:, None] == trees)).any(axis=1)

    def share(embeddings):
        nearest = np.where(elsewhere, unit(embeddings) @ unit(embeddings).T, -2).argmax(axis=1)
        return (trees[nearest] == trees)[asked].mean()

    dino = frozen(DINO, crops)
    ours, theirs = share(embed(crops)), max(map(share, (dino, *np.hsplit(dino, 2))))
    print(f"{flight}: {asked.sum()} views of {len(set(trees[asked]))} trees: ours {ours:.3f}, DINOv2 {theirs:.3f}")
    assert ours >= theirs


def refused(known, others):
    """The share of the others below the confidence that keeps nine in ten of the known."""
    return float(np.mean(np.concatenate(others) < np.quantile(np.concatenate(known), 1 - KEPT)))


def test_species_that_were_not_taught(data, bundle, embed):
    labelled = sets.idtrees(data)
    examples, embeddings, shares, unknown = labelled.examples, embed(labelled.crops), {}, []
    for species in examples.classes()[0]:
        taught, known, others = examples.species != species, [], []
        for tested, head in sets.in_folds(examples[taught], embeddings, bundle.manifest.treespecvit):
            own, strangers = head.name(embeddings[taught][tested]), head.name(embeddings[~taught])
            known.append(own.confidence)
            others.append(strangers.confidence)
            unknown.append([np.mean(each.species == UNKNOWN) for each in (strangers, own)])
        shares[species] = round(refused(known, others), 2)
    print(f"left out: {np.mean([*shares.values()]):.3f} refused", shares)
    print("unknown by default, of those and of the known:", np.mean(unknown, axis=0).round(3))
    assert np.mean([*shares.values()]) > 1 - KEPT


def test_what_is_no_tree(data, bundle, embed, kept_out):
    """Of Garfield's kept-out ground, nearly all that is not canopy is leafless woodland, so it cannot serve."""
    labelled, ground = sets.idtrees(data), embed(sets.ground_crops(kept_out["brighton-beach"], 200))
    embeddings, aerial = (
        embed(labelled.crops),
        sets.ground_crops(read_scenes(data / "crowns/neon-benchmark", 0, bundle), 200),
    )
    folds = sets.in_folds(labelled.examples, embeddings, bundle.manifest.treespecvit)
    known = [head.name(embeddings[tested]).confidence for tested, head in folds]
    shares = {
        f"{name} against IDTReeS": refused(known, [head.name(others).confidence for _, head in folds])
        for name, others in (("Brighton's lawns, roofs and roads", ground), ("NEON's open ground", embed(aerial)))
    }

    # Brighton's trees have no species, so this goes by likeness alone, each tree against the others.
    crops, trees, _ = sets.crown_views(kept_out["brighton-beach"])
    crowns = unit(embed(crops))
    known = np.where(trees[:, None] == trees, -1, crowns @ crowns.T).max(axis=1)
    shares["Brighton's against its own trees"] = refused([known], [likeness(ground, crowns)])
    print(shares)
    assert min(share for name, share in shares.items() if "Brighton" in name) >= 0.95


@pytest.mark.parametrize("trees", [100, 1000], ids=["500 trees", "5000 trees"])
def test_teaching(benchmark, tmp_path_factory, trees):
    counts = write_species_folders(labels := tmp_path_factory.mktemp("labels"), range(trees // 5), trees)
    taught = benchmark.pedantic(lambda: teach(labels, tmp_path_factory.mktemp("bundle")), rounds=3)
    print(counts, taught.macro_f1)
    assert benchmark.stats["median"] < 10 * counts.total() / 500
