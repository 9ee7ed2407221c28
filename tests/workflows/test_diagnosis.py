import shutil
import sys

import cv2

from treescout.edge.engines import jetson
from treescout.workflows import build, doctor


def findings(**options):
    return {finding.subject: (finding.status, finding.detail) for finding in doctor(**options)}


def faults(found):
    return {subject: detail for subject, (status, detail) in found.items() if status == "fault"}


def test_a_plain_laptop_is_healthy(cpu_only):
    found = findings()
    assert not faults(found)
    assert "self-check error" in found["onnxruntime int8"][1]
    assert found["ready to fly on"][1].startswith(("openvino", "onnxruntime"))


def test_a_gpu_is_told_to_build_and_is_then_ready(pretend_gpu):
    found = findings()
    assert not faults(found)
    assert not pretend_gpu.builds
    assert all("`treescout build`" in found[subject][1] for subject in ("tensorrt int8", "crop kernel"))
    chosen = build().chosen
    found = findings()
    assert {status for status, _ in found.values()} == {"ok"}
    assert found["ready to fly on"][1] == f"tensorrt at {chosen}"


def test_engines_that_failed_are_faults_with_remedies(pretend_gpu):
    pretend_gpu.unbuildable, pretend_gpu.wrong = {"int8"}, {"fp16"}
    build()
    found = findings()
    assert "could not find any implementation" in faults(found)["tensorrt int8"]
    assert "`treescout build --force`" in faults(found)["tensorrt fp16"]
    assert found["ready to fly on"][1] == "tensorrt at fp32"


def test_a_jetson_gets_a_jetson_s_remedies(on_jetson, monkeypatch):
    jetson.RELEASE_FILE.write_text("# R35 (release), REVISION: 5.0, GCID: 1")
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "GStreamer: NO")
    found = findings()
    assert "flash JetPack 6.1" in faults(found)["Jetson Linux"]
    assert "--system-site-packages" in faults(found)["tensorrt"]
    assert "pip uninstall opencv-python" in found["cv2"][1]


def test_a_library_that_does_not_import_is_reported(on_jetson, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "numpy<2" in faults(findings())["cv2"]


def test_a_damaged_bundle_and_an_unwritable_cache_are_faults(cpu_only, bundle, tmp_path):
    cpu_only.write_text("a file where the folder should be")
    assert "set TREESCOUT_CACHE" in faults(findings())["cache"]
    shutil.copytree(bundle.folder, tmp_path / "bundle")
    (tmp_path / "bundle/finder.fp16.onnx").write_bytes(b"")
    assert "copy the bundle again" in faults(findings(model=tmp_path / "bundle"))["model"]
