import math

import numpy as np
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from treescout.edge.camera import camera_rotation
from treescout.edge.config import Config
from treescout.edge.errors import InputError, UnusableFrameError
from treescout.edge.telemetry.autopilot import Autopilot
from treescout.edge.telemetry.clock import Clock
from treescout.edge.telemetry.tlog import read_tlog
from treescout.edge.telemetry.track import quaternion

BOOT_S, LOCAL_S, UTC_S = 300, 5000, 1.8e9  # three clocks, at one moment


def sent(message, system=1, component=1):
    return mavlink.MAVLink(None).decode(bytearray(message.pack(mavlink.MAVLink(None, system, component))))


def position(time_s, lon=9.0):
    """North at 11 m/s."""
    place = round(1e7 * (45 + 1e-4 * time_s)), round(1e7 * lon), 190_000, 70_000
    return mavlink.MAVLink_global_position_int_message(round(1e3 * (BOOT_S + time_s)), *place, 0, 0, 0, 0)


def attitude(time_s, yaw=90, pitch=-10):
    angles = 0, math.radians(pitch), math.radians(yaw)
    return mavlink.MAVLink_attitude_message(round(1e3 * (BOOT_S + time_s)), *angles, 0, 0, 0)


def listen(extra=lambda time_s: [], times_s=(0, 0.5, 1, 1.5, 2), **config):
    autopilot = Autopilot(Config(**config))
    for time_s in times_s:
        for message in [sent(position(time_s)), sent(attitude(time_s)), *extra(time_s)]:
            autopilot.hear(message, LOCAL_S + time_s)
    return autopilot.track


def test_a_clock_takes_out_jitter_and_survives_a_restart():
    clock, delays_s = Clock(), np.random.default_rng(0).exponential(0.1, 200)
    errors_s = [clock.local_s(at / 10, 50 + at / 10 + delay_s) - 50 - at / 10 for at, delay_s in enumerate(delays_s)]
    assert 0 <= min(errors_s[50:]) <= max(errors_s[50:]) < 0.02
    assert [clock.local_s(*times_s) for times_s in ((0.1, 90), (5, 400))] == pytest.approx([90, 400])


def test_the_pose_is_interpolated_across_south_and_the_date_line():
    autopilot = Autopilot(Config())
    for time_s, yaw, lon in ((0, 170, 179.99995), (1, -170, -179.99995)):
        autopilot.hear(sent(position(time_s, lon)), LOCAL_S + time_s)
        autopilot.hear(sent(attitude(time_s, yaw)), LOCAL_S + time_s)
    pose = autopilot.track.pose_at(LOCAL_S + 0.75)
    assert (pose.lat, pose.lon, pose.height_m) == pytest.approx((45.000075, -179.999975, 70), abs=1e-7)
    assert pose.rotation == pytest.approx(camera_rotation(-175, -10, 0, 0), abs=0.01)
    assert pose.velocity_m_s == pytest.approx((7.9, 11.1), abs=0.1)


@pytest.mark.parametrize("time_s", [-0.5, 1.0, 3.0, 4.8])
def test_a_pose_is_never_extrapolated_or_bridged_over_a_gap(time_s):
    with pytest.raises(UnusableFrameError, match="stale pose"):
        listen(times_s=(0, 0.5, 4, 4.5)).pose_at(LOCAL_S + time_s)


def test_dead_reckoning_is_no_fix_and_rtk_is_believed():
    def gps(fix_type):
        return lambda time_s: [sent(mavlink.MAVLink_gps_raw_int_message(0, fix_type, 0, 0, 0, 0, 0, 0, 0, 0))]

    with pytest.raises(UnusableFrameError, match="no GPS fix"):
        listen(gps(mavlink.GPS_FIX_TYPE_2D_FIX)).pose_at(LOCAL_S + 1.2)
    assert listen(gps(mavlink.GPS_FIX_TYPE_RTK_FIXED)).pose_at(LOCAL_S + 1.2).rtk_sigma_m < 0.1


def gimbal_status(flags, yaw):
    x, y, z, w = quaternion(yaw, -85, 2)
    return mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, flags, (w, x, y, z), 0, 0, 0, 0)


@pytest.mark.parametrize(
    "report",
    [
        gimbal_status(0, 20),
        gimbal_status(mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK, 110),
        gimbal_status(mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME, 110),
        gimbal_status(mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK | mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME, 20),
        mavlink.MAVLink_mount_orientation_message(0, 2, -85, 20),
        mavlink.MAVLink_mount_status_message(0, 0, -8500, 200, 2000),
    ],
)
def test_every_gimbal_report_gives_the_same_view(report):
    def gimbal(time_s):
        return [sent(each, component=mavlink.MAV_COMP_ID_GIMBAL) for each in (report, attitude(time_s + 0.1, yaw=0))]

    for mounting, rotation in (
        ("auto", camera_rotation(110, -85, 2)),
        ("none", camera_rotation(90, -10, 0, 0)),
        ("down", camera_rotation(90, -90, 0)),
    ):
        pose = listen(gimbal, mount={"gimbal": mounting}).pose_at(LOCAL_S + 1.2)
        assert pose.rotation == pytest.approx(rotation, abs=1e-5)


