"""The styles with which QGIS opens a GeoPackage's layers."""

import colorsys
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from treescout.archive.stores.base import Row
from treescout.edge.species import UNKNOWN

COLUMNS: dict[str, type] = {
    **dict.fromkeys(("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column"), str),
    **dict.fromkeys(("styleName", "styleQML", "styleSLD"), str),
    "useAsDefault": bool,
    **dict.fromkeys(("description", "owner", "ui", "update_time"), str),
}
GOLDEN_TURN = 0.382  # keeps hues apart, however many there are
GREY, CLEAR = "170,170,170,200", "0,0,0,0"
# Fill and line. They lie under or over the trees, and must not hide them.
BACKDROPS = {
    "frames": (CLEAR, "90,90,90,60"),
    "survey": (CLEAR, "40,40,40,255"),
    "canopy": ("60,140,70,50", CLEAR),
    "history": (CLEAR, "90,90,90,90"),
}


def defaults() -> list[Row]:
    styles = {"trees": by_species([])} | {layer: _single(*colours) for layer, colours in BACKDROPS.items()}
    shared = {"f_table_catalog": "", "f_table_schema": "", "f_geometry_column": "geom", "useAsDefault": True}
    return [
        {**shared, "f_table_name": layer, "styleName": "TreeScout", "styleQML": qml} for layer, qml in styles.items()
    ]


def by_species(species: Sequence[str]) -> str:
    """Colours follow the order of `species`, so adding one changes no other. A tree that is gone is only an outline."""
    root, renderer = _renderer("categorizedSymbol")
    renderer.set("attr", "if(\"status\" = 'gone', '(gone)', \"species\")")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    named = sorted(
        (name, name, _colour(number)) for number, name in enumerate(species) if name != UNKNOWN and name.isprintable()
    )
    rest = [(UNKNOWN, UNKNOWN, GREY), ("(gone)", "gone", CLEAR), ("", "other", "255,255,255,200")]
    for number, (value, label, fill) in enumerate(named + rest):
        SubElement(categories, "category", value=value, label=label, symbol=str(number), render="true")
        _symbol(symbols, number, fill, "200,30,30,255" if fill == CLEAR else "35,35,35,255")
    return tostring(root, "unicode")


def _single(fill: str, line: str) -> str:
    root, renderer = _renderer("singleSymbol")
    _symbol(SubElement(renderer, "symbols"), 0, fill, line)
    return tostring(root, "unicode")


def _renderer(kind: str) -> tuple[Element, Element]:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    return root, SubElement(root, "renderer-v2", type=kind)


def _symbol(symbols: Element, number: int, fill: str, line: str) -> None:
    layer = SubElement(SubElement(symbols, "symbol", name=str(number), type="fill"), "layer", {"class": "SimpleFill"})
    options = SubElement(layer, "Option", type="Map")
    for name, value in {"color": fill, "outline_color": line, "outline_width": "0.2"}.items():
        SubElement(options, "Option", name=name, value=value, type="QString")


def _colour(number: int) -> str:
    rgb = colorsys.hsv_to_rgb((0.3 + number * GOLDEN_TURN) % 1, 0.7, 1 - 0.2 * (number % 3))
    return ",".join([*(str(round(255 * each)) for each in rgb), "220"])
