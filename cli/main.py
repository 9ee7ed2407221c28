"""The `treescout` command. Exit status: 0 done, 2 bad input or usage, 130 cut short by a signal, 1 anything else."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from treescout import workflows
from treescout.cli import archiving, looking, modelling
from treescout.cli.console import progress_bars, show_demo, show_summary, stop_on_signal
from treescout.cli.options import ConfigFile, EngineOption, Engines, Model, Out, PrecisionOption, Precisions
from treescout.cli.passwords import hide_password
from treescout.cli.tables import show_benchmark, show_built, show_findings
from treescout.edge.engines.errors import EngineError
from treescout.edge.errors import InputError, StoppedError

M_ARENA_MAX = -8  # of malloc.h
COLLECTIONS = (2000, 10, 100)  # few full ones, each of which walks through every library that is loaded

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"treescout {version('treescout')}")
        raise typer.Exit


@app.callback()
def treescout(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Turn a drone flight into a tree map."""


@app.command()
def demo(out: Out = Path("treescout-demo")) -> None:
    """Fly a made-up park, teach its species, and report on it."""
    typer.echo("This flight is simulated: the park and its trees are made up.")
    with progress_bars() as progress:
        done = workflows.demo(out, progress=progress)
    show_demo(done, out)


@app.command()
def run(
    out: Out,
    source: Annotated[
        str | None,
        Argument(help="Stills, videos, GeoTIFFs or a live camera. By default, the config's `source`."),
    ] = None,
    model: Model = None,
    engine: EngineOption = "auto",
    precision: PrecisionOption = "auto",
    config: ConfigFile = None,
    telemetry: Annotated[
        Path | None, Option(metavar="FILE", help="The .SRT, .tlog or .csv that places a video or stills.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Map stills as a camera writes them, until stopped.")] = False,
    buffer_only: Annotated[bool, Option("--buffer-only", help="Write only the buffer and the summary.")] = False,
) -> None:
    """Map a flight. The same command again resumes it."""
    with stop_on_signal() as stop, progress_bars() as progress:
        summary = workflows.run(
            source,
            out,
            model=model,
            engine=engine,
            precision=precision,
            config=config,
            telemetry=telemetry,
            watch=watch,
            buffer_only=buffer_only,
            stop=stop,
            progress=progress,
        )
    show_summary(summary, out)


@app.command()
def simulate(
    out: Out,
    seed: Annotated[int | None, Option(min=0, help="Another seed is another park.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.yaml", help="The park and the survey.")] = None,
    video: Annotated[bool, Option("--video", help="Also film it, with a MAVLink log.")] = False,
    play: Annotated[bool, Option("--play", help="Then play that in real time, on loopback.")] = False,
    stream: Annotated[str | None, Option(metavar="URL", help="Where the video is played to.")] = None,
    mavlink: Annotated[str | None, Option(metavar="ENDPOINT", help="Where MAVLink is played to.")] = None,
) -> None:
    """Render a flight over a made-up park, with its truth."""
    with progress_bars() as progress:
        workflows.simulate(
            out, config, seed=seed, video=video, play=play, stream=stream, mavlink=mavlink, progress=progress
        )
    if play:
        typer.echo("The flight has been played.")
        return
    typer.echo(f"The simulated stills are in {out / 'images'}, and the true trees in {out / 'truth.geojson'}.")
    if video:
        typer.echo(f"The video is in {out / 'video'}, with its log and the config that maps it.")


app.add_typer(looking.app)
app.add_typer(archiving.app)
app.add_typer(modelling.app)


@app.command()
def build(
    model: Model = None,
    precision: PrecisionOption = "auto",
    force: Annotated[bool, Option("--force", help="Build again what is built already.")] = False,
) -> None:
    """Build and check TensorRT engines for this GPU."""
    with progress_bars() as progress:
        built = workflows.build(model=model, precision=precision, force=force, progress=progress)
    show_built(built)


@app.command()
def doctor(model: Model = None, config: ConfigFile = None) -> None:
    """Check this machine, and say how to fix each fault.

    The exit status is 1 if there is a fault.
    """
    selection_log = logging.getLogger("treescout.edge.engines.selection")
    selection_log.setLevel(logging.ERROR)  # the findings say it all
    try:
        findings = workflows.doctor(model=model, config=config)
    finally:
        selection_log.setLevel(logging.NOTSET)
    show_findings(findings)
    raise typer.Exit(int(any(finding.status == "fault" for finding in findings)))


@app.command()
def bench(
    model: Model = None,
    engine: Annotated[Engines, Option(help="`auto` times all that are installed.")] = "auto",
    precision: Annotated[Precisions, Option(help="`auto` times all that `run` could choose.")] = "auto",
    batch: Annotated[list[int] | None, Option(help="Crops at a time; repeat it for more. [default: 1, 8, 32]")] = None,
    seconds: Annotated[float, Option(help="How long to time each row.")] = 1.0,
    compare: Annotated[bool, Option("--compare", help="Add the paper's Table 5. Needs the train extra.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE.json", help="Also write the results here.")] = None,
) -> None:
    """Measure the networks' size, latency and throughput."""
    with progress_bars() as progress:
        benchmark = workflows.bench(
            model=model,
            engine=engine,
            precision=precision,
            batches=batch,
            seconds=seconds,
            compare=compare,
            out=out,
            progress=progress,
        )
    show_benchmark(benchmark)


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each of those would hold on to its last few images."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def main() -> None:
    _share_one_heap()
    atexit.register(gc.freeze)  # or the exit spends a third of a second collecting modules
    gc.set_threshold(*COLLECTIONS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and its idle threads spin
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that nothing is left half written
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns of every TIFF tag that it does not know
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it complains of every lost packet, and quotes passwords
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger("treescout").setLevel(logging.INFO)
    try:
        app([*map(hide_password, sys.argv[1:])])
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except (EngineError, OSError, StoppedError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
