"""What `doctor` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str  # with its remedy, if it needs one
    status: Literal["ok", "note", "fault"] = "ok"
