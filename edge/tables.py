"""CSV files as spreadsheets save them: any separator, decimal commas, a title above the headings."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from treescout.edge.errors import InputError
from treescout.edge.files import read_text

MAX_TABLE_BYTES, MAX_TABLE_LINES = 256 << 20, 5_000_000
MAX_TITLE_LINES = 20
SEPARATORS = ",;\t|"
BLANKS = ("", "-", "na", "n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, low: float, high: float) -> float | None:
        """None for an empty cell. A comma is a decimal one."""
        text = self.text(column)
        if text.casefold() in BLANKS:
            return None
        try:
            if low <= (value := float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").rstrip("°"))) <= high:
                return value
        except ValueError:
            pass
        raise InputError(f"{self.path}, line {self.line}: {column} is {text!r}, not a number from {low:g} to {high:g}")


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Collection[str] = (), hint: str = ""
) -> list[Row]:
    """The rows that are not empty.

    `columns` gives each column's possible headings, the likeliest first. By default, all are `required`.
    """
    required = required or list(columns)
    text = read_text(path, MAX_TABLE_BYTES, MAX_TABLE_LINES)
    lines = text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    try:
        tries = [
            (number, separator, find_columns(next(csv.reader([line], delimiter=separator), []), columns))
            for number, line in enumerate(lines, 1)
            for separator in SEPARATORS
        ]
        heading_line, separator, places = max(tries, key=lambda each: len(each[2].keys() & required))
        if missing := [column for column in required if column not in places]:
            headings = " or ".join(columns[column][0] for column in missing)
            raise InputError(f"{path} has no column headed {headings}{hint and '. '}{hint}")
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        table = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from error

    width = len(next(csv.reader([lines[heading_line - 1]], delimiter=separator)))
    rows = []
    for line, cells in table:
        if line > heading_line and any(cells):
            if any(cells[width:]):
                raise InputError(f"{path}, line {line}: more cells than headings; are its decimal commas unquoted?")
            rows.append(Row(path, line, {column: cells[at] for column, at in places.items() if at < len(cells)}))
    if not rows:
        raise InputError(f"{path} has headings but no rows")
    return rows


def find_columns(headings: Sequence[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    plain = [_plain(heading) for heading in headings]
    found = {column: [plain.index(n) for n in map(_plain, names) if n in plain] for column, names in columns.items()}
    return {column: places[0] for column, places in found.items() if places}


def _plain(heading: str) -> str:
    return re.sub(r"[(\[](?:m|deg\w*|°|wgs ?84)[)\]]|[\W_]", "", heading.casefold())
