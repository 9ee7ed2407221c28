"""`run`: from a flight to a tree map."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pyproj import CRS

from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.config import Config
from treescout.edge.documents import settings
from treescout.edge.engines.selection import EngineChoice, PrecisionChoice
from treescout.edge.errors import InputError
from treescout.edge.finder import CrownFinder
from treescout.edge.geodesy import MapGrid
from treescout.edge.loop import Loop
from treescout.edge.progress import Progress, silent
from treescout.edge.sources.base import Source
from treescout.edge.sources.discovery import open_source
from treescout.workflows.engines import ready_engine
from treescout.workflows.summary import NO_TREES, Seconds, Summary, count_reasons, explain_species, explain_untied

BUFFER, TREES, SUMMARY = "buffer.sqlite", "trees.gpkg", "summary.json"


def run(
    source: Path | str,
    out: Path | str,
    *,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    config: Config | Path | str | None = None,
    buffer_only: bool = False,
    progress: Progress = silent,
) -> Summary:
    """Map the stills or GeoTIFFs at `source` into the folder `out`.

    The same call again resumes an interrupted folder, and leaves a finished one as it is.
    """
    started, out = time.perf_counter(), Path(out)
    bundle, config = Bundle.open(model), settings(config, Config)
    frames = open_source(Path(source), config, bundle.manifest)
    identity = {
        "source": frames.fingerprint(),
        "model": bundle.id,
        "config": config.model_dump_json(exclude_defaults=True),
    }
    named: dict[str, str] = {
        key: value for key, value in (("engine", engine), ("precision", precision)) if value != "auto"
    }

    with _exclusive(out), _flight_buffer(out, frames, bundle, identity, named) as buffer:
        if (out / SUMMARY).exists() and (buffer_only or (out / TREES).exists()):
            return Summary.read(out / SUMMARY)
        with ready_engine(bundle, engine, precision, progress=progress) as networks:
            buffer.note(engine=networks.name, precision=networks.precision)
            card = bundle.manifest.finder
            finder = CrownFinder(networks.crown_maps, card.gsd_m, config.crown_threshold or card.threshold)
            loop = Loop(finder, networks, buffer)
            ready = time.perf_counter()
            loop.run(frames, progress)
        used, skipped = len(buffer.frame_names()), buffer.skipped()
        if not used:
            causes = count_reasons(skipped) or ["every pixel is nodata"]
            raise InputError("\n  ".join([f"nothing in {source} can be mapped:", *causes]))

        landed = time.perf_counter()
        trees, notes = (loop.trees, []) if buffer_only else _write_map(buffer, bundle, out / TREES)
        summary = Summary(
            frames_read=used + len(skipped),
            frames_used=used,
            skipped=skipped,
            trees=trees,
            engine=networks.name,
            precision=networks.precision,
            seconds=Seconds(startup=ready - started, loop=landed - ready, sync=time.perf_counter() - landed),
            model=bundle.id,
            model_licence=bundle.manifest.licence,
            notes=(notes if trees else [NO_TREES]) + explain_untied(buffer.untied()),
        )
        summary.write(out / SUMMARY)
        return summary


def _write_map(buffer: Buffer, bundle: Bundle, path: Path) -> tuple[int, list[str]]:
    """The number of trees, and what the user should know about their species."""
    from treescout.archive.geopackage import write_geopackage  # loads GDAL, which a flight does not wait for
    from treescout.archive.trees import derive_map

    head = bundle.head()
    flight = derive_map(buffer, MapGrid(CRS(buffer.facts()["crs"])), head)
    if not path.exists():  # one left by a run that died before its summary may have been edited since
        write_geopackage(flight, path)
    return len(flight.trees), explain_species(head, flight.trees.lonlat, flight.trees.species)


@contextmanager
def _exclusive(out: Path) -> Iterator[None]:
    """Hold the folder for this run alone. The system releases the lock if the process dies."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".lock", timeout=0):
            yield
    except Timeout:
        raise InputError(f"another run is writing to {out}; wait for it, or choose another --out") from None
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"cannot write to {out}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{out / BUFFER} is damaged ({error}); map the flight again with another --out") from error


@contextmanager
def _flight_buffer(
    out: Path, frames: Source, bundle: Bundle, identity: dict[str, str], named: dict[str, str]
) -> Iterator[Buffer]:
    """A new buffer, or the one that this same run left. One that gets no frame is removed again."""
    path = out / BUFFER
    if path.exists():
        buffer = Buffer(path, write=True)
    elif results := [name for name in (TREES, SUMMARY) if (out / name).exists()]:
        raise InputError(f"{out} already holds {' and '.join(results)}; choose another --out")
    else:
        facts = {"crs": frames.grid.crs.to_wkt(), "backbone": bundle.manifest.treespecvit.backbone_id}
        buffer = Buffer.create(path, identity | facts)
    empty = False
    try:
        with closing(buffer):
            facts = buffer.facts()
            if changed := [key for key, value in (identity | named).items() if facts.get(key, value) != value]:
                raise InputError(f"{out} holds a run with another {' and '.join(changed)}; choose another --out")
            try:
                yield buffer
            finally:
                empty = not buffer.frame_names()
    finally:
        if empty:
            path.unlink()
