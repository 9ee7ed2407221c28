"""What a run reports: summary.json."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from treescout.edge.buffer import Buffer
from treescout.edge.documents import Record
from treescout.edge.errors import InputError
from treescout.edge.files import staged
from treescout.edge.frame import Skipped
from treescout.edge.lenses import GIVE_THE_LENS
from treescout.edge.species import UNKNOWN, SpeciesHead
from treescout.edge.status import Status

NO_TREES = (
    "No trees were found. The finder looks for crowns in leaf, about 1.5 to 25 m wide, in natural colour. "
    "Bare or snowy trees, blur, deep shade or a wrong height or pixel size all hide them. If trees are "
    "there, check `height_m` and try a lower `crown_threshold` in a --config file."
)


class Seconds(Record):
    startup: float
    loop: float
    sync: float = 0.0
    report: float = 0.0


class Summary(Record):
    frames_read: int
    frames_used: int
    skipped: list[Skipped]
    trees: int
    canopy_cover: float | None = None
    engine: str
    precision: str
    seconds: Seconds
    flight: str
    model: str
    model_licence: str
    notes: list[str]
    live: Status | None = None  # as the flight ended

    @classmethod
    def read(cls, path: Path) -> "Summary":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{path} is not the summary of a run; delete it to have it written again") from error

    def skip_reasons(self) -> list[str]:
        return count_reasons(self.skipped)

    def write(self, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")


def count_reasons(skipped: Sequence[Skipped]) -> list[str]:
    """Each kind of reason, with its count and an example."""
    examples, counts = {each.kind: each for each in reversed(skipped)}, Counter[str]()
    for each in skipped:
        counts[each.kind] += each.count
    return [
        f"{examples[kind].frame}{f' and {count - 1} more' * (count > 1)}: {examples[kind].reason}"
        for kind, count in counts.most_common()
    ]


def explain_species(head: SpeciesHead, lonlat: np.ndarray, species: np.ndarray) -> list[str]:
    """Why trees are `unknown`, and what to do about it."""
    remedy = "To name your own species, use `treescout review` or `treescout teach` (docs/species.md)."
    if not head.holds_at(lonlat).any():
        regions = " and ".join(region.name for region in head.card.regions)
        return [f"Every species is `unknown`, because this model knows only the trees around {regions}. {remedy}"]
    if unknown := int((species == UNKNOWN).sum()):
        return [f"{unknown} of {len(species)} trees are `unknown`, because the model is not sure of them. {remedy}"]
    return []


def explain_flight(buffer: Buffer) -> list[str]:
    """What was wrong with the flight's frames, although they were mapped."""
    notes = []
    if untied := buffer.untied():
        notes.append(
            f"{len(untied)} frame(s) matched no other, {', '.join(untied[:3])} among them. Where they are used, they "
            "are placed by their tags alone, so their trees may be many metres out. More overlap prevents this."
        )
    if shed := buffer.without_thumbnail():
        notes.append(f"The disk ran low, so {shed} frame(s) have no thumbnail to measure heights in.")
    if not all(fix.has_focal for fix in buffer.fixes().values()):
        notes.append(f"The subtitles have no focal length, so there are no heights. For those, {GIVE_THE_LENS}.")
    return notes
