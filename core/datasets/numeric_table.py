"""Reader of numeric tables in delimited text files, with or without a header."""

import math
import re
from array import array
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from vptz.core.datasets.cell_parser import (
    BLANK_LINE,
    MAX_HEADER_LENGTH,
    NumberParser,
    check_column_units,
    is_data_row,
    is_number,
    iter_lines,
    normalize_column_name,
    split_cells,
    split_row,
)
from vptz.core.datasets.headers import (
    MOT_COLUMNS,
    MOT_HEADERS,
    is_unsupported_header,
    list_missing_columns,
    match_header,
)
from vptz.core.datasets.masks import MASK_ROW_START, MaskRow
from vptz.core.errors import InputError
from vptz.core.limits import MAX_GROUND_TRUTH_ROWS, MAX_LINE_LENGTH
from vptz.core.text_files import read_text

SEPARATORS = ";\t,| "
MAX_PREAMBLE_LINES = 50  # lines searched for the header or first row
MAX_HEADERLESS_COLUMNS = 10  # no supported format uses more
MOT_FLAG_NAME = re.compile(r"conf|flag|score|consider|ignore|active|mark|valid")  # column 7's names
MOT_CLASS_COLUMN = 7  # may hold a label's name
LONG_LINE = re.compile(f"^.{{{MAX_LINE_LENGTH + 1}}}", re.MULTILINE)
OTHER_BOX_COLUMNS = {"x2", "cx", "x_center"}  # these mark a line as a header
UNITS_ROW = re.compile(r"[^0-9#]*")


