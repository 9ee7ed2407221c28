"""CSV files that list crops."""

import csv
from collections.abc import Sequence
from pathlib import Path

from treescout.edge.errors import InputError


def read_columns(path: Path, columns: Sequence[str]) -> list[list[str]]:
    """These columns of each row that is not empty."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            records = csv.DictReader(file, restval="")
            rows = [[record[column].strip() for column in columns] for record in records]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} has no column {error}; its first line must name {', '.join(columns)}") from error
    return [row for row in rows if any(row)]
