"""Telling what kind of source a path is."""

from pathlib import Path

from treescout.edge.config import Config
from treescout.edge.files import JPEG_SUFFIXES, TIFF_SUFFIXES, find_files
from treescout.edge.manifest import Manifest
from treescout.edge.sources.base import Source
from treescout.edge.sources.stills import StillsSource


def open_source(root: Path, config: Config, manifest: Manifest) -> Source:
    """Geotagged stills if there are any, or else GeoTIFFs. Files of the other kind come out as skipped."""
    files = find_files(root, JPEG_SUFFIXES + TIFF_SUFFIXES)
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
