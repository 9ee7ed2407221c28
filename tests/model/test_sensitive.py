import numpy as np
import pytest
from scipy.stats import spearmanr

pytest.importorskip("torch", reason="needs the train extra")

from sklearn.metrics import mutual_info_score

from treescout.calibration.examples import Examples
from treescout.calibration.one_class import OneClassModels
from treescout.edge.errors import InputError
from treescout.edge.progress import silent
from treescout.model.sensitive import ranking
from treescout.model.sensitive.analysis import analyse

NAMES = [f"f{number}" for number in range(14)]


def made_up(trees=150, seed=0):
    """Species 0, 1 and 2 stand out in features 3, 7 and 11. Feature 12 repeats 3, and 13 is constant."""
    rng, truth = np.random.default_rng(seed), np.arange(trees) % 3
    features = rng.normal(size=(trees, len(NAMES)))
    features[np.arange(trees), 3 + 4 * truth] += 5
    features[:, 12], features[:, 13] = features[:, 3] + rng.normal(0, 0.9, trees), 1
    return features * np.geomspace(1e-3, 1e3, len(NAMES)), truth


def test_the_known_features_are_found_whatever_the_species_are_called():
    features, truth = made_up()
    result, models = analyse(Examples.of_views(np.array(list("abc"))[truth], range(150)), features, NAMES, silent)
    assert set(list(result.ranking)[:3]) == {"f3", "f7", "f11"}
    assert not {"f12", "f13"} & result.ranking.keys()
    assert result.svm.test["f1"] > 0.95
    assert all(each.features == [f"f{3 + 4 * at}"] for at, each in enumerate(result.species.values()))
    assert all(len(each.repeats) == 5 and each.test["f1"] > 0.85 for each in result.species.values())

    fresh, kind = made_up(600, seed=1)
    models = OneClassModels.from_bytes(models.to_bytes())
    assert ((models.strangeness(fresh) <= 1) == (models.species == np.array(list("abc"))[kind, None])).mean() > 0.93

    order, names = np.random.default_rng(0).permutation(150), np.array(["zelkova", "Acer", "m"])
    again, _ = analyse(Examples.of_views(names[truth[order]], range(150)), features[order], NAMES, silent)
    assert again.model_dump(exclude={"species"}) == result.model_dump(exclude={"species"})
    assert [again.species[name] for name in names] == list(result.species.values())


def test_relieff_is_skrebates():
    from skrebate import ReliefF

    features, truth = made_up(60)
    theirs = ReliefF(n_neighbors=5, n_jobs=1).fit(features[:, :13], truth % 2).feature_importances_
    assert ranking.relieff(features[:, :13], truth % 2) == pytest.approx(theirs, abs=1e-9)


def test_spearman_and_information_are_scipys_and_scikit_learns():
    features, truth = made_up()
    sizes = [abs(spearmanr(features[:, 7], truth == each).statistic) for each in range(3)]
    assert ranking.spearman(features, truth)[7] == pytest.approx(np.mean(sizes))
    bins = np.random.default_rng(0).integers(3, size=(150, 2)) + truth[:, None]
    assert ranking.information(bins, truth) == pytest.approx([mutual_info_score(each, truth) for each in bins.T])


def test_mrmr_passes_over_a_copy():
    features, truth = made_up()
    places = ranking.mrmr(features[:, [3, 3, 7]], truth)
    assert places[1] == 3


def test_the_top_eight_of_table_2_are_the_rows_of_table_3():
    by_spearman, by_mrmr = [8, 9, 3, 1, 5, 7, 6, 1, 11, 4, 10], [8, 1, 4, 6, 10, 3, 9, 7, 10, 5, 2]
    places = ranking.combined(by_spearman, by_mrmr, [2, 1, 4, 3, 10, 5, 9, 6, 6, 10, 8])
    assert np.flatnonzero(places <= 8).tolist() == [0, 1, 2, 3, 5, 7, 9, 10]


def test_what_cannot_be_analysed_is_refused():
    features, truth = made_up(30)
    with pytest.raises(InputError, match="the same statistics"):
        analyse(Examples.of_views(truth.astype(str), range(30)), 0 * features, NAMES, silent)
    with pytest.raises(InputError, match="three groups or more"):
        analyse(Examples.of_views(truth.astype(str), range(30), truth), features, NAMES, silent)
