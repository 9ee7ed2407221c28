import pytest

from treescout.edge.engines import jetson
from treescout.edge.engines.timing import measure


def write_monitor(name, **rails):
    folder = jetson.SENSORS / name
    folder.mkdir(parents=True)
    for channel, (label, (millivolts, milliamps)) in enumerate(rails.items(), 1):
        (folder / f"in{channel}_label").write_text(f"{label}\n")
        (folder / f"in{channel}_input").write_text(f"{millivolts}\n")
        (folder / f"curr{channel}_input").write_text(f"{milliamps}\n")


def test_the_release_is_read(on_jetson):
    assert jetson.jetson_release() == "36.4.3"


def test_another_computer_reports_nothing(cpu_only):
    write_monitor("hwmon0", Vcore=(1200, 9000), unplugged=(0, "busy"))
    assert jetson.jetson_release() is None
    assert jetson.power_w() is None


def test_orin_nano_counts_its_input_and_not_the_rails_within_it(cpu_only):
    write_monitor("hwmon1", VDD_IN=(5000, 1500), VDD_CPU_GPU_CV=(5000, 500), VDD_SOC=(5000, 300))
    assert jetson.power_w() == pytest.approx(7.5)
    assert measure(len, [0], seconds=0).power_w == pytest.approx(7.5)


def test_agx_orin_adds_its_rails(cpu_only):
    write_monitor("hwmon1", VDD_GPU_SOC=(20000, 200), VDD_CPU_CV=(20000, 100), VIN_SYS_5V0=(5000, 800))
    write_monitor("hwmon2", VDDQ_VDD2_1V8AO=(5000, 100))  # already within VIN_SYS_5V0
    assert jetson.power_w() == pytest.approx(10)
