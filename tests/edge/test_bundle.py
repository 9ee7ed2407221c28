import shutil
from dataclasses import replace

import numpy as np
import pytest

from treescout.edge.bundle import Bundle
from treescout.edge.errors import InputError
from treescout.edge.species import SpeciesHead

MOUNTAIN_LAKE, BRIGHTON, GARFIELD = (-80.525, 37.36), (-91.994, 46.843), (-81.606, 41.429)


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle.folder, tmp_path / "bundle")


def test_the_default_bundle_is_small_whole_and_credited(bundle):
    assert sum(bundle.file(name).stat().st_size for name in bundle.manifest.files) < 25e6
    for card in (bundle.manifest.finder, bundle.manifest.treespecvit, bundle.manifest.head):
        assert card.trained_on
        assert not any("benchmark" in credit.name for credit in card.trained_on)


def test_the_default_bundle_passes_its_gates_mostly_in_int8(bundle):
    assert bundle.trusts("int8")
    assert all(gate.int8_share > 0.5 for gate in bundle.manifest.gates.values())


def test_the_default_head_holds_only_around_its_forests(bundle):
    assert bundle.head().holds_at(np.array([MOUNTAIN_LAKE, BRIGHTON, GARFIELD])).tolist() == [True, False, False]


def test_equation_16(bundle):
    card = bundle.manifest.head.model_copy(
        update={"temperature": 2.0, "species": ["oak", "elm"], "min_confidence": [0.7, 0.7], "min_likeness": 0.5}
    )
    head = SpeciesHead(card, np.array([[1.0, 2], [0, -1]]), np.array([0.5, -0.5]), np.array([[0.0, 1], [-1, 0]]))
    sure, doubtful, strange, unseen = [1.0, 1], [-1, 0], [9, 0], [0, 0]
    assert head.probabilities(np.array([sure]))[0, 0] == pytest.approx(
        np.exp(3.5 / 2) / (np.exp(3.5 / 2) + np.exp(-1.5 / 2))
    )

    names = head.name(np.array([sure, doubtful, strange, unseen, sure]), np.array([*[MOUNTAIN_LAKE] * 4, BRIGHTON]))
    assert names.species.tolist() == ["oak", *["unknown"] * 4]
    assert names.best_guess.tolist() == ["oak", "oak", "oak", None, None]
    assert np.isnan(names.columns()["confidence"]).tolist() == [False, *[True] * 4]
    anywhere = replace(head, card=card.model_copy(update={"regions": []}))
    assert anywhere.holds_at(np.array([BRIGHTON])).all()


def test_a_damaged_file_is_refused(copy):
    (copy / "finder.fp32.onnx").write_bytes(b"half a download")
    with pytest.raises(InputError, match="damaged"):
        Bundle.open(copy).graph("finder", "fp32")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version: 1", "format_version: 2\nnovelty: 1", "newer TreeScout"),
        ("backbone_id: ", "backbone_id: x", "another backbone"),
        ("  head.npz:", "  ../head.npz:", "should match pattern"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(copy, old, new, message):
    manifest = copy / "manifest.yaml"
    manifest.write_text(manifest.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        Bundle.open(copy)
