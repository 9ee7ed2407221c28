"""Importing the inference libraries, both of which report usage over the network unless stopped."""

import os
import sys
from types import ModuleType


def import_openvino() -> ModuleType:
    # OpenVINO sends an event while it is imported, unless its telemetry package cannot be.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def import_onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the native library starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
