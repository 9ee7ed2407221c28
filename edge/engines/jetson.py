"""What a Jetson says about itself."""

import re
from pathlib import Path

RELEASE_FILE = Path("/etc/nv_tegra_release")
SENSORS = Path("/sys/class/hwmon")
# Orin Nano and NX meter their whole input. AGX Orin meters three rails, which add up to it.
INPUT_RAILS = ({"VDD_IN"}, {"VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"})


def jetson_release() -> str | None:
    """The version of Jetson Linux, such as 36.4.3, or None on any other computer."""
    try:
        text = RELEASE_FILE.read_text(errors="replace")
    except OSError:
        return None
    found = re.search(r"R(\d+).*?REVISION: ([\d.]+)", text)
    return ".".join(found.groups()) if found else "unknown"


def power_w() -> float | None:
    """What the module draws now, by its INA3221 monitors, or None where nothing reports it."""
    rails = {}
    for label in SENSORS.glob("*/in[123]_label"):
        channel = label.name[2]
        try:
            millivolts, milliamps = (int((label.parent / f"{k}{channel}_input").read_text()) for k in ("in", "curr"))
            rails[label.read_text().strip()] = millivolts * milliamps / 1e6
        except (OSError, ValueError):
            continue
    return next((sum(rails[name] for name in names) for names in INPUT_RAILS if names <= rails.keys()), None)
