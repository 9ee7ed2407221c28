import math
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treescout.edge.camera import camera_rotation
from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.srt import read_srt
from treescout.edge.telemetry.track import Position

NAN = math.nan
DIALECTS = (
    "HOME(1.0,2.0) 2017.8.5 14:11:51\nGPS({lon:.6f},{lat:.6f},16) BAROMETER:{height:.1f}\nISO:100 Shutter:60",
    "GPS({lon:.6f},{lat:.6f},16) Hb:{height:.1f} Hs:3.0",
    "2022.06.21 16:06:17\nGPS({lat:.6f},{lon:.6f},0.0M) BAROMETER:{height:.1f}M",
    "F/2.8, SS 30, EV 0, GPS ({lon:.6f}, {lat:.6f}, 17), HOME (1.0, 2.0, 7.6m), D 2.2m, H {height:.2f}m, H.S 9.0m/s",
    "<font>FrameCnt: 1\n[latitude: {lat:.6f}] [longitude: {lon:.6f}] [rel_alt: {height:.1f} abs_alt: 9]</font>",
    "[iso : 100] [latitude : {lat:.6f}] [longtitude : {lon:.6f}] [rel_alt : {height:.3f}]",
)

# The first cue with a fix, as each file spells it: latitude, longitude, height, focal length.
REAL = {
    "MAVIC3.srt": (3.41531, -3.37440, -2.4, 24),
    "air2s.srt": (41.424724, 2.234156, NAN, 24),
    "broken_incomplete.SRT": (-34.7383, -58.4563, 20.1, NAN),
    "broken_incomplete2.SRT": (-34.869950, -57.823395, NAN, 28),
    "embedder_Avata360_clip.SRT": (53.365080, 6.460739, 5.4, 28),
    "embedder_Mini5PRO_clip.SRT": (53.365108, 6.460719, 6, 24),
    "embedder_air3S_clip.SRT": (34.270373, -84.176160, 0, 24),
    "embedder_neo2_clip.SRT": (45.607181, 13.753860, 0, NAN),
    "embedder_neo2_clip_nogps.SRT": (32.848932, -84.861966, None, NAN),
    "m2zoom.SRT": (31.452012, 74.398751, NAN, 24),
    "matrice_300.srt": (36.6146, -6.1120, 0.3, NAN),
    "mavic_2_style.SRT": (-20.2533, 149.0251, NAN, NAN),
    "mavic_2pro_new.SRT": (-35.080155, -60.286702, NAN, 28),
    "mavic_air.SRT": "has no positions",
    "mavic_air2.srt": (41.420684, 2.162162, NAN, 24),
    "mavic_mini.SRT": (48.0771, -121.7458, 200.7, NAN),
    "mavic_pro.SRT": (-20.2533, 149.0251, 1.9, NAN),
    "mavic_pro_buggy.SRT": (42.4668, -1.2218, 0, NAN),
    "mix_p4rtk_mavic2pro.srt": (-34.650200, -59.409424, 17.39, NAN),
    "old_format.SRT": (-20.2533, 149.0251, 1.9, NAN),
    "p4_rtk.SRT": (-34.237922, -58.851745, 85.8, NAN),
    "p4p_sample.SRT": (47.4692, 8.2090, 45.6, NAN),
}


def subtitles(bodies, newline="\n"):
    clocks = (f"00:{second // 60:02}:{second % 60:02}" for second in range(len(bodies)))
    cues = (f"{n + 1}\n{clock},000 --> {clock},999\n{bodies[n]}\n" for n, clock in enumerate(clocks))
    return "\n".join(cues).replace("\n", newline)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("srt") / "clip.SRT"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_srt(path, Config())

    return read


