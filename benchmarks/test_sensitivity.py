"""The speed of the 135 statistics, what they score on real crowns, and their worth as a test for strangers."""

import time

import cv2
import numpy as np
import pytest
from scipy.stats import rankdata

from benchmarks import species_sets as sets
from tests import references
from tests.training_data import write_species_folders
from treescout.calibration.head import teach_head
from treescout.calibration.scores import Confusion
from treescout.calibration.statistics.table import NAMES, image_statistics, measure_all
from treescout.edge.embedder import Embedder
from treescout.edge.progress import silent
from treescout.simulation.park import make_park
from treescout.workflows import sensitivity

pytest.importorskip("torch", reason="needs the train extra")
pytestmark = pytest.mark.usefixtures("timed")


@pytest.mark.parametrize(("size_px", "limit_s"), [((128, 128), 0.015), ((1920, 1080), 2)], ids=["crop", "photograph"])
def test_statistics(benchmark, size_px, limit_s):
    park = make_park((100, 60), seed=11, gsd_m=0.05, trees_per_ha=150).orthophoto()[: size_px[1], : size_px[0]]
    image = (park + np.random.default_rng(0).normal(0, 3, park.shape)).clip(0, 255).astype(np.uint8)
    benchmark(image_statistics, image)

    def plainly():
        """Only what the reference libraries themselves compute: no loop of ours over blocks or bands."""
        grey, started = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), time.perf_counter()
        references.colour(image)
        for name in ("texture", "invariant_moments", "edges", "local_contrast", "steerable_pyramid"):
            getattr(references, name)(grey)
        return time.perf_counter() - started

    theirs_s, ours_s = min(plainly(), plainly()), benchmark.stats["median"]
    print(f"{size_px}: {1e3 * ours_s:.1f} ms for all; {1e3 * theirs_s:.0f} ms for the libraries' part alone")
    assert ours_s < min(limit_s, theirs_s / 2)


def test_a_thousand_crops(benchmark, tmp_path):
    counts = write_species_folders(tmp_path / "crops", range(40), 200)
    result = benchmark.pedantic(sensitivity, (tmp_path / "crops", tmp_path / "out"))
    print(counts, result.svm.test)
    assert (result.trees, benchmark.stats["median"] < 300) == (1000, True)


@pytest.mark.parametrize("read", [sets.idtrees, sets.alive_dead])
def test_beside_treespecvit(data, bundle, read):
    """Both learn from the same trees, and are scored on the analysis's own test trees."""
    from treescout.model.sensitive.analysis import analyse, tested_trees

    labelled = read(data)
    examples, features = labelled.examples, measure_all(labelled.crops, np.asarray, silent)
    result, tested = analyse(examples, features, NAMES, silent)[0], tested_trees(examples, features)
    with Embedder(bundle) as embedder:
        embeddings = embedder(labelled.crops, np.asarray)
    head = teach_head(examples[~tested], embeddings, bundle.manifest.treespecvit, sets.SOURCE).head
    species, truth = examples.classes()
    ours = Confusion.of(truth[tested], np.searchsorted(species, head.name(embeddings[tested]).best_guess.astype(str)))
    print(read.__name__, result.test_trees, "trees; SVM", result.svm.test, "TreeSpecViT", ours.figures())
    print(len(result.ranking), result.selected, {k: (v.features[:2], v.test["f1"]) for k, v in result.species.items()})
    assert result.svm.test["f1"] > 1 / len(species)


def test_as_a_test_for_strangers(data, bundle):
    """IDTReeS, with two species left out at a time; and ground. Each score is higher for what seems known."""
    from treescout.model.sensitive.analysis import analyse, tested_trees
    from treescout.model.sensitive.svdd import fit_svdd
    from treescout.workflows.scenes import read_scenes

    labelled = sets.idtrees(data)
    examples, ground = labelled.examples, sets.ground_crops(read_scenes(data / "crowns/neon-benchmark", 0, bundle), 200)
    features = measure_all(labelled.crops + ground, np.asarray, silent)
    with Embedder(bundle) as embedder:
        embeddings = embedder(labelled.crops + ground, np.asarray)
    rows = {}
    for left_out in np.reshape(examples.classes()[0], (2, -1)).T:
        taught = np.flatnonzero(own := ~np.isin(examples.species, left_out))
        models, tested = (
            analyse(examples[own], features[taught], NAMES, silent)[1],
            tested_trees(examples[own], features[taught]),
        )
        learnt = examples[own][~tested]
        names = teach_head(learnt, embeddings, bundle.manifest.treespecvit, sets.SOURCE).head.name(embeddings)
        members, known = models.species[:, None] == learnt.species, embeddings[learnt.view]
        deep = fit_svdd(known, known.std(axis=0), members, np.ones((len(members), known.shape[1]), bool))
        far = deep.strangeness(embeddings)
        far /= [np.median(far[learnt.view[each], at]) for at, each in enumerate(members)]
        guessed = models.species == names.best_guess[:, None]
        scores = {
            "teach": names.confidence,
            "statistics": -models.strangeness(features)[guessed],
            "embeddings": -far[guessed],
        }
        # Each as the share of the known trees that it exceeds, so that the two can be averaged.
        levels = {name: np.searchsorted(np.sort(each[taught[tested]]), each) for name, each in scores.items()}
        scores |= {f"teach and {name}": levels["teach"] + levels[name] for name in ("statistics", "embeddings")}
        for name, score in scores.items():
            kept, strangers, bare = score[taught[tested]], score[np.flatnonzero(~own)], score[len(examples) :]
            ranks = rankdata(np.append(kept, strangers))[: len(kept)]
            auroc, limit = (ranks.mean() - (len(kept) + 1) / 2) / len(strangers), np.quantile(kept, 0.1)
            rows.setdefault(name, []).append((auroc, np.mean(strangers < limit), np.mean(bare < limit)))
    for name, figures in rows.items():
        print(name, "AUROC, species refused, ground refused:", np.mean(figures, axis=0).round(3))
    assert np.mean(rows["teach"], axis=0)[0] > 0.5
