"""What a bundle's manifest says. docs/models.md describes each key."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from treescout.edge.documents import Record

FORMAT_VERSION = 1

Network = Literal["finder", "treespecvit"]
Precision = Literal["fp32", "fp16", "int8"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # so that a manifest cannot point out of its folder
NETWORKS: tuple[Network, ...] = ("finder", "treespecvit")


class Credit(Record):
    """A data set or pretrained model that went into some weights."""

    name: str
    licence: str
    credit: str


class Card(Record):
    """Where some weights came from, and how good they were measured to be."""

    licence: str
    trained_on: list[Credit]
    accuracy: dict[str, float] = {}


class FinderCard(Card):
    gsd_m: PositiveFloat
    threshold: float = Field(gt=0, lt=1)


class Architecture(Record):
    variant: Literal["xs", "lite"] = "lite"
    bsm: bool = True
    fgf: bool = True
    glf: bool = True


class TreeSpecViTCard(Card):
    architecture: Architecture
    input_px: PositiveInt
    crop_margin: float = Field(ge=0)  # added to each side of a crown's box, as a share of its size
    crop_gsd_m: PositiveFloat  # imagery finer than this adds nothing to a crop
    embedding_size: PositiveInt
    backbone_id: str
    labels_id: str | None = None  # of the crops that it was fine-tuned on


class Region(Record):
    name: str
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)
    radius_km: PositiveFloat


class HeadCard(Card):
    backbone_id: str
    species: list[str]
    temperature: PositiveFloat
    min_confidence: list[Annotated[float, Field(ge=0, le=1)]]  # for each species; at 1 it is never named
    min_likeness: float = Field(ge=-1, le=1)  # the cosine to a taught tree below which confidence falls away
    regions: list[Region] = []  # none: it holds anywhere

    @model_validator(mode="after")
    def _one_threshold_a_species(self) -> "HeadCard":
        if len(self.min_confidence) != len(self.species):
            raise ValueError("min_confidence needs one value for each species")
        return self


class Gate(Record):
    """How closely a reduced-precision graph follows FP32, on images not used to calibrate it."""

    measure: str
    value: float
    required: float
    int8_share: float = 0.0  # of the multiply-adds
    reference_error: float | None = None  # what the self-check should find, if an engine computes the graph truly
    method: str | None = None
    float_layers: list[str] = []

    @property
    def passed(self) -> bool:
        return self.value >= self.required


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    finder: FinderCard
    treespecvit: TreeSpecViTCard
    head: HeadCard
    gates: dict[str, Gate] = {}  # by graph file
    files: dict[FileName, str] = {}  # to its SHA-256

    @property
    def licence(self) -> str:
        cards = (self.finder, self.treespecvit, self.head)
        return " and ".join(sorted({name for card in cards for name in card.licence.split(" and ")}))
