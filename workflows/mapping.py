"""`run`: from a flight to a tree map."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from threading import Event

from treescout.archive.stores.opening import TREES, open_archive
from treescout.edge.buffer import Buffer
from treescout.edge.bundle import Bundle
from treescout.edge.config import Config
from treescout.edge.documents import settings
from treescout.edge.engines.selection import EngineChoice, PrecisionChoice
from treescout.edge.errors import InputError, StoppedError
from treescout.edge.files import staged
from treescout.edge.finder import CrownFinder
from treescout.edge.loop import Loop
from treescout.edge.progress import Progress, silent
from treescout.edge.sources.base import Source
from treescout.edge.sources.discovery import open_flight
from treescout.edge.sources.live import LiveSource
from treescout.edge.status import Monitor, Status
from treescout.workflows.engines import ready_engine
from treescout.workflows.folders import STATUS, SUMMARY, exclusive, flight_buffer
from treescout.workflows.summary import NO_TREES, Seconds, Summary, count_reasons, explain_flight, explain_species

log = logging.getLogger(__name__)

NO_DATA = "every pixel is nodata"


def run(
    source: Path | str | None,
    out: Path | str,
    *,
    model: Path | str | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    config: Config | Path | str | None = None,
    telemetry: Path | str | None = None,
    watch: bool = False,
    buffer_only: bool = False,
    stop: Event | None = None,
    progress: Progress = silent,
) -> Summary:
    """Map a flight into the folder `out`. A `source` of None is the config's.

    The same call again resumes an interrupted folder, and leaves a finished one as it is. Setting `stop` ends a
    live flight; a recorded one then raises `StoppedError`.
    """
    started, out, stop = time.perf_counter(), Path(out), stop or Event()
    bundle, config = Bundle.open(model), settings(config, Config)
    if not (source := source or config.source):
        raise InputError("there is nothing to map: give a SOURCE, or `source` in a --config file")
    if str(source).lower().endswith(".sqlite"):
        raise InputError(f"{source} is a buffer; `treescout sync {source} --to map.gpkg` maps one")
    watch = watch or config.watch
    log_file = Path(telemetry) if telemetry else None
    frames = open_flight(source, config, bundle.manifest, stop, telemetry=log_file, watch=watch, drain=not buffer_only)
    facts = {"source": frames.fingerprint(), "model": bundle.id, "config": config.as_fact()}
    facts |= {key: value for key, value in (("engine", engine), ("precision", precision)) if value != "auto"}

    with exclusive(out), flight_buffer(out, facts, bundle.head()) as buffer:
        # On board, a restart must never find the flight finished: only its map closes a live one.
        if (out / SUMMARY).exists() and ((out / TREES).exists() or (buffer_only and not frames.live)):
            log.info("%s is finished, and is left as it is.", out)
            return Summary.read(out / SUMMARY)
        (out / SUMMARY).unlink(missing_ok=True)
        with ready_engine(bundle, engine, precision, live=frames.live, progress=progress) as networks:
            backbone, card = bundle.manifest.treespecvit.backbone_id, bundle.manifest.finder
            buffer.note(engine=networks.name, precision=networks.precision, backbone=backbone, ended="no")
            finder = CrownFinder(networks.crown_maps, card.gsd_m, config.crown_threshold or card.threshold)
            loop = Loop(finder, networks, buffer)
            ready = time.perf_counter()
            status = _fly(loop, frames, buffer, config.service.status_file or out / STATUS, stop, progress)
        buffer.note(frames_read=str(frames.read), ended="yes")
        seconds = Seconds(startup=ready - started, loop=time.perf_counter() - ready)
        if not buffer.frame_names() and not (frames.live and buffer_only):
            causes = count_reasons(buffer.skipped()) or [f"the last state was: {status.state}" if status else NO_DATA]
            raise InputError("\n  ".join([f"nothing in {'the flight' if status else source} can be mapped:", *causes]))
        return _land(buffer, bundle, out, seconds, loop.trees if buffer_only else None, frames.notes, status)


def _fly(loop: Loop, source: Source, buffer: Buffer, status: Path, stop: Event, progress: Progress) -> Status | None:
    """Run the loop to the source's end, or to the first commit after a stop."""

    def heed_stop(outcome: object) -> None:
        if stop.is_set():
            raise StoppedError("stopped; the same command goes on from here")

    if not isinstance(source, LiveSource):
        loop.run(source, progress, heed_stop)
        return None
    source.read = int(buffer.facts().get("frames_read", 0))
    with Monitor(source, loop, buffer, status) as monitor:
        loop.run(source, progress, monitor.observe)
        return monitor.status()


def _land(
    buffer: Buffer,
    bundle: Bundle,
    out: Path,
    seconds: Seconds,
    trees: int | None,
    notes: tuple[str, ...],
    status: Status | None,
) -> Summary:
    """Write the summary, and first the map and its report, unless the count of `trees` in flight is to do."""
    landed, facts, used, skipped = time.perf_counter(), buffer.facts(), len(buffer.frame_names()), buffer.skipped()
    cover, remarks, in_flight = None, list[str](), trees is not None
    if trees is None:
        trees, cover, remarks = _write_map(buffer, out / TREES)
    synced = time.perf_counter()
    faults = [] if in_flight else _write_report(out)
    after = {"sync": synced - landed, "report": 0.0 if in_flight else time.perf_counter() - synced}
    summary = Summary(
        frames_read=max(int(facts.get("frames_read", 0)), used + sum(each.count for each in skipped)),
        frames_used=used,
        skipped=skipped,
        trees=trees,
        canopy_cover=cover,
        engine=facts["engine"],
        precision=facts["precision"],
        seconds=seconds.model_copy(update=after),
        flight=facts["id"],
        model=bundle.id,
        model_licence=bundle.manifest.licence,
        notes=[*notes, *(remarks if trees or not used else [NO_TREES]), *explain_flight(buffer), *faults],
        live=status,
    )
    if used or skipped:  # an idle boot leaves nothing behind
        summary.write(out / SUMMARY)
    return summary


def _write_report(out: Path) -> list[str]:
    """Why there is none, if so. The map is good without it."""
    from treescout.workflows.reporting import report

    try:
        report(out)
    except Exception as error:  # noqa: BLE001, since a resumed run would only meet it again
        return [f"There is no report: {str(error) or type(error).__name__}."]
    return []


def _write_map(buffer: Buffer, path: Path) -> tuple[int, float | None, list[str]]:
    """The number of trees, the canopy cover, and what the user should know about the species."""
    # A flight does not wait for these to load.
    from treescout.archive.sync import sync_flight
    from treescout.archive.trees import derive_map

    head, grid = buffer.head(), buffer.grid()
    assert grid is not None  # it is stored before the first frame is
    with closing(Buffer(buffer.path)) as reader, ThreadPoolExecutor(1) as pool:
        deriving = pool.submit(derive_map, reader, grid, head)  # while the archive is laid out and takes the facts
        # One that is there, from a run that died before its summary, may have been edited since.
        with nullcontext(path) if path.exists() else staged(path) as new, open_archive(new, may_be_new=True) as store:
            sync_flight(store, buffer, derive=deriving.result)
        flight = deriving.result()
    cover = round(flight.canopy.cover, 4) if flight.canopy else None
    return len(flight.trees), cover, explain_species(head, flight.trees.lonlat, flight.trees.species)
