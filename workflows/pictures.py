"""What `teach` and `sensitivity` take as labels: species folders, a CSV of crops, or an archive's verified trees."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treescout.archive.stores.opening import names_an_archive, open_archive
from treescout.calibration.crop_files import list_examples, read_crop
from treescout.calibration.examples import Examples
from treescout.edge.embedder import Embedder
from treescout.edge.errors import InputError
from treescout.edge.images import decode_image, resize


@dataclass(frozen=True)
class Pictures:
    """`names` and `read` are of the views."""

    source: str
    examples: Examples
    names: list[str]
    read: Callable[[int], np.ndarray]
    embeddings: Callable[[Embedder], np.ndarray]
    side_px: int = 0  # if all are stretched to one size


def read_pictures(labels: Path | str, only_for: str | None = None) -> Pictures:
    """`only_for` is a backbone's ID, if its `embeddings` will be used and `read` will not."""
    if names_an_archive(labels):
        return _of_archive(labels, only_for)
    path = Path(labels)
    examples, files = list_examples(path)
    names = [Path(os.path.relpath(each, path if path.is_dir() else path.parent)).as_posix() for each in files]
    return Pictures(
        path.resolve().name, examples, names, lambda at: read_crop(files[at]), lambda embed: embed(files, read_crop)
    )


def _of_archive(archive: Path | str, only_for: str | None) -> Pictures:
    from treescout.archive.naming import embed_views, read_views, verified_trees

    with open_archive(archive) as store, store.reading():
        trees = {row["tree_id"]: row for row in verified_trees(store)}
        views = list(read_views(store, trees, embedded_by=only_for))
    if not views:
        raise InputError(f"{store.name} has no verified tree that a flight has seen; name some with `treescout review`")
    rows = [trees[view.tree_id] for view in views]
    examples = Examples.of_views(
        [row["species"] for row in rows],
        [view.tree_id for view in views],
        quality=np.array([view.quality for view in views]),
        lonlat=np.array([(row["lon"], row["lat"]) for row in rows], float),
    )
    side_px = 0 if only_for else len(decode_image(views[0].crop))
    return Pictures(
        Path(store.name).name,
        examples,
        [f"tree {view.tree_id} in {view.frame}" for view in views],
        lambda at: resize(decode_image(views[at].crop), side_px, side_px),
        lambda embedder: embed_views(views, embedder),
        side_px,
    )
