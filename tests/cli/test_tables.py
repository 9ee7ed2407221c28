"""`build`, `doctor` and `bench` on the command line."""

import json

from typer.testing import CliRunner

from tests.cli.test_main import treescout
from treescout.cli.main import app

NO_TORCH_OR_GPU = ("torch", "timm", "transformers", "tensorrt", "pycuda")


def test_bench_needs_torch_only_to_compare(tmp_path):
    command = "bench --engine onnxruntime --precision fp32 --batch 2 --seconds 0 --out bench.json"
    done = treescout(tmp_path, *command.split())
    (timing,) = json.loads((tmp_path / "bench.json").read_text())["models"][1]["timings"]
    assert done.stdout.splitlines()[-1].split()[:4] == ["onnxruntime", "fp32", "2", f"{timing['median_ms']:.2f}"]
    refused = treescout(tmp_path, "bench", "--compare")
    assert (refused.returncode, "`train` extra" in refused.stderr) == (2, True)


def test_doctor_works_when_opencv_does_not(tmp_path):
    done = treescout(tmp_path, "doctor", blocked=("cv2",))
    assert (done.returncode, done.stderr) == (1, "")
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("fault")] == ["cv2"]


def test_build_without_tensorrt_is_status_2(tmp_path):
    done = treescout(tmp_path, "build", blocked=NO_TORCH_OR_GPU)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_build_and_doctor_report_a_gpu(pretend_gpu):
    built, examined = (CliRunner().invoke(app, command) for command in ("build --precision fp16", "doctor"))
    assert (built.exit_code, examined.exit_code) == (0, 0)
    assert "fp16: ready" in built.stdout
    assert examined.stdout.splitlines()[-1].endswith("tensorrt at fp16")
