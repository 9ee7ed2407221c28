import pytest

from treescout.edge.camera import camera_rotation
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.metadata import Metadata
from treescout.edge.telemetry.positions import PositionTable

UNTAGGED = Metadata((400, 300), 3, False, None, {})


def table(tmp_path, text):
    (tmp_path / "positions.csv").write_bytes(text.encode())
    return PositionTable(tmp_path / "positions.csv")


@pytest.mark.parametrize(
    "text",
    [
        "file,lat,lon,altitude_m,yaw_deg,pitch_deg\nIMG_1.JPG,45.5,-9.25,190,30,-90\n",
        "\ufeffPark;;\r\n\r\nImage;Longitude;LATITUDE;Alt (m);Yaw;Pitch\r\nimg_1.jpg;-9,25;45,5;190;30;0\r\n;;\r\n",
        '#Label\tlatitude [deg]\tlongitude [deg]\taltitude\theading\nD:\\card\\IMG_1\t"45,5"\t\u22129.25\t190\t30\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    pose = table(tmp_path, text).pose("DCIM/IMG_1.JPG", UNTAGGED)
    assert (pose.lat, pose.lon, pose.altitude_m) == (45.5, -9.25, 190)
    assert pose.rotation == pytest.approx(camera_rotation(30, -90, 0))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("IMG_1.JPG,45.5,9.2\n", "no column headed file or lat or lon"),
        ("file,lat,lon\n", "no rows"),
        ("file,lat,lon\na.jpg,45,5,9,2\n", "line 2: more cells than headings"),
        ("file,lat,lon\na.jpg,5039000,500000\n", "line 2: lat is '5039000'"),
        ("file,lat,lon\na.jpg,45,9\na.JPG,46,9\n", r"line 3: a\.JPG is given a second position"),
    ],
)
def test_a_doubtful_table_names_its_fault(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, text)


def test_namesakes_are_told_apart_by_their_folders(tmp_path):
    positions = table(tmp_path, "file,lat,lon\n100/a.jpg,45,9\n101/a.jpg,46,9\nb.jpg,,\n")
    assert positions.pose("DCIM/101/a.jpg", UNTAGGED).lat == 46
    for name, reason in (("a.jpg", "more than one row"), ("b.jpg", "no GPS fix"), ("c.jpg", "no row")):
        with pytest.raises(UnusableFrameError, match=reason):
            positions.pose(name, UNTAGGED)


def test_a_still_never_takes_its_namesakes_row(tmp_path):
    (tmp_path / "p.csv").write_text("file,lat,lon\n100/a.jpg,45,9\nb.jpg,45,9\n")
    positions = PositionTable(tmp_path / "p.csv", ["100/a.jpg", "101/a.jpg", "100/b.jpg", "101/b.jpg"])
    assert positions.pose("100/a.jpg", UNTAGGED).lat == 45
    for name, reason in (("101/a.jpg", "no row"), ("100/b.jpg", "several stills")):
        with pytest.raises(UnusableFrameError, match=reason):
            positions.pose(name, UNTAGGED)
