"""The analysis as one page that needs no network and runs no script."""

import io
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure

from treescout.calibration.statistics.table import MEANINGS, NAMES
from treescout.model.sensitive import figures
from treescout.model.sensitive.analysis import Sensitivity, SpeciesResult
from treescout.model.sensitive.subsets import ENOUGH_F1

VIOLINS = 8
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sensitive features</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2620; max-width: 68rem; margin: auto; padding: 1rem }
h2 { margin-top: 2.5rem; border-bottom: 2px solid #2f7d4f } h3 { overflow-wrap: anywhere }
.table { overflow-x: auto } table { border-collapse: collapse; font-size: .9rem }
th { text-align: left }
td, th { padding: .2rem .9rem .2rem 0; border-bottom: 1px solid #dde3df; vertical-align: top }
.pair { display: grid; gap: 1rem 2rem; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
figure { margin: 0 } img { max-width: 100% } figcaption { font-size: .9rem; color: #55625a }
</style>"""


def render_report(result: Sensitivity, species: np.ndarray, features: np.ndarray) -> str:
    """`species` and `features` have a row for each tree."""
    return "\n".join([HEAD, *_summary(result), *_each_species(result, species, features), *_method(result), "</html>"])


def _summary(result: Sensitivity) -> Iterator[str]:
    chance = 1 / len(result.species)
    yield "<h1>What sets each species apart</h1>"
    yield _text(
        f"{result.trees} trees of {len(result.species)} species. Of {len(NAMES)} image statistics, "
        f"{len(result.ranking)} are not redundant, and {len(result.selected)} were selected. With those, an SVM has a "
        f"macro-F1 of {result.svm.test['f1']:.2f} on {result.test_trees} trees on which nothing was chosen; guessing "
        f"gets about {chance:.2f}. The statistics also reflect the camera, the light and the size of the crops, so "
        "they speak of these pictures, and not of the species everywhere."
    )
    if result.left_out:
        yield _text(f"Left out, for too few trees: {', '.join(result.left_out)}.")
    rows = (
        (name, own.trees, len(own.features), *(f"{own.test[each]:.2f}" if own.test else "-" for each in _FIGURES))
        for name, own in result.species.items()
    )
    yield _table(("Species", "Trees", "Features", *map(str.capitalize, _FIGURES)), rows)
    yield _text(
        "Each row is a one-class model, which says whether a tree is of that species: the mean of its repeats on the "
        f"test trees. Accepting every tree would give an F1 of {2 * chance / (1 + chance):.2f}."
    )


_FIGURES = ("accuracy", "precision", "recall", "f1")


def _each_species(result: Sensitivity, species: np.ndarray, features: np.ndarray) -> Iterator[str]:
    yield "<h2>Each species' sensitive features</h2>"
    for name, own in result.species.items():
        yield f'<h3>{escape(name)}</h3><div class="pair"><div>{_subset(own, species == name, features)}</div>'
        caption = f"The subset grows until its F1 peaks or reaches {ENOUGH_F1}."
        yield _picture(figures.by_count(own.by_count, len(own.features)), caption) + "</div>"
    yield '<h2>How the best features are spread</h2><div class="pair">'
    for feature in list(result.ranking)[:VIOLINS]:
        values = {name: features[species == name, NAMES.index(feature)] for name in result.species}
        yield _picture(figures.violins(values), f"{feature}: {MEANINGS[feature]}")
    yield "</div>"


def _subset(result: SpeciesResult, own: np.ndarray, features: np.ndarray) -> str:
    rows = []
    for feature in result.features:
        values = features[:, NAMES.index(feature)]
        above = np.mean(values[~own] < np.median(values[own]))
        typical = f"above\xa0{above:.0%}" if above >= 0.5 else f"below\xa0{1 - above:.0%}"
        rows.append((f"{MEANINGS[feature]} ({feature})", typical))
    repeats = ", ".join(f"{each['f1']:.2f}" for each in result.repeats)
    weak = result.by_count[len(result.features) - 1]["f1"] < ENOUGH_F1
    verdict = "These describe it only weakly: many other trees fit them too. " * weak + (
        f"F1 on the test trees, in each repeat: {repeats}." if repeats else "None of its trees could be tested."
    )
    return _table(("Feature", "Its middle tree, among the others"), rows) + _text(verdict)


def _method(result: Sensitivity) -> Iterator[str]:
    machine = result.svm
    yield '<h2>How the features were selected</h2><div class="pair">'
    yield _picture(figures.by_count(machine.by_count, len(result.selected)), "An SVM on the best-ranked features.")
    yield _picture(figures.grid_search(machine), f"Its grid search chose C = {machine.c} and gamma = {machine.gamma}.")
    yield "</div><h3>Each candidate's place for each species, by information score and intra-class distance</h3>"
    places = [own.places for own in result.species.values()]
    rows = ((name, *(own[name]["combined"] for own in places)) for name in result.ranking if name in places[0])
    yield _table(("Feature", *result.species), rows)
    yield "<h3>Each feature's place over all species</h3>"
    rows = ((name, MEANINGS[name], *own.values()) for name, own in result.ranking.items())
    yield _table(("Feature", "Measures", "Spearman", "mRMR", "ReliefF", "Combined"), rows)


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [("th", headings), *(("td", row) for row in rows)]
    cells = ("".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) for tag, row in lines)
    return f'<div class="table"><table><tr>{"</tr><tr>".join(cells)}</tr></table></div>'


def _picture(figure: Figure, caption: str) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    source, caption = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}", escape(caption)
    return f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
