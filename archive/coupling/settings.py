"""The activity file. docs/coupling.md describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from treescout.archive.coupling.scanlines import PLOT_M
from treescout.edge.documents import Record

PartName = Literal["roads", "functions", "water"]
PARTS: tuple[PartName, ...] = ("roads", "functions", "water")
MAX_DECAY_M = 500
CellSize = Annotated[int, Field(ge=2 * PLOT_M, le=500, multiple_of=PLOT_M)]


class _Section(Record, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, content: Any) -> Any:
        """A lone name is the section's file, and a key whose value is commented out is not there."""
        if isinstance(content, str | Path) and "file" in cls.model_fields:
            return {"file": content}
        if isinstance(content, dict):
            return {key: value for key, value in content.items() if value is not None or key not in cls.model_fields}
        return content


class Part(_Section):
    """One of the three parts of the activity index."""

    file: Path | None = None  # in place of the OpenStreetMap extract
    layer: str | None = None
    decay_m: float | None = Field(None, ge=1, le=MAX_DECAY_M)
    class_column: str | None = None
    classes: dict[str, NonNegativeFloat] = {}
    plantable: bool | None = None  # whether trees can stand in its polygons

    @field_validator("classes", mode="before")
    @classmethod
    def _as_text(cls, classes: Any) -> Any:
        """YAML reads the class `yes` as true."""
        if not isinstance(classes, dict):
            return classes
        return {("yes" if name else "no") if isinstance(name, bool) else name: each for name, each in classes.items()}

    @model_validator(mode="after")
    def _classes_have_a_column(self) -> "Part":
        if self.file and bool(self.classes) != bool(self.class_column):
            raise ValueError("give `classes` and `class_column` together")
        return self


class Source(_Section):
    file: Path
    layer: str | None = None


class Control(Source):
    """A part of Z: a GeoTIFF's first band, or a column of a layer of polygons."""

    column: str | None = None
    categorical: bool = False  # although its values are numbers


class Activity(_Section):
    openstreetmap: Path | None = None
    roads: Part = Part()
    functions: Part = Part()
    water: Part = Part()
    weights: dict[PartName, NonNegativeFloat] = {}
    counts: Path | None = None
    boundary: Source | None = None
    controls: dict[str, Control] = {}
    cover: Literal["canopy_cover", "crown_cover"] = "canopy_cover"
    cell_m: CellSize = 25
    sensitivity_m: list[CellSize] = Field([15, 25, 35], max_length=8)

    @model_validator(mode="after")
    def _weights_fit_the_parts(self) -> "Activity":
        for name in PARTS:
            has_file = bool(self.part(name).file)
            if (self.weights.get(name) or name in self.model_fields_set) and not (has_file or self.openstreetmap):
                raise ValueError(f"`{name}` needs a `file`, or else `openstreetmap`")
            if has_file and self.weights and name not in self.weights:
                raise ValueError(f"`weights` has none for `{name}`")
        if self.weights and not any(self.weights.values()):
            raise ValueError("the `weights` are all 0")
        if (self.counts or self.controls) and not self.shares:
            raise ValueError("counts and controls need `roads`, `functions`, `water` or `openstreetmap`")
        return self

    def part(self, name: PartName) -> Part:
        return getattr(self, name)

    @property
    def shares(self) -> dict[PartName, float]:
        """The weights, summing to 1. If none are given, the parts count alike."""
        weights = self.weights or {name: 1.0 for name in PARTS if self.openstreetmap or self.part(name).file}
        return {name: weights[name] / sum(weights.values()) for name in PARTS if weights.get(name)}
