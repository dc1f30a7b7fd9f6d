"""Recognition of the header line of a numeric table."""

import re

from vptz.core.datasets.cell_parser import (
    BLANK_LINE,
    is_data_row,
    normalize_column_name,
    split_row,
)

BOX_COLUMNS = "x", "y", "width", "height"
CORNER_COLUMNS = "x1", "y1", "x2", "y2"
FRAME_CORNER_COLUMNS = "frame", *CORNER_COLUMNS
POLYGON_COLUMNS = *CORNER_COLUMNS, "x3", "y3", "x4", "y4"
MOT_COLUMNS = "frame", "id", *BOX_COLUMNS
MOT_HEADERS = [
    ["frame", "id", *corner, "width", "height"]
    for corner in (("x", "y"), ("bb_left", "bb_top"), ("left", "top"))
]
# For each header without a frame column, the accepted names of each of its columns.
LEFT_NAMES, TOP_NAMES = {"x", "x1", "left", "xtl"}, {"y", "y1", "top", "ytl"}
PER_FRAME_HEADERS: dict[tuple[str, ...], list[set[str]]] = {
    BOX_COLUMNS: [LEFT_NAMES, TOP_NAMES, {"width"}, {"height"}],
    CORNER_COLUMNS: [LEFT_NAMES, TOP_NAMES, {"x2", "right", "xbr"}, {"y2", "bottom", "ybr"}],
    POLYGON_COLUMNS: [{name} for name in POLYGON_COLUMNS],
}
BOX_PREFIX = re.compile(r"^(bbox|box|bb)_?")
QUALIFIERS = "[0-9clrtb]|tl|br|ul|lr|min|max|mid|ctr|center|centre|start|end|left|right|top|bottom"
COORDINATE_NAME = re.compile(
    f"({QUALIFIERS})?_?([xy]|row|col)_?({QUALIFIERS})?|[lrtb]|left|top|right|bottom|width|height"
)


def match_header(
    names: list[str], headers: list[tuple[str, ...]]
) -> tuple[tuple[str, ...], list[int]] | None:
    """Return the header that `names` match, and the index in `names` of each of its columns."""
    # x3 makes it a polygon, and with id the frames may count from 1, as MOT's do.
    if not {"x3", "id"} & set(names):
        headers = [*headers, FRAME_CORNER_COLUMNS]
    for header in headers:
        if set(header) <= set(names):
            return header, [names.index(name) for name in header]
    for header, aliases in PER_FRAME_HEADERS.items():
        columns = [next((i for i, name in enumerate(names) if name in a), -1) for a in aliases]
        # An additional column could be the frame number under an unknown name.
        if -1 not in columns and sum(map(bool, names)) == len(header):
            return header, columns
    return None


def list_missing_columns(names: list[str], headers: list[tuple[str, ...]]) -> tuple[list[str], int]:
    """Return the columns of the nearest header that `names` lack, and how many they have."""
    if not set(FRAME_CORNER_COLUMNS) <= set(names):
        headers = [*headers, FRAME_CORNER_COLUMNS]
    header = max(headers, key=lambda header: len(set(header) & set(names)))
    missing_names = [name for name in header if name not in names]
    return missing_names, len(header) - len(missing_names)


def is_unsupported_header(line: str, first_row: str) -> bool:
    """Whether `line`, which precedes the data, names columns that may not be x, y, w, h."""
    content = line.lstrip("# ")
    tokens = (BOX_PREFIX.sub("", token) for token in re.findall(r"\w+", content.lower()))
    names = list(filter(COORDINATE_NAME.fullmatch, map(normalize_column_name, tokens)))
    if len(names) >= 4:
        has_corner = (names[0] in LEFT_NAMES and names[1] in TOP_NAMES) or "top-left" in line
        return not (has_corner and names[2:4] == ["width", "height"])
    cells = split_row(content)
    if is_data_row(content) or len(cells) != len(split_row(first_row)):
        return False
    if cells == content.split():  # prose, unless it is laid out like the rows
        is_comment = BLANK_LINE.fullmatch(line)
        return not is_comment and split_row(first_row) == first_row.split()
    return all(len(cell.split()) <= 1 for cell in cells)
