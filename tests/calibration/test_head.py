import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treescout.calibration.examples import Examples
from treescout.calibration.head import regions_around, teach_head
from treescout.calibration.scores import Confusion, calibration_error
from treescout.edge.errors import InputError
from treescout.edge.manifest import Credit
from treescout.edge.species import SpeciesHead, one_spelling

SPECIES = np.array(["ash", "elm", "oak", "yew"])


def clusters(truth, apart, seed=0):
    return apart * np.eye(4, 32)[truth] + np.random.default_rng(seed).normal(size=(len(truth), 32))


@pytest.fixture
def teach(bundle):
    def taught(species, embeddings, trees=None, groups=None):
        examples = Examples.of_views(list(species), range(len(species)) if trees is None else trees, groups)
        source = Credit(name="", licence="", credit="")
        return teach_head(examples.teachable(), embeddings, bundle.manifest.treespecvit, source)

    return taught


def test_three_trees_a_species_are_enough_and_a_stranger_is_unknown(teach):
    truth, fresh = np.arange(9) % 3, np.arange(400) % 4
    head = teach(SPECIES[truth], clusters(truth, 14)).head
    names = SpeciesHead.from_bytes(head.card, head.to_bytes()).name(clusters(fresh, 14, seed=1))
    assert (names.species == SPECIES[fresh])[fresh < 3].mean() > 0.9
    assert set(names.species[fresh == 3]) == {"unknown"}
    assert set(names.best_guess) == {"ash", "elm", "oak"}


def test_confidence_is_calibrated_and_names_are_precise(teach):
    truth, fresh = np.arange(450) % 3, np.arange(6000) % 3
    names = teach(SPECIES[truth], 3 + clusters(truth, 1.8)).head.name(3 + clusters(fresh, 1.8, seed=1))
    right, named = names.best_guess == SPECIES[fresh], names.species != "unknown"
    assert right.mean() < 0.85
    assert calibration_error(names.confidence, right) < 0.05
    assert named.mean() > 0.4
    assert right[named].mean() > 0.82


def test_views_of_one_tree_do_not_vouch_for_each_other(teach):
    rng, trees = np.random.default_rng(0), np.arange(60).repeat(4)
    taught = teach(SPECIES[rng.integers(3, size=60)][trees], rng.normal(size=(60, 64))[trees], trees)
    assert taught.macro_f1 < 0.55
    assert taught.share_named < 0.1
    assert all(each.needs_more for each in taught.species)


def test_a_species_that_cannot_be_told_is_only_ever_a_best_guess(teach):
    truth = np.arange(240) % 3
    taught = teach(SPECIES[truth], clusters(truth.clip(max=1), 12))
    assert [(each.named, each.confused_with) for each in taught.species] == [
        (True, None),
        (False, "oak"),
        (False, "elm"),
    ]


def test_what_is_taught_as_unknown_is_never_a_name(teach):
    truth = np.arange(30) % 3
    names = teach(np.array(["ash", "elm", "Unknown"])[truth], clusters(truth, 14)).head.name(clusters(truth, 14, 1))
    assert set(names.species[truth == 2]) == {"unknown"}
    assert "unknown" not in names.best_guess


def test_identical_embeddings_name_nothing(teach):
    assert teach(SPECIES[np.arange(12) % 2], np.ones((12, 8))).share_named == 0


def test_a_rare_species_is_left_out_and_too_few_are_refused(teach):
    truth = np.array([0, 0, 0, 1, 1, 1, 2, 2])
    assert teach(SPECIES[truth], clusters(truth, 9)).left_out == {"oak": 2}
    with pytest.raises(InputError, match="at least 3 trees each are needed; the trees are ash: 3, elm: 2"):
        teach(SPECIES[truth[:5]], clusters(truth[:5], 9))
    stands = teach(SPECIES[truth], clusters(truth, 14), groups=[0, 0, 0, 1, 2, 3, 4, 5])
    assert [(each.one_group, each.recall) for each in stands.species] == [(True, 1), (False, 1)]
    with pytest.raises(InputError, match="labelled both as ash and as elm"):
        Examples.of_views(["ash", "elm"], ["a.jpg"] * 2)


def test_names_that_differ_in_case_or_spacing_are_one():
    names = ["Red oak", " red  OAK", "Red oak", "red_oak", "Redoak", "Erable\u0301", "ERABL\u00c9", "UNKNOWN"]
    assert one_spelling(names) == [*["Red oak"] * 5, *["Erabl\u00e9"] * 2, "unknown"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, max_size=80))
def test_no_group_straddles_a_split(trees):
    species, groups = zip(*trees, strict=True)
    part = Examples.of_views(species, range(len(trees)), groups).split([0.2] * 5)
    assert len(set(zip(groups, part, strict=True))) == len(set(groups))


def test_each_part_gets_its_share_of_each_species():
    truth = np.repeat([0, 1, 2], [100, 20, 10])
    part = Examples.of_views(SPECIES[truth], range(130)).split([0.8, 0.1, 0.1])
    assert Confusion.of(truth, part).counts.tolist() == [[80, 10, 10], [16, 2, 2], [8, 1, 1]]


def test_regions_cover_the_known_places():
    regions = regions_around(np.array([(7.1, 50.7), (np.nan, np.nan), (7.2, 50.8), (13.4, 52.5)]))
    assert [(each.lon, each.lat) for each in regions] == [(7.1, 50.7), (13.4, 52.5)]


def test_equations_25_to_29():
    confusion = Confusion.of(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    assert (confusion.accuracy, *confusion.precision, *confusion.recall) == pytest.approx((0.75, 1, 0.5, 2 / 3, 1))
    assert confusion.macro_f1 == pytest.approx((0.8 + 2 / 3) / 2)
