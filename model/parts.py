"""One network's card and weights, or the head's, from a bundle or from a folder that `train` writes."""

from pathlib import Path
from typing import Literal, TypeVar

from treescout.edge.bundle import DEFAULT_BUNDLE, HEAD, MANIFEST, Bundle
from treescout.edge.documents import read_document
from treescout.edge.errors import InputError
from treescout.edge.manifest import Card, Network

CREDIT_ONLY = {"Apache-2.0", "CC-BY-4.0", "CC0-1.0", "MIT"}  # `trained_on` meets these; any other licence is passed on

C = TypeVar("C", bound=Card)
Part = Literal[Network, "head"]


def holds_part(folder: Path, part: Part) -> bool:
    return (folder / MANIFEST).exists() or (folder / f"{part}.yaml").exists()


def read_part(folder: Path, part: Part, schema: type[C]) -> tuple[C, Path]:
    """The card, and the file of weights. The folder `default` is the bundle that ships."""
    folder, name = resolve_default(folder), HEAD if part == "head" else f"{part}.safetensors"
    if not holds_part(folder, part):
        raise InputError(f"{folder} is neither a bundle nor a finished training run that holds a {part}")
    if (folder / MANIFEST).exists():
        bundle = Bundle.open(folder)
        return getattr(bundle.manifest, part), bundle.file(name)
    return read_document(folder / f"{part}.yaml", schema), folder / name


def resolve_default(folder: Path) -> Path:
    return DEFAULT_BUNDLE if folder == Path("default") else folder


def inherited_licence(own: str, start: Card) -> str:
    return " and ".join(sorted({own, *(set(start.licence.split(" and ")) - CREDIT_ONLY)}))


def claim_labels(folder: Path, labels_id: str) -> None:
    """Other labels would be split in another way, and a resumed run would then be tested on what it had seen."""
    note = folder / "labels.id"
    begun = any(any(folder.glob(work)) for work in ("**/checkpoint.safetensors", "*/annotations.json"))
    if begun and note.exists() and note.read_text() != labels_id:
        raise InputError(f"the labels have changed since {folder} began; choose another --out")
    note.write_text(labels_id)
