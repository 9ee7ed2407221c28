"""`doctor`: what is installed, what will be used, and how to put right what is not working.

This module loads without numpy or OpenCV, because their faults are among those that it has to report.
"""

import platform
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from threading import Event

from treescout.edge.engines.jetson import jetson_release
from treescout.edge.errors import InputError
from treescout.workflows.findings import Finding

OLDEST_JETSON_LINUX = (36, 4)  # JetPack 6.1
# In an order in which none needs a later one.
LIBRARIES = {
    "numpy": "numpy",
    "cv2": "opencv-python-headless",
    "scipy": "scipy",
    "shapely": "shapely",
    "pyproj": "pyproj",
    "rasterio": "rasterio",
    "pyogrio": "pyogrio",
    "onnx": "onnx",
}
JETSON_OPENCV = (
    'run pip uninstall opencv-python opencv-python-headless and pip install "numpy<2", in a venv made with '
    "--system-site-packages; sudo apt install nvidia-jetpack installs JetPack's OpenCV"
)


def doctor(*, model: Path | str | None = None, config: Path | str | None = None) -> list[Finding]:
    """Examine this machine, and a config for its service. Every ready engine gets its self-check; none is built."""
    libraries = list(_libraries())
    findings = [*_system(), *libraries]
    if all(finding.status != "fault" for finding in libraries):
        from treescout.workflows.engine_checks import check_engines

        findings += _config(Path(config)) if config else []
        findings += check_engines(model)
    return findings


def _config(path: Path) -> Iterator[Finding]:
    """Whether the service would start with it. Neither the camera nor the autopilot is opened."""
    from treescout.edge.config import Config
    from treescout.edge.documents import read_document
    from treescout.edge.sources.capture import LiveCamera
    from treescout.edge.sources.stream import StreamSource
    from treescout.edge.sources.watch import require_folder

    try:
        config = read_document(path, Config)
        if camera := LiveCamera.named(config.source or ""):
            StreamSource(camera, config, Event())
        elif config.source and config.watch:
            require_folder(Path(config.source))
        else:
            raise InputError(f"{path}: `source` must be a live camera, or a folder with `watch: true`")
    except InputError as error:
        yield Finding("Config", str(error), "fault")
    else:
        yield Finding("Config", f"{path} is valid")


def _system() -> Iterator[Finding]:
    yield Finding("TreeScout", f"{version('treescout')} on Python {platform.python_version()}, {platform.platform()}")
    if release := jetson_release():
        numbers = tuple(map(int, re.findall(r"\d+", release)))
        if numbers and numbers < OLDEST_JETSON_LINUX:
            yield Finding("Jetson Linux", f"{release} is too old; flash JetPack 6.1 or later", "fault")
        else:
            yield Finding("Jetson Linux", release)


def _libraries() -> Iterator[Finding]:
    for module, package in LIBRARIES.items():
        jetpacks_own = module == "cv2" and jetson_release()
        try:
            library = import_module(module)
        except (ImportError, AttributeError, ValueError) as error:  # the last two: compiled for another numpy
            remedy = JETSON_OPENCV if jetpacks_own else f"run pip install --force-reinstall --no-deps {package}"
            yield Finding(module, f"cannot be imported ({error}); {remedy}", "fault")
            continue
        if jetpacks_own and not re.search(r"GStreamer:\s+YES", library.getBuildInformation()):
            yield Finding(
                module, f"{library.__version__} has no GStreamer, so it hides JetPack's; {JETSON_OPENCV}", "note"
            )
        else:
            yield Finding(module, library.__version__)
