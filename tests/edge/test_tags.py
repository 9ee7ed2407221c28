import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from scipy.spatial.transform import Rotation

from treescout.edge.camera import camera_rotation
from treescout.edge.config import Calibration, Config, Mount
from treescout.edge.errors import UnusableFrameError
from treescout.edge.geodesy import MapGrid
from treescout.edge.lenses import read_camera
from treescout.edge.metadata import read_metadata
from treescout.edge.sources.fixes import make_fix
from treescout.edge.sources.stills import StillsSource
from treescout.edge.tags import read_pose
from treescout.simulation.flight import XMP

PREFIXES = ("drone-dji", "drone-parrot", "drone-skydio", "drone", "Camera", "sensefly", "Sentera")


def photograph(attributes="", elements="", size=(400, 300), xmp=None, exif_tags=None):
    """The metadata of a JPEG at 9 E, 45 N with this in its XMP."""
    namespaces = " ".join(f'xmlns:{prefix}="http://example.com/{prefix}/"' for prefix in PREFIXES)
    xmp = (
        xmp
        or (
            '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f"<rdf:Description {namespaces} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
        ).encode()
    )
    exif, file = Image.Exif(), io.BytesIO()
    exif[IFD.Exif] = exif_tags or {Base.FocalLengthIn35mmFilm: 24}
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (45, 0, 0), GPS.GPSLongitude: (9, 0, 0), GPS.GPSAltitude: 300.0}
    Image.new("RGB", size).save(file, "JPEG", exif=exif, xmp=xmp)
    return read_metadata(io.BytesIO(file.getvalue()))


def angles(pattern, yaw, pitch, roll):
    return " ".join(
        f'{pattern.format(name)}="{value}"' for name, value in (("Yaw", yaw), ("Pitch", pitch), ("Roll", roll))
    )


@pytest.mark.parametrize(
    ("attributes", "elements", "height_m"),
    [
        (angles("drone-dji:Gimbal{}Degree", "+30.0", -80, 0) + ' drone-dji:RelativeAltitude="+60.5"', "", 60.5),
        (angles("drone-dji:Gimbal{}Degree", -150, -100, 180), "", None),
        (
            angles("drone-parrot:Camera{}Degree", 30, -80, 0),
            "<Camera:AboveGroundAltitude>121/2</Camera:AboveGroundAltitude>",
            60.5,
        ),
        (angles("drone:Gimbal{}Degree", 30, -80, 0), "", None),
        (angles("Camera:{}", 30, 10, 0) + ' Sentera:AltimeterCalculatedAGL="60.5"', "", 60.5),
        ('sensefly:Heading="30" sensefly:PitchAngle="10" sensefly:RollAngle="0" sensefly:Height="60.5"', "", 60.5),
        ("", f"<drone-skydio:CameraOrientationNED {angles('drone-skydio:{}', 30, -80, 0)}/>", None),
        (
            "",
            "<drone-skydio:CameraOrientationNED rdf:parseType='Resource'><drone-skydio:Yaw>30</drone-skydio:Yaw>"
            "<drone-skydio:Pitch>-80</drone-skydio:Pitch></drone-skydio:CameraOrientationNED>",
            None,
        ),
    ],
)
def test_every_vendor_describes_the_same_pose(attributes, elements, height_m):
    pose = read_pose(photograph(attributes, elements))
    assert pose.rotation == pytest.approx(camera_rotation(30, -80, 0))
    assert (pose.lon, pose.lat, pose.altitude_m, pose.height_m) == (9, 45, 300, height_m)


def test_a_gimbal_of_three_zeros_looks_straight_down():
    pose = read_pose(photograph(angles("drone-dji:Gimbal{}Degree", 0, 0, 0) + ' drone-dji:FlightYawDegree="70"'))
    assert pose.rotation == pytest.approx(camera_rotation(70, -90, 0))


def test_a_16_by_9_crop_keeps_the_sensors_focal_length():
    assert read_camera(photograph(size=(400, 225))).focal_px == read_camera(photograph()).focal_px


@pytest.mark.parametrize(("flag", "k1"), [(0, -0.27), (1, 0)])
def test_dewarp_data_follows_a_resized_file(flag, k1):
    tags = (
        f'drone-dji:DewarpData="2018-09-07;3000,3000,-10,20,-0.27,0.1,0,0,0" drone-dji:DewarpFlag="{flag}" '
        'drone-dji:CalibratedFocalLength="3000" drone-dji:CalibratedOpticalCenterX="2000"'
    )
    camera = read_camera(photograph(tags))
    assert (camera.focal_px, camera.distortion[0]) == (300, k1)
    assert camera.centre_px == pytest.approx((200, 150) if flag else (199, 152))


def test_the_config_overrides_the_tags():
    metadata = photograph(angles("Camera:{}", 0, 0, 0.001) + ' Camera:AboveGroundAltitude="50"')
    config = Config(
        calibration=Calibration(width_px=4000, focal_px=2500),
        mount=Mount(yaw_deg=90, pitch_deg=10, lever_m=(1, 0, 0.5)),
    )
    fix = make_fix(read_pose(metadata), read_camera(metadata, config.calibration), MapGrid.around(9, 45), config)
    assert fix.view.camera.focal_px == 250
    assert fix.view.rotation == pytest.approx(camera_rotation(90, -80, 0), abs=1e-4)
    assert fix.view.rotation @ fix.lever_m == pytest.approx([0, 1, -0.5], abs=1e-4)


def test_an_entity_in_the_xmp_is_never_expanded():
    xmp = b'<!DOCTYPE x [<!ENTITY e "60">]><RDF xmlns="r" xmlns:sensefly="s"><Description sensefly:Height="&e;"/></RDF>'
    assert read_pose(photograph(xmp=xmp)).height_m is None


