"""Training recipes. docs/training.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from treescout.edge.documents import Record
from treescout.edge.manifest import Architecture, Credit, Region

SidePx = Annotated[int, Field(ge=64, le=1024, multiple_of=32)]


class Schedule(Record):
    steps: PositiveInt
    batch: int = Field(ge=2)
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0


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


class CrownSet(DataSet, Sampling):
    validation: float = Field(0.125, ge=0, lt=1)  # the share of its groups kept out of training


class SimulatedSet(Sampling):
    parks: PositiveInt


class FinderRecipe(Record):
    network: Literal["finder"]
    licence: str
    schedule: Schedule
    data: list[CrownSet] = Field(min_length=1)
    simulated: SimulatedSet | None = None
    pretrained: bool = True
    gsd_m: PositiveFloat = 0.1
    crop_px: SidePx = 256
    pasted: float = Field(0.0, ge=0, le=1)
    start: Path | None = None  # a training folder or bundle, relative to the working directory


class SpeciesSet(DataSet):
    """A CSV of crops, with a `file` column."""

    species_column: str = "species"
    group_column: str = "group"
    min_crops: PositiveInt = 10  # rarer species are taught as `unknown`
    regions: list[Region] = []


class TreeSpecViTRecipe(Record):
    network: Literal["treespecvit"]
    licence: str
    schedule: Schedule
    teacher: Credit  # its name is a Hugging Face model or a folder
    teacher_px: PositiveInt = 112
    data: list[DataSet] = Field(min_length=1)  # unlabelled: COCO crowns, or folders of crops
    head: SpeciesSet
    architecture: Architecture = Architecture()
    pretrained: bool = True
    input_px: SidePx = 128
    crop_margin: NonNegativeFloat = 0.0
    crop_gsd_m: PositiveFloat = 0.05


Recipe = Annotated[FinderRecipe | TreeSpecViTRecipe, Field(discriminator="network")]