def test_every_real_file_gives_its_track_or_its_reason(data):
    files = {path.name: path for path in (data / "telemetry/srt").iterdir() if path.suffix.lower() == ".srt"}
    assert files.keys() == REAL.keys()
    for name, expected in REAL.items():
        if isinstance(expected, str):
            with pytest.raises(InputError, match=expected):
                read_srt(files[name], Config())
            continue
        series = read_srt(files[name], Config()).positions
        fixed = [(at, each) for at, each in zip(series.times_s, series.values, strict=True) if not math.isnan(each.lat)]
        lat, lon, height_m, focal = expected
        assert abs(fixed[0][1].metres_from(Position(lat, lon))) < 0.01, name
        height_m = fixed[0][1].height_m if height_m is None else height_m
        assert (fixed[0][1].height_m, fixed[0][1].focal_35mm) == pytest.approx((height_m, focal), nan_ok=True), name
        speeds = [abs(b.metres_from(a)) / (end - start) for (start, a), (end, b) in pairwise(fixed)]
        assert max(speeds) < 25 or name.startswith("mix_"), name  # that file is two flights joined


def test_a_real_gimbal_is_read_in_its_own_order(data):
    pose = read_srt(data / "telemetry/srt/p4_rtk.SRT", Config()).pose_at(0)
    assert pose.rotation == pytest.approx(camera_rotation(110.4, -24.4, 0))


@given(
    dialect=st.sampled_from(DIALECTS),
    lat=st.floats(-80, 80),
    lon=st.floats(-179, 179).filter(lambda lon: abs(lon) > 0.01),
    height=st.floats(-100, 500),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_every_dialect_gives_the_same_track(read, dialect, lat, lon, height, newline, encoding):
    bodies = [dialect.format(lat=lat + 1e-4 * second, lon=lon, height=height) for second in range(4)]
    pose = read(subtitles(bodies, newline), encoding).pose_at(1.5)
    assert (pose.lat, pose.lon) == pytest.approx((lat + 1.5e-4, lon), abs=2e-6)
    assert pose.height_m == pytest.approx(height, abs=0.06)


@given(dialect=st.sampled_from(DIALECTS), kept=st.floats(0, 1))
def test_a_file_cut_off_anywhere_never_gives_a_wrong_place(read, dialect, kept):
    text = subtitles([dialect.format(lat=45.123456, lon=9.654321, height=70)] * 3)
    with suppress(InputError):
        places = np.array(read(text[: int(kept * len(text))]).positions.values)[:, :2]
        assert np.nanmax(np.abs(places - (45.123456, 9.654321))) < 1e-9


@given(
    dialect=st.sampled_from(DIALECTS), at=st.floats(0, 1), junk=st.text(max_size=12) | st.from_regex(r"[-\d.]{1,30}")
)
def test_any_damage_gives_a_pose_or_a_reason(read, dialect, at, junk):
    text = subtitles([dialect.format(lat=45.1, lon=9.6, height=70)] * 3)
    with suppress(InputError):
        pose = read(text[: int(at * len(text))] + junk + text[int(at * len(text)) :]).pose_at(1.0)
        assert abs(pose.lat) <= 90
        assert abs(pose.lon) <= 180


def test_positions_rounded_to_eleven_metres_are_smoothed(read):
    bodies = [f"GPS(9.0000,{45 + 3.1e-5 * second:.4f},16) BAROMETER:70" for second in range(60)]
    track = read(subtitles(bodies))
    misses_m = [111_320 * (track.pose_at(at).lat - 45 - 3.1e-5 * at) for at in np.arange(5, 55, 0.3)]
    assert np.std(misses_m) < 1.5  # against 3.2 m for the rounded ones


def test_a_stretch_without_a_fix_places_nothing(read):
    good, bad = (DIALECTS[4].format(lat=each, lon=each, height=70) for each in (45, 0))
    track = read(subtitles([good, good, bad, bad, good, good]))
    assert track.pose_at(0.5).lat == pytest.approx(45)
    for time_s in (1.5, 2.5, 3.5):
        with pytest.raises(UnusableFrameError, match="no GPS fix"):
            track.pose_at(time_s)
    with pytest.raises(InputError, match="no GPS fix"):
        read(subtitles([bad, bad]))


@pytest.mark.parametrize(
    ("fields", "focal"),
    [("[focal_len : 240]", 24), ("[focal_len: 162.00]", 162), ("[focal_len: 240] [dzoom_ratio: 20000, delta:0]", 48)],
)
def test_focal_lengths(read, fields, focal):
    assert read(subtitles([f"{fields} [latitude: 45.0] [longitude: 9.0]"])).position_near(0).focal_35mm == focal
