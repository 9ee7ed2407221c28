"""The archive's tables. docs/archive.md describes their columns."""

from dataclasses import dataclass

FORMAT_VERSION = 1
SIZES = ("area_m2", "diameter_m", "major_m", "minor_m", "perimeter_m", "perimeter_edge_m")
COVARIANCE = {"east_m2": (0, 0), "north_m2": (1, 1), "east_north_m2": (0, 1)}  # of a place, against its neighbours'


@dataclass(frozen=True)
class Table:
    """Each also has `fid`, a running number, and `geom` if it has a geometry."""

    columns: dict[str, type]
    geometry: str | None = None
    key: tuple[str, ...] = ()
    indexed: tuple[str, ...] = ()
    layer: bool = True  # whether a GIS is to list it

    @property
    def all_columns(self) -> list[str]:
        return ["fid", *self.columns, *["geom"] * bool(self.geometry)]


_MEASURED: dict[str, type] = {
    "species": str,
    "confidence": float,
    "best_guess": str,
    "views": int,
    **dict.fromkeys((*SIZES, "height_m", "position_error_m", "lat", "lon"), float),
}
DERIVED: dict[str, type] = {
    **_MEASURED,
    "status": str,
    "verified": bool,
    "provisional": bool,
    "first_seen": str,
    "last_seen": str,
    "growth_m": float,
    "asset_id": str,
}
"""The columns of `trees` that a sync fills in, unless a person has."""


def _facts(*key: str, **columns: type) -> Table:
    """A table of edge/buffer.sql, for all flights."""
    return Table({"flight_id": int, "frame_id": int, **columns}, key=("flight_id", "frame_id", *key), layer=False)


TABLES = {
    "trees": Table({"tree_id": int, **DERIVED, "note": str}, "Polygon", key=("tree_id",)),
    "history": Table(
        {
            "tree_id": int,
            "flight_id": int,
            "finding": str,
            "measured": bool,
            **dict.fromkeys(COVARIANCE, float),
            **_MEASURED,
        },
        "Polygon",
        key=("tree_id", "flight_id"),
        indexed=("flight_id",),
    ),
    "frames": Table({"frame": str, "flight_id": int}, "Polygon", indexed=("flight_id",)),
    "observations": Table(
        {"frame": str, "tree_id": int, "px": float, "py": float}
        | {"flight_id": int, "frame_id": int, "crown": int, "quality": float},
        indexed=("flight_id", "tree_id"),
    ),
    "canopy": Table({"area_m2": float, "flight_id": int}, "Polygon", indexed=("flight_id",)),
    "survey": Table(
        {"area_m2": float, "canopy_m2": float, "canopy_cover": float, "flight_id": int},
        "MultiPolygon",
        indexed=("flight_id",),
    ),
    "flights": Table(
        {"flight_id": int, "uuid": str, "flown": str, "ended": bool, "model": str, "backbone": str}
        | {"frames": int, "merged_frames": int, "aligned": bool, "shift_east_m": float, "shift_north_m": float}
        | {"latest": bool, "size_scatter": float, "order_s": float, "facts": str},
        key=("uuid",),
    ),
    "register": Table(
        {"asset_id": str, "species": str, "tree_id": int, "sure": bool},
        "Point",
        key=("asset_id",),
        indexed=("tree_id",),
    ),
    # Each tree as a sync last left it. Whatever differs in `trees`, or is missing there, is a person's work.
    "baselines": Table(
        {"tree_id": int, **DERIVED, "outline": bytes, "x_m": float, "y_m": float, "kept": str},
        key=("tree_id",),
        indexed=("x_m, y_m",),
        layer=False,
    ),
    "treescout": Table({"name": str, "value": str}, key=("name",), layer=False),
    "fact_frames": _facts(
        name=str, placement=str, error_m=float, outlines_px=bytes, scores=bytes, canopy=bytes, surveyed=bytes
    ),
    "fact_photographs": _facts(fix=str, features=bytes),
    "fact_thumbnails": _facts(jpeg=bytes),
    "fact_links": _facts("earlier", later=str, earlier=str, motion=bytes, anchors=bytes),
    "fact_views": _facts("crown", crown=int, embedding=bytes, crop=bytes),
    "fact_seals": _facts(crc=int),
    "fact_head": Table({"flight_id": int, "card": str, "layer": bytes}, key=("flight_id",), layer=False),
    "fact_skipped": Table(
        {"flight_id": int, "name": str, "reason": str, "count": int}, key=("flight_id", "name"), layer=False
    ),
}


def index_statements() -> list[str]:
    statements = []
    for name, table in TABLES.items():
        statements += [f"CREATE UNIQUE INDEX {name}_key ON {name} ({', '.join(table.key)})"] * bool(table.key)
        statements += [f"CREATE INDEX {name}_{n} ON {name} ({each})" for n, each in enumerate(table.indexed)]
    return statements
