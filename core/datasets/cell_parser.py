"""Parsing of lines into cells, and of cells into column names and numbers."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

from vptz.core.errors import InputError

LINE = re.compile(r"^.*$", re.MULTILINE)
# A line without data; group 1 is its comment. Spreadsheet errors (#N/A, #REF!) are not comments.
BLANK_LINE = re.compile(r'[\s;,|"\x1a]*+(#(?!N/A|[A-Z/0]+[!?]).*)?')
MAX_HEADER_LENGTH = 4000
MAX_ABSOLUTE_VALUE = 1e15
UNIT_SUFFIX = re.compile(r"([(\[].*|°|deg|degrees|px)$")
UNSUPPORTED_UNITS = {
    "degrees": re.compile(r"\bm?rad\w*|px|pixels?|%"),
    "pixels": re.compile(r"deg\w*|°|\bnorm\w*|%"),
}
COLUMN_ALIASES = {
    **{"w": "width", "h": "height", "bb_width": "width", "bb_height": "height"},
    **{"xmin": "x1", "ymin": "y1", "xmax": "x2", "ymax": "y2"},
    **{"x_min": "x1", "y_min": "y1", "x_max": "x2", "y_max": "y2"},
}
THOUSANDS_PATTERN = re.compile(r"-?[1-9][0-9]?[.,][0-9]{3}")
MISSING_VALUES = {"", "na", "n/a", "#n/a", "null", "none"}


def iter_lines(
    text: str, after_line: int = 0, include_comments: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) for non-blank lines whose number exceeds `after_line`."""
    for line_number, match in enumerate(LINE.finditer(text), 1):
        blank = BLANK_LINE.fullmatch(match[0])
        if line_number > after_line and (not blank or (include_comments and blank[1])):
            yield line_number, match[0]


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def split_row(line: str) -> list[str]:
    """Split a headerless row at the first separator that yields at least four cells."""
    line = line.strip().rstrip(";,| \t")
    for separator in ";\t| ,":
        cells = split_cells(line, separator) if separator in line else []
        if len(cells) >= 4 and not any(cell.endswith(",") or cell[:1] == "," for cell in cells):
            return cells
    return line.replace(",", " ").split()


def normalize_column_name(cell: str) -> str:
    name = UNIT_SUFFIX.sub("", cell.lower()).strip(" _<>")
    return COLUMN_ALIASES.get(name, name)


def check_column_units(location: str, cells: dict[str, str], is_angular: bool) -> None:
    """Raise if `cells` (unit text by column name) state a unit other than degrees or pixels."""
    expected_unit = "degrees" if is_angular else "pixels"
    for name, cell in cells.items():
        if unit := UNSUPPORTED_UNITS[expected_unit].search(cell.lower()):
            raise InputError(f"{location}: {name} is in {unit[0]}; give it in {expected_unit}")


def is_data_row(line: str) -> bool:
    cells = split_row(line[:MAX_HEADER_LENGTH])[:5]
    return sum(bool(cell) and is_number(cell) for cell in cells) >= 3


def is_number(cell: str) -> bool:
    return _parse_number(cell) is not None


def _parse_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").removesuffix("°"))
    except ValueError:
        return math.nan if cell.lower() in MISSING_VALUES else None


class NumberParser:
    """Parses the cells of one file, and detects ambiguous decimal and thousands separators."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._separators: set[str] = set()
        self._has_decimals = False  # whether the separator is certainly a decimal separator
        self._first_ambiguous_cell: tuple[int, str] | None = None  # (line number, cell)

    def parse_numbers(self, line_number: int, cells: list[str]) -> list[float]:
        numbers = []
        for cell in cells:
            if (number := _parse_number(cell)) is None or abs(number) > MAX_ABSOLUTE_VALUE:
                raise InputError(
                    f"{self._path}, line {line_number}: {cell[:30]!r} is not a number; "
                    "write it like -1234.5"
                )
            numbers.append(number)
        joined = "".join(cells)
        self._separators.update(separator for separator in ",." if separator in joined)
        if len(self._separators) > 1:
            raise InputError(
                f"{self._path}, line {line_number}: numbers have both commas and points, so "
                "1,234 is ambiguous; save them without thousands separators"
            )
        if self._separators and not self._has_decimals:
            self._classify_separators(line_number, cells)
        return numbers

    def reject_thousands_separators(self, row: str) -> None:
        """Raise if a pixel value may contain a thousands separator.

        A point is always a decimal separator if `row` is comma-separated.
        """
        points_between_commas = self._separators == {"."} and "," in row
        if self._first_ambiguous_cell and not self._has_decimals and not points_between_commas:
            line_number, cell = self._first_ambiguous_cell
            raise InputError(
                f"{self._path}, line {line_number}: {cell} is ambiguous; write it without a "
                f"thousands separator or, if it is a fraction, as {cell}0"
            )

    def _classify_separators(self, line_number: int, cells: list[str]) -> None:
        cells = [cell for cell in cells if "," in cell or "." in cell]
        # A fixed three-decimal format applies to all four values of a box.
        self._has_decimals = len(cells) >= 4 or not all(map(THOUSANDS_PATTERN.fullmatch, cells))
        if cells and not self._first_ambiguous_cell:
            self._first_ambiguous_cell = line_number, cells[0]
