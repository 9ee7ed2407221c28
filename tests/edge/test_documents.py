import pytest

from treescout.edge.config import Config
from treescout.edge.documents import read_document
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
