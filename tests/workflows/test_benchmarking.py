import pytest

from treescout.workflows import Benchmark, InputError, bench


def rows(model):
    return [(each.engine, each.precision, each.batch) for each in model.timings]


def test_each_precision_and_batch_has_a_row_in_the_json(cpu_only, tmp_path):
    result = bench(engine="onnxruntime", batches=[1, 3], seconds=0, out=tmp_path / "bench.json")
    assert Benchmark.model_validate_json((tmp_path / "bench.json").read_text()) == result
    finder, treespecvit = result.models
    assert rows(finder) == [("onnxruntime", "int8", 1), ("onnxruntime", "fp32", 1)]
    assert rows(treespecvit) == [
        ("onnxruntime", precision, batch) for precision in ("int8", "fp32") for batch in (1, 3)
    ]
    assert all(each.median_ms <= each.p95_ms <= each.p99_ms for each in treespecvit.timings)
    assert 0 < treespecvit.parameters < 2.5e6  # the paper's budget
    assert 0 < treespecvit.multiply_adds < 0.9e9


def test_an_engine_that_gives_wrong_answers_is_not_timed(pretend_gpu):
    pretend_gpu.wrong = {"int8", "fp16"}
    result = bench(engine="tensorrt", batches=[2], seconds=0)
    assert rows(result.models[1]) == [("tensorrt", "fp32", 2)]
    assert ["disagrees" in fault for fault in result.faults] == [True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": [0]}, "from 1 to 32"),
        ({"batches": [33]}, "from 1 to 32"),
        ({"seconds": float("nan")}, "--seconds"),
        ({"out": "."}, "is a folder"),
        ({"engine": "tensorrt"}, "no engine to time"),
    ],
)
def test_bad_requests_are_refused(cpu_only, options, message):
    with pytest.raises(InputError, match=message):
        bench(**options)


def test_a_model_of_table_5_has_its_published_size(pretend_gpu, monkeypatch):
    pytest.importorskip("torch", reason="needs the train extra")
    from treescout.export import comparisons

    monkeypatch.setattr(comparisons, "COMPARISONS", {"MobileNetV3-small": comparisons.COMPARISONS["MobileNetV3-small"]})
    result = bench(precision="int8", engine="tensorrt", batches=[2], seconds=0, compare=True)
    other = result.models[2]
    assert (other.name, other.input_px) == ("MobileNetV3-small (random weights)", (224, 224))
    assert (round(other.parameters / 1e6, 1), round(other.multiply_adds / 1e9, 1)) == (2.5, 0.1)
    assert (rows(other), result.faults) == ([("tensorrt", "int8", 2)], [])