def heartbeat(kind, autopilot=mavlink.MAV_AUTOPILOT_PX4):
    return mavlink.MAVLink_heartbeat_message(kind, autopilot, 0, 0, 0, 3)


def test_a_ground_station_is_no_second_vehicle_even_if_it_speaks_first():
    autopilot = Autopilot(Config())
    for time_s in (0, 0.5, 1, 1.5):
        for system, kind, lon in ((200, mavlink.MAV_TYPE_GCS, 10), (1, mavlink.MAV_TYPE_QUADROTOR, 9)):
            for message in (position(time_s, lon), heartbeat(kind)):
                autopilot.hear(sent(message, system), LOCAL_S + time_s)
    assert autopilot.track.pose_at(LOCAL_S + 1.2).lon == pytest.approx(9)


def test_a_second_vehicle_must_be_ruled_out():
    def other(time_s):
        copter = heartbeat(mavlink.MAV_TYPE_QUADROTOR)
        return [sent(copter), sent(copter, system=2), sent(position(time_s, lon=10), system=2)]

    with pytest.raises(UnusableFrameError, match=r"mavlink\.system_id"):
        listen(other).pose_at(LOCAL_S + 1.2)
    assert listen(other, mavlink={"system_id": 2}).pose_at(LOCAL_S + 1.2).lon == pytest.approx(10)


def feedback(stamp_s):
    pose = 450_000_000, 90_000_000, 190, 70, 0, -10, 90
    return mavlink.MAVLink_camera_feedback_message(round(1e6 * stamp_s), 0, 0, 1, *pose, 0, 0)


def captured(time_s):
    stamps = round(1e3 * (BOOT_S + time_s)), round(1e6 * (UTC_S + time_s))
    return mavlink.MAVLink_camera_image_captured_message(*stamps, 0, 0, 0, 0, 0, (1, 0, 0, 0), 0, 1, b"")


@pytest.mark.parametrize(
    "reports",
    [
        lambda at: [feedback(BOOT_S + at)],
        lambda at: [feedback(UTC_S + at)] * 2,
        lambda at: [mavlink.MAVLink_camera_trigger_message(round(1e6 * (BOOT_S + at)), 1)],
        lambda at: [captured(at)],
        lambda at: [captured(at + 0.1), feedback(BOOT_S + at)],
    ],
)
def test_each_exposure_is_counted_once_at_its_own_time(reports):
    def camera(time_s):
        clock = mavlink.MAVLink_system_time_message(round(1e6 * (UTC_S + time_s)), round(1e3 * (BOOT_S + time_s)))
        return [sent(each) for each in [clock, *(reports(time_s - 0.3) if time_s in (1, 2) else [])]]

    assert listen(camera).triggers_s == pytest.approx([LOCAL_S + 0.7, LOCAL_S + 1.7], abs=1e-3)


def test_damage_to_a_log_costs_only_what_it_touches(tmp_path):
    records = [
        bytearray(round(1e6 * (UTC_S + tick / 10)).to_bytes(8, "big") + sent(position(tick / 10)).get_msgbuf())
        for tick in range(50)
    ]
    records[10][20] ^= 0xFF
    records[20] = records[20][:15]
    records[30][3] -= 1  # an hour earlier
    (tmp_path / "a.tlog").write_bytes(b"junk" + b"".join(records))
    track, _ = read_tlog(tmp_path / "a.tlog", Config())
    assert len(track.positions) == 48
    assert track.pose_at(UTC_S + 4.05).lat == pytest.approx(45 + 4.05e-4, abs=1e-5)

    (tmp_path / "a.tlog").write_text("not a log")
    with pytest.raises(InputError, match="not a MAVLink log"):
        read_tlog(tmp_path / "a.tlog", Config())


def test_the_real_log_agrees_with_pymavlinks_own_reader(data):
    """It has corrupt records, a start without a fix, a reboot, and a gimbal that looks ahead."""
    path = data / "telemetry/tlog/dronekit_copter.tlog"
    track, begins_s = read_tlog(path, Config())
    log = mavutil.mavlink_connection(str(path))
    expected = list(iter(lambda: log.recv_match(type="GLOBAL_POSITION_INT"), None))
    log.close()
    assert len(track.positions) == len(expected) == 2833
    late_s = np.array([each._timestamp for each in expected]) - track.positions.times_s
    assert -0.1 < late_s.min() < np.median(late_s) < 0.3  # the radio holds some back for seconds
    for own, theirs in zip(track.positions.values, expected, strict=True):
        assert math.isnan(own.lat) or (own.lat, own.height_m) == (theirs.lat / 1e7, theirs.relative_alt / 1e3)

    assert track.pose_at(begins_s + 680).height_m == pytest.approx(10, abs=1)
    for time_s, reason in ((10, "no GPS fix"), (245, "stale pose")):
        with pytest.raises(UnusableFrameError, match=reason):
            track.pose_at(begins_s + time_s)