@dataclass(frozen=True, eq=False)
class NumericTable:
    path: Path
    header: tuple[str, ...]  # empty if there is none
    values: np.ndarray  # NaN for an empty cell
    lines: np.ndarray  # each row's line in the file, from 1, or its key
    starts_with_mask: bool = False  # whether the first row is a VOT mask, reduced to its bounds

    def reject_rows(self, is_invalid: np.ndarray | np.bool_, message: str) -> None:
        """Raise for the first row set in `is_invalid`. `message` may refer to cells as {0}, {1}."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cells = [f"{value:.12g}" for value in self.values[row]]
            location = (
                f"line {self.lines[row]}" if self.lines.dtype.kind == "i" else self.lines[row]
            )
            raise InputError(f"{self.path}, {location}: {message.format(*cells)}")

    def replace_columns(self, *columns: np.ndarray) -> "NumericTable":
        return replace(self, values=np.column_stack(columns))

    def select_rows(self, rows: np.ndarray | np.bool_) -> "NumericTable":
        return replace(self, values=self.values[rows], lines=self.lines[rows])


def read_table(path: Path, headers: list[tuple[str, ...]], remedy: str) -> NumericTable:
    """Read the columns of the first matching header or, without a header, the leading columns.

    Box, corner, polygon and MOT headers are also recognised. `remedy` ends the error messages.
    """
    text = read_text(path).replace("−", "-")
    if text.count("\n") > MAX_GROUND_TRUTH_ROWS + MAX_PREAMBLE_LINES:
        raise InputError(
            f"{path} has over {MAX_GROUND_TRUTH_ROWS:,} rows, which is the limit; split it"
        )
    if "\0" in text[:MAX_HEADER_LENGTH]:
        raise InputError(f"{path} is not text; save it as CSV")
    if LONG_LINE.search(text):
        raise InputError(
            f"{path} has a line of over {MAX_LINE_LENGTH:,} characters, the limit; "
            "put each frame on its own line"
        )
    header_error, max_columns = None, MAX_HEADERLESS_COLUMNS
    positional_header: tuple[str, ...] = ()
    preamble: dict[int, str] = {}
    for line_number, line in islice(iter_lines(text, include_comments=True), MAX_PREAMBLE_LINES):
        is_comment = bool(BLANK_LINE.fullmatch(line))
        line = line[:MAX_HEADER_LENGTH]
        if not is_comment and is_data_row(line):
            if header_error:
                raise InputError(f"{path}, {header_error}; {remedy}")
            if not positional_header:
                _reject_unsupported_header(path, preamble, line, remedy)
            table = _parse_without_header(path, text, line_number, max_columns)
            return replace(table, header=positional_header)
        preamble[line_number] = line
        for separator in SEPARATORS:
            header_cells = split_cells(line.lstrip("# "), separator)
            names = list(map(normalize_column_name, header_cells))
            if names[:6] in MOT_HEADERS:
                positional_header = MOT_COLUMNS
                if any(names[6:7]) and not MOT_FLAG_NAME.search(names[6]):
                    max_columns = 6  # else a 0 under "occluded" would drop its row
                break
            if match := match_header(names, headers):
                return _parse_with_header(path, text, line_number, separator, header_cells, *match)
            missing_names, match_count = list_missing_columns(names, headers)
            has_columns = separator != " " and not is_comment and sum(map(bool, names)) >= 4
            if has_columns or match_count >= 3 or OTHER_BOX_COLUMNS & set(names):
                header_error = f"line {line_number}: the header lacks {', '.join(missing_names)}"
    raise InputError(f"{path} has no header or rows of ground truth; {remedy}")


def _reject_unsupported_header(
    path: Path, preamble: dict[int, str], first_row: str, remedy: str
) -> None:
    for line_number, line in preamble.items():
        if is_unsupported_header(line, first_row):
            raise InputError(
                f"{path}, line {line_number}: the header {line.strip()[:60]!r} has unsupported "
                f"column names; delete the line if it is not a header, or {remedy}"
            )


def _parse_with_header(
    path: Path,
    text: str,
    start_line: int,
    separator: str,
    header_cells: list[str],
    header: tuple[str, ...],
    columns: list[int],
) -> NumericTable:
    names = list(map(normalize_column_name, header_cells))
    for name in header:
        if names.count(name) > 1:
            raise InputError(f"{path}, line {start_line}: two columns are named {name}; keep one")
    min_cell_count = max(columns) + 1

    def check_units(line_number: int, cells: list[str]) -> None:
        cells_by_name = {
            names[column]: cells[column] for column in columns[-4:] if column < len(cells)
        }
        check_column_units(f"{path}, line {line_number}", cells_by_name, "pan" in header)

    check_units(start_line, header_cells)
    values, lines, parser = array("d"), array("q"), NumberParser(path)
    for line_number, line in iter_lines(text, start_line):
        cells = split_cells(line, separator)
        if line_number == start_line + 1 and UNITS_ROW.fullmatch(line):
            check_units(line_number, cells)
            continue
        if len(cells) < min_cell_count or any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line_number}: the header has {len(names)} cells, but this row "
                f"{len(cells)}; give each column one value"
            )
        values.extend(parser.parse_numbers(line_number, [cells[column] for column in columns]))
        lines.append(line_number)
    if "pan" not in header:
        parser.reject_thousands_separators(separator)
    return NumericTable(path, header, np.array(values).reshape(-1, len(header)), np.array(lines))


def _parse_without_header(path: Path, text: str, start_line: int, max_columns: int) -> NumericTable:
    values, lines, parser, column_count = array("d"), array("q"), NumberParser(path), 0
    starts_with_mask = False
    for line_number, line in iter_lines(text, start_line - 1):
        if MASK_ROW_START.match(line):
            numbers = list(map(float, MaskRow(path, line_number, line).get_bounds()))
            starts_with_mask |= line_number == start_line and any(numbers)
        else:
            cells = split_row(line)[:max_columns]
            if len(cells) > MOT_CLASS_COLUMN and not is_number(cells[MOT_CLASS_COLUMN]):
                cells[MOT_CLASS_COLUMN] = ""
            numbers = parser.parse_numbers(line_number, cells)
        if len(numbers) != column_count and not any(value > 0 or value < 0 for value in numbers):
            # Rows of an absent target often have fewer cells.
            numbers = [math.nan] * (column_count or len(numbers))
        column_count = column_count or len(numbers)
        if len(numbers) != column_count:
            raise InputError(
                f"{path}, line {line_number}: {len(numbers)} cells, but line {start_line} has "
                f"{column_count}; give each row the same number of cells"
            )
        values.extend(numbers)
        lines.append(line_number)
    parser.reject_thousands_separators(line)
    return NumericTable(
        path, (), np.array(values).reshape(-1, column_count), np.array(lines), starts_with_mask
    )
