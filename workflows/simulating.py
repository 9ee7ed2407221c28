"""`simulate`."""

import json
import logging
from importlib.util import find_spec
from pathlib import Path
from threading import Event

from treescout.edge.documents import settings, validate
from treescout.edge.errors import InputError
from treescout.edge.files import require_unused, staged
from treescout.edge.progress import Progress, silent
from treescout.simulation.flight import Survey, write_flight

log = logging.getLogger(__name__)

TRUTH, VIDEO = "truth.geojson", "video"


def simulate(
    out: Path | str,
    survey: Survey | Path | str | None = None,
    *,
    seed: int | None = None,
    video: bool = False,
    play: bool = False,
    stream: str | None = None,
    mavlink: str | None = None,
    stop: Event | None = None,
    progress: Progress = silent,
) -> Survey:
    """Render a flight over a made-up park into `out`: `images/`, `truth.geojson`, `site/` and perhaps `video/`.

    `play` then sends the video and its MAVLink in real time, and renders nothing that is there already.
    """
    out, given, survey = Path(out), survey is not None or seed is not None, settings(survey, Survey)
    if seed is not None:
        survey = survey.model_copy(update={"seed": seed})
    if (stream or mavlink) and not play:
        raise InputError("--stream and --mavlink are for --play")
    if video or play:
        if not find_spec("av"):
            raise InputError('simulated video needs the `rehearsal` extra: pip install ".[rehearsal]"')
        if any(side % 2 for side in survey.image_px):
            raise InputError("image_px: a video's sides must be even")
        from treescout.simulation import playback, recording

        stream, mavlink = stream or recording.STREAM, mavlink or recording.MAVLINK
        playback.check_addresses(stream, mavlink)

    if play and (out / VIDEO).is_dir() and (out / TRUTH).exists():
        filmed = validate(json.loads((out / TRUTH).read_bytes())["survey"], Survey, out / TRUTH)
        if given and filmed != survey:
            raise InputError(f"{out} holds another simulated flight; choose another --out")
        survey = filmed
    else:
        require_unused(out)
        with staged(out) as draft:
            write_flight(survey, draft, progress)
            if video or play:
                recording.record(survey, draft / VIDEO, progress)
    if play and stream and mavlink:
        log.info("Playing the video to %s, and MAVLink to %s.", stream, mavlink)
        playback.play(out / VIDEO, stream, mavlink, stop or Event(), progress)
    return survey
