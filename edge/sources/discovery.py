"""Telling what kind of source a name is."""

from pathlib import Path
from threading import Event

from treescout.edge.config import Config
from treescout.edge.errors import InputError
from treescout.edge.files import JPEG_SUFFIXES, TIFF_SUFFIXES, VIDEO_SUFFIXES, find_files, list_files
from treescout.edge.manifest import Manifest
from treescout.edge.sources import geotagging
from treescout.edge.sources.base import FileSource, Source
from treescout.edge.sources.capture import LiveCamera
from treescout.edge.sources.stills import StillsSource
from treescout.edge.sources.stream import StreamSource
from treescout.edge.sources.video import VideoSource
from treescout.edge.sources.watch import WatchedFolder

STILL_SUFFIXES = JPEG_SUFFIXES + TIFF_SUFFIXES


def open_flight(
    name: Path | str,
    config: Config,
    manifest: Manifest,
    stop: Event,
    *,
    telemetry: Path | None = None,
    watch: bool = False,
    drain: bool = True,
) -> Source:
    """Any source. Of a card that holds both, geotagged stills are taken before videos."""
    camera, root = LiveCamera.named(str(name), config.camera.size_px), Path(name)
    if telemetry and (camera or watch):
        raise InputError("--telemetry is for recordings; in flight, give `mavlink.endpoint` in a --config file")
    if camera:
        return StreamSource(camera, config, stop)
    if watch:
        return WatchedFolder(root, config, manifest.treespecvit.crop_gsd_m, stop, drain=drain)

    files = find_files(root, STILL_SUFFIXES + VIDEO_SUFFIXES)
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    images = open_source(root, config, manifest) if len(videos) < len(files) else None
    if images is None or (videos and isinstance(images, StillsSource) and not images.places):
        recording = VideoSource(root, videos, config, telemetry)
        if images is None or recording.has_telemetry:
            return recording
    if isinstance(images, StillsSource):
        if telemetry := telemetry or (None if images.places else _lone_telemetry(root)):
            geotagging.geotag(images, telemetry)
    elif telemetry:
        raise InputError(f"{root} holds GeoTIFFs, which have their place already; leave --telemetry out")
    if videos:
        images.notes = (f"{len(videos)} video(s) were left out. To map one, name it as the source.",)
    return images


def open_source(root: Path, config: Config, manifest: Manifest) -> FileSource:
    """Geotagged stills if there are any, or else GeoTIFFs. Files of the other kind come out as skipped."""
    files = find_files(root, STILL_SUFFIXES)
    detail_gsd_m = manifest.treespecvit.crop_gsd_m
    stills = StillsSource(root, files, config, detail_gsd_m)
    tiffs = [path for path in files if path.suffix.lower() in TIFF_SUFFIXES]
    if not tiffs:
        return stills

    # GDAL takes a while to load, so a card of JPEGs goes without it.
    from treescout.edge.sources.geotiff import is_geotiff
    from treescout.edge.sources.orthomosaic import OrthomosaicSource

    geotiffs = set(filter(is_geotiff, tiffs))
    if geotiffs and (len(geotiffs) == len(files) or not stills.places):
        return OrthomosaicSource(root, files, config, manifest.finder.gsd_m, detail_gsd_m)
    return stills


def _lone_telemetry(root: Path) -> Path | None:
    """The one table or log among stills that have no positions of their own."""
    found = list_files(root, geotagging.SUFFIXES)
    if len(found) > 1:
        names = ", ".join(path.name for path in found[:4])
        raise InputError(f"the stills have no positions, and several files might ({names}); choose with --telemetry")
    return found[0] if found else None