@given(
    st.text("0123456789.,;/+-e nainf", max_size=12),
    st.sampled_from(["GimbalYawDegree", "RelativeAltitude", "DewarpData", "CalibratedFocalLength", "RtkFlag"]),
)
def test_any_value_gives_a_finite_pose(value, tag):
    metadata = photograph(f'drone-dji:GimbalPitchDegree="-90" drone-dji:{tag}="{value}"')
    view = make_fix(read_pose(metadata), read_camera(metadata), MapGrid.around(9, 45), Config()).view
    assert np.isfinite([*view.position_m, *view.rotation.ravel(), view.gsd_m]).all()


@given(at=st.floats(0, 1), cut=st.integers(0, 40), junk=st.binary(max_size=8))
def test_damaged_xmp_leaves_the_exif_position(at, cut, junk):
    xmp = XMP.format(absolute=190, relative=70, yaw=30).encode()
    start = int(at * len(xmp))
    pose = read_pose(photograph(xmp=xmp[:start] + junk + xmp[start + cut :]))
    assert (pose.lon, pose.lat) == (9, 45)


@given(
    values=st.tuples(st.floats(-180, 180), st.floats(-90, -65), st.floats(-10, 10), st.floats(-500, 500)),
    spelling=st.sampled_from(["{:+.3f}", "{:.4f}", " {:.6e} "]),
    as_elements=st.tuples(*[st.booleans()] * 4),
)
def test_xmp_reads_the_same_as_attributes_or_as_elements(values, spelling, as_elements):
    names = ("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree", "RelativeAltitude")
    tags = [(f"drone-dji:{n}", spelling.format(v), e) for n, v, e in zip(names, values, as_elements, strict=True)]
    attributes = " ".join(f'{name}="{text}"' for name, text, element in tags if not element)
    pose = read_pose(photograph(attributes, "".join(f"<{n}>{text}</{n}>" for n, text, element in tags if element)))
    assert pose.rotation == pytest.approx(camera_rotation(*values[:3]), abs=1e-3)
    assert pose.height_m == pytest.approx(values[3], abs=1e-3)


def test_a_photograph_turned_upright_keeps_its_focal_length():
    tags = {Base.FocalLength: 5, Base.FocalPlaneXResolution: 600, Base.FocalPlaneResolutionUnit: 4}
    tags |= {Base.ExifImageWidth: 4000, Base.ExifImageHeight: 3000}
    assert [read_camera(photograph(size=size, exif_tags=tags)).focal_px for size in ((400, 300), (300, 400))] == [
        300
    ] * 2


REFUSED = {
    "dji_phantom4rtk_FC6310R.tif": "too oblique: 30 degrees",
    "dji_h20t_thermal.jpg": "thermal",
    "dji_h20n_thermal.jpg": "thermal",
    "dji_xt2_thermal.jpg": "thermal",
    "dji_m3t_thermal_no_gps.jpg": "thermal",
    "flir_vue_pro.jpg": "thermal",
    "micasense_rededge_m.tif": "single-band",
    "sensefly_ebee_canon_s110.jpg": "too small",
}


def test_every_real_camera_is_placed_as_exiftool_reads_it_or_refused_for_its_reason(data):
    for row in csv.DictReader((data / "cameras/cameras.csv").read_text(encoding="utf-8").splitlines()):
        path = data / "cameras" / row["file"]
        source = StillsSource(path, [path], Config(), 0.05)
        if row["file"] in REFUSED:
            with pytest.raises(UnusableFrameError, match=REFUSED[row["file"]]):
                source.load(row["file"])
            continue
        fix = source.load(row["file"]).photograph.fix
        assert source.grid.to_lonlat(fix.view.position_m[:2]) == pytest.approx(
            [float(row["lon"]), float(row["lat"])], abs=1e-7
        )
        assert (fix.has_height, fix.has_heading) == (bool(row["rel_alt"]), bool(row["cam_yaw"]))
        assert fix.view.position_m[2] == pytest.approx(float(row["rel_alt"] or row["gps_alt"]), abs=0.01)
        east, north, _ = -fix.view.rotation[:, 1]
        assert (np.degrees(np.arctan2(east, north)) - float(row["cam_yaw"] or 0) + 180) % 360 == pytest.approx(
            180, abs=2
        )
        assert 0.55 < fix.view.camera.focal_px / fix.view.camera.width_px < 0.85


def test_tuniu_agrees_with_its_reconstruction(data):
    folder = data / "flights/tuniu-rtk"
    (truth,) = json.loads((folder / "truth/reconstruction.json").read_text())
    (lens,) = truth["cameras"].values()
    source = StillsSource(folder / "images", sorted((folder / "images").iterdir()), Config(max_tilt_deg=45), 0.05)
    origin_m = source.grid.to_map(np.array([truth["reference_lla"][key] for key in ("longitude", "latitude")]))
    for name, shot in truth["shots"].items():
        view, to_camera = source.load(f"{name}.tif").placement, Rotation.from_rotvec(shot["rotation"])
        turn_deg = np.degrees((Rotation.from_matrix(view.rotation) * to_camera).magnitude())
        print(f"{name}: {turn_deg:.2f} degrees")
        assert turn_deg < 1.5
        assert view.position_m[:2] - origin_m == pytest.approx(-to_camera.inv().apply(shot["translation"])[:2], abs=0.1)
        assert view.camera.focal_px == pytest.approx(lens["focal_x"] * lens["width"], rel=0.005)
        assert view.camera.distortion[0] == pytest.approx(lens["k1"], abs=0.01)
