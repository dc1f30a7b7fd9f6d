"""Writing ground truth as a native CSV file. Only changed rows are rewritten."""

import csv
import io
from pathlib import Path

import numpy as np

from vptz.core.annotation.interpolation import DECIMALS
from vptz.core.annotation.text_file import TextFile
from vptz.core.datasets.cell_parser import normalize_column_name, split_cells
from vptz.core.datasets.ground_truth_files import (
    ANGLE_COLUMNS,
    EXPORT_SUFFIXES,
    NATIVE_HEADERS,
    PIXEL_COLUMNS,
)
from vptz.core.datasets.litiv_ground_truth import YAML_SUFFIXES
from vptz.core.datasets.numeric_table import (
    MAX_PREAMBLE_LINES,
    SEPARATORS,
    UNITS_ROW,
    NumericTable,
    read_table,
)
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence

RecordsByFrame = dict[int, list[float]]
ABSENT_RECORD = [0.0] * 4


def read_native_table(path: Path, flat: bool) -> NumericTable | None:
    """Read `path`; None if it has another format, which is never overwritten."""
    if path.suffix.lower() in (*YAML_SUFFIXES, *EXPORT_SUFFIXES):
        return None
    table = read_table(
        path, [ANGLE_COLUMNS, PIXEL_COLUMNS], remedy=f"start it with {NATIVE_HEADERS[flat]}"
    )
    return table if table.header == (PIXEL_COLUMNS if flat else ANGLE_COLUMNS) else None


def create_ground_truth_file(path: Path, sequence: TargetSequence) -> TextFile:
    file = TextFile(path)
    rows = (
        ",".join([str(frame), *map(repr, record)])
        for frame, record in _index_records(sequence).items()
    )
    file.lines = [f"{line}\n" for line in (NATIVE_HEADERS[sequence.projection.is_flat], *rows)]
    return file


def patch_ground_truth_file(
    table: NumericTable, before: TargetSequence, after: TargetSequence
) -> TextFile:
    """Return the current file with the differences between `before` and `after` applied."""
    old, new, file = _index_records(before), _index_records(after), TextFile(table.path)
    changed_frames = sorted(frame for frame in old | new if old.get(frame) != new.get(frame))
    row_by_frame = {frame: row for row, frame in enumerate(table.values[:, 0].tolist())}
    layout, lines = _CsvLayout(file, table), file.lines
    if changed_frames and not lines[-1].endswith(("\r", "\n")):
        lines[-1] += file.newline
    # Insert a new row directly after its predecessor, above any comment on its successor.
    line_numbers = [layout.header_line_count, *table.lines.tolist()]
    max_frames = np.fmax.accumulate(table.values[:, 0])
    inserted_rows: dict[int, list[str]] = {}
    has_pan = not after.projection.is_flat
    for frame in changed_frames:
        row = row_by_frame.get(frame)
        stored = None if row is None else table.values[row, 1:]
        if not any(_is_same_box(stored, records.get(frame), has_pan) for records in (old, new)):
            raise InputError(
                f"{table.path}: frame {frame} was changed both in the file and in this window; "
                "use Save as to keep both"
            )
        if row is None and frame in new:
            line_index = line_numbers[max_frames.searchsorted(frame)] - 1
            inserted_rows.setdefault(line_index, []).append(
                layout.format_row("", frame, new[frame])
            )
        elif row is not None:
            line_index = table.lines[row] - 1
            lines[line_index] = layout.format_row(lines[line_index], frame, new.get(frame))
    for line_index, rows in inserted_rows.items():
        lines[line_index] += "".join(rows)
    return file


class _CsvLayout:
    """A CSV file's columns, separator, decimal mark and number of header lines."""

    def __init__(self, file: TextFile, table: NumericTable) -> None:
        line_count, self._separator, self._names = next(
            (line_number, separator, names)
            for line_number, line in enumerate(file.lines[:MAX_PREAMBLE_LINES], 1)
            for separator in SEPARATORS
            if set(table.header) <= set(names := _parse_column_names(line, separator))
        )
        has_units_row = line_count < len(file.lines) and UNITS_ROW.fullmatch(file.lines[line_count])
        self.header_line_count = line_count + bool(has_units_row)
        self._columns = [self._names.index(name) for name in table.header]
        rows = (self._split_cells(file.lines[number - 1]) for number in table.lines)
        decimal_marks = (
            mark for row in rows for column in self._columns for mark in ",." if mark in row[column]
        )
        self._decimal_mark, self._newline = next(decimal_marks, "."), file.newline

    def format_row(self, line: str, frame: int, record: list[float] | None) -> str:
        """Return `line` with `record`. Without one, keep the row only if it has other columns."""
        cells = self._split_cells(line)
        has_other_cells = any(
            cell for index, cell in enumerate(cells) if index not in self._columns
        )
        if not (record or has_other_cells):
            return ""
        numbers = [_format_number(value).replace(".", self._decimal_mark) for value in record or ()]
        for column, cell in zip(self._columns, [str(frame), *(numbers or [""] * 4)], strict=True):
            cells[column] = cell
        if self._separator == " ":
            return " ".join(cell or "NA" for cell in cells) + self._newline
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, lineterminator=self._newline).writerow(cells)
        return text.getvalue()

    def _split_cells(self, line: str) -> list[str]:
        cells = split_cells(line.rstrip("\r\n"), self._separator)
        return cells + [""] * (len(self._names) - len(cells))


def _parse_column_names(line: str, separator: str) -> list[str]:
    return [normalize_column_name(cell) for cell in split_cells(line.lstrip("# "), separator)]


def _format_number(value: float) -> str:
    """Format with `DECIMALS` digits, or exactly if an undo restored a more precise value."""
    return f"{value:.{DECIMALS}f}" if round(value, DECIMALS) == value else repr(value)


def _index_records(sequence: TargetSequence) -> RecordsByFrame:
    records = dict.fromkeys(sequence.absent_frames.tolist(), ABSENT_RECORD)
    records.update(zip(sequence.frames.tolist(), sequence.records.tolist(), strict=True))
    return dict(sorted(records.items()))


def _is_same_box(stored: np.ndarray | None, record: list[float] | None, has_pan: bool) -> bool:
    is_box = stored is not None and stored[2] > 0 and stored[3] > 0
    if stored is None or not is_box or record is None:
        return not is_box and record in (None, ABSENT_RECORD)
    differences = (stored - record).tolist()
    if has_pan:
        differences[0] = (differences[0] + 180) % 360 - 180
    return max(map(abs, differences)) < 1e-6
