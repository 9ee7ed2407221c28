from contextlib import suppress
from functools import reduce
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from treescout.edge.config import Config
from treescout.edge.documents import Record, read_document, write_document
from treescout.edge.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_what_notepad_saves(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("# Höhe\r\nheight_m: 90\r\n".encode(encoding))
    assert read_document(tmp_path / "c.yaml", Config).height_m == 90


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hieght_m: 90", "hieght_m: unknown key"),
        ("height_m: 90,5", "height_m: Input should be a valid number"),
        ("camera: {clock_offset_s: 2:00}", "camera.clock_offset_s"),
        ("mavlink: {endpoint: '/dev/ttyTHS1:921600'}", "mavlink.endpoint: write a serial port without its baud"),
        ("height_m: .nan", "height_m"),
        ("height_m: 90\nheight_m: 60", "height_m is set twice"),
        ("calibration: {width_px: 4000}", "calibration.focal_px"),
        ("height_m: [", "not valid YAML"),
        ("height_m: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: " + "[" * 100, "nested deeper"),
        pytest.param("#" * (1 << 21), "limit of 1 MB", id="huge"),
    ],
)
def test_an_error_names_its_cause(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_document(tmp_path / "c.yaml", Config)


def test_reads_what_people_type(tmp_path):
    (tmp_path / "c.yaml").write_text("mount:\n  yaw_deg: 045\nmavlink:\n  # baud: 57600\n")
    assert read_document(tmp_path / "c.yaml", Config) == Config(mount={"yaw_deg": 45})


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner))


def keys(record, above=()):
    for name, value in record:
        yield from keys(value, (*above, name)) if isinstance(value, Record) else [(*above, name)]


@given(key=st.sampled_from(list(keys(Config()))), value=VALUES)
@settings(max_examples=300)
def test_any_value_is_taken_and_survives_saving_or_its_key_is_named(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(yaml.safe_dump(reduce(lambda inner, name: {name: inner}, reversed(key), value)))
    try:
        config = read_document(path, Config)
    except InputError as error:
        message = str(error)
    else:
        write_document(path, config)
        assert read_document(path, Config) == config
        return
    assert ".".join(key) in message


@given(content=st.binary(max_size=60) | st.text("abc:-[]{}&*!|>?#'\" \n\t01.", max_size=30).map(str.encode))
@settings(max_examples=300)
def test_any_file_gives_a_config_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_bytes(content)
    with suppress(InputError):
        assert read_document(path, Config) == Config()


def test_the_example_for_a_jetson_is_valid():
    config = read_document(Path(__file__).parents[2] / "deploy/jetson-ardupilot.yaml", Config)
    assert config.source.startswith("nvarguscamerasrc")
    assert config.lens
    assert config.mavlink.endpoint
