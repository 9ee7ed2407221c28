"""A page as one file that needs no network, and that its own policy keeps from using one."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.geodesy import MapGrid

FOLDER = Path(__file__).parent
LIBRARIES = {"leaflet.js": "leaflet", "leaflet.css": "leaflet", "d3.js": "d3"}  # and their XStatic packages
MAP_AND_CHARTS = ("leaflet.css", "leaflet.js", "d3.js", "maps.js", "charts.js")
STEP_M = 0.05
SIGNATURE = b'<meta name="generator" content="TreeScout">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"

_TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.filters["show"] = lambda value, spec="": "\N{EN DASH}" if value is None else format(value, spec)


def render(page: str, assets: Sequence[str], data: object, *, served: bool = False, **context: Any) -> bytes:
    """`data` is for the page's script, and `context` for its template. Only a page that is served may call home."""
    texts = {name: _read(name) for name in (*assets, "page.css", "page.js", f"{page}.js")}
    scripts = [text for name, text in texts.items() if name.endswith(".js")]
    hashes = " ".join(f"'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'" for script in scripts)
    return (
        _TEMPLATES.get_template(f"{page}.html")
        .render(
            policy=f"{POLICY}; script-src {hashes}" + "; connect-src 'self'" * served,
            styles=[text for name, text in texts.items() if name.endswith(".css")],
            scripts=scripts,
            data=data,
            **context,
        )
        .encode()
    )


def is_ours(path: Path) -> bool:
    """Whether a file is one of these pages, which can always be made again."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(512)


def require_replaceable(path: Path) -> None:
    if path.exists() and not is_ours(path):
        raise InputError(f"{path} already exists, and is not a TreeScout report; move it, or choose another --out")


def write_page(path: Path, page: bytes) -> None:
    with staged(path) as draft:
        draft.write_bytes(page)


def jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{_base64(jpeg)}"


class MapData:
    """Puts things into the form in which maps.js takes them: metres east and north of a corner."""

    def __init__(self, grid: MapGrid, bounds_m: np.ndarray) -> None:
        self._grid, self._bounds_m, self._origin_m = grid, bounds_m, np.floor(bounds_m[:2])

    def frame(self) -> dict[str, Any]:
        middle = self._grid.to_lonlat(self._bounds_m.reshape(2, 2).mean(axis=0))
        return {"bounds": self.box(self._bounds_m), "north": self._grid.north_deg(*middle)}

    def box(self, bounds_m: np.ndarray) -> list[list[float]]:
        """North comes first, as Leaflet has it."""
        return (bounds_m.reshape(2, 2) - self._origin_m)[:, ::-1].round(2).tolist()

    def outlines(self, polygons_m: np.ndarray) -> dict[str, Any]:
        """The outer ring of each, as whole steps from one vertex to the next, which take few digits."""
        rings = shapely.get_exterior_ring(shapely.get_geometry(polygons_m, 0))
        vertices = np.rint((shapely.get_coordinates(rings) - self._origin_m) / STEP_M).astype(int)
        steps = np.diff(vertices, axis=0, prepend=0)
        return {"step": STEP_M, "steps": steps.ravel().tolist(), "sizes": shapely.get_num_coordinates(rings).tolist()}


def _read(name: str) -> str:
    package = LIBRARIES.get(name)
    return (files(f"xstatic.pkg.{package}") / "data" / name if package else FOLDER / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
