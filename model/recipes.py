"""Training recipes. docs/training.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from treescout.edge.documents import Record
from treescout.edge.manifest import Architecture, Credit, Region

SidePx = Annotated[int, Field(ge=64, le=1024, multiple_of=32)]


class Schedule(Record):
    steps: PositiveInt
    batch: int = Field(ge=2)
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0
    optimiser: Literal["adamw", "muon"] = "adamw"


class DataSet(Record):
    path: Path  # relative to the data folder
    licence: str
    credit: str

    def cited(self) -> Credit:
        return Credit(name=self.path.as_posix(), licence=self.licence, credit=self.credit)


class Sampling(Record):
    share: PositiveFloat = 1.0
    background_weight: float = Field(1.0, ge=0, le=1)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.6, 1.5)


class Labels(Record):
    """A COCO set, or GeoTIFFs with a vector layer of `crowns`."""

    path: Path
    gsd_m: PositiveFloat | None = None  # for COCO images that do not give theirs
    crowns: Path | None = None
    layer: str | None = None
    area: Path | None = None  # polygons around what was labelled; by default, the crowns' convex hull
    area_layer: str | None = None
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None


class CrownSet(Labels, DataSet, Sampling):
    validation: float = Field(0.125, ge=0, lt=1)  # the share of its groups kept out of training
    validation_sites: list[str] = []  # kept out whole, in place of that share
    labelled: float = Field(1.0, gt=0, le=1)  # the share of its crowns that have a label
    labels: Path | None = None  # a folder left by `label`, relative to the working directory


class SimulatedSet(Sampling):
    parks: PositiveInt


class FoliageSet(DataSet):
    """A CSV of pictures that one crown fills, with the columns `file`, `site` and `label`: `Dead` or not."""

    skip_sites: list[str] = []


class Pasting(Record):
    share: float = Field(0.5, ge=0, le=1)  # of the crops, which get trees, shadows and rocks on their open ground
    made_up: float = Field(0.0, ge=0, lt=1)  # the share of crops in which the ground is made up too
    airy: float = Field(0.35, ge=0, le=1)  # the share of leafy trees that are thinned
    largest_px: int = Field(150, ge=20, le=400)
    foliage: FoliageSet | None = None


class FinderRecipe(Record):
    network: Literal["finder"]
    licence: str
    schedule: Schedule
    data: list[CrownSet] = Field(min_length=1)
    simulated: SimulatedSet | None = None
    pasting: Pasting | None = None
    pretrained: bool = True
    gsd_m: PositiveFloat = 0.1
    crop_px: SidePx = 256
    start: Path | None = None  # a training folder or bundle, relative to the working directory; or `default`

    def name_of(self, entry: CrownSet) -> str:
        """The last part of its path, with its number if another set shares that."""
        names = [each.path.name for each in self.data]
        return entry.path.name + f" ({self.data.index(entry) + 1})" * (names.count(entry.path.name) > 1)


class Flight(DataSet):
    frames: list[str] = ["*"]  # patterns of the names to label


class Teacher(Credit):
    """Its name is a DINOv2-like model on Hugging Face, or a folder."""

    schedule: Schedule
    threshold: float = Field(0.4, gt=0, lt=1)  # for the crowns that it adds
    flights: list[Flight] = []


class LabelRecipe(Record):
    data: list[CrownSet] = Field(min_length=1)
    outliner: Credit | None = None  # its name is a SAM 2 model on Hugging Face, or a folder
    teacher: Teacher | None = None
    gsd_m: PositiveFloat = 0.1

    @model_validator(mode="after")
    def _has_work(self) -> "LabelRecipe":
        if not (self.outliner or self.teacher):
            raise ValueError("needs an `outliner`, a `teacher` or both")
        names = [each.path.name for each in (*self.data, *(self.teacher.flights if self.teacher else ()))]
        if len(set(names)) < len(names):
            raise ValueError("each set is written under the last part of its path, so those must differ")
        return self


class SpeciesSet(DataSet):
    """A folder of species folders, a CSV of crops, or GeoTIFFs with a vector layer of `crowns`."""

    crowns: Path | None = None
    layer: str | None = None
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    species_column: str | None = None
    group_column: str | None = None
    min_trees: int = Field(3, ge=3)
    split: Literal["groups", "random"] = "groups"
    validation: float = Field(0.15, gt=0, le=0.4)
    test: float = Field(0.15, gt=0, le=0.4)
    regions: list[Region] = []


class Imagery(DataSet):
    """A COCO set, or anything that `run` maps from files."""

    crowns: NonNegativeInt = 1000
    patches: NonNegativeInt = 1000
    validation: float = Field(0.0, ge=0, lt=1)  # the share of a flight's trees that is kept out, with their ground


class Distillation(Record):
    teacher: Credit  # its name is a DINOv2-like model on Hugging Face, or a folder
    teacher_px: PositiveInt = 112
    data: list[Imagery] = Field(min_length=1)
    finder: Path = Path("default")  # the bundle that finds a flight's trees, and any set's canopy


class Rival(Record):
    name: str  # in timm
    pretrained: bool | str = True


class TreeSpecViTRecipe(Record):
    network: Literal["treespecvit"]
    licence: str
    schedule: Schedule
    labels: SpeciesSet
    distil: Distillation | None = None  # with it, the labels teach only the head
    architecture: Architecture = Architecture()
    start: Path | None = None  # as the finder's
    pretrained: bool | str = True  # or a name on Hugging Face, or a .safetensors file
    input_px: SidePx = 96
    crop_margin: NonNegativeFloat = 0.0
    crop_gsd_m: PositiveFloat = 0.05
    rivals: list[Rival] = []  # for `compare`


Recipe = Annotated[FinderRecipe | TreeSpecViTRecipe, Field(discriminator="network")]
