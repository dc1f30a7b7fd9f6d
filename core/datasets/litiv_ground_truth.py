"""Ground truth of the LITIV virtual PTZ dataset."""

from array import array
from pathlib import Path

import numpy as np

from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.opencv_yaml import YamlDocument
from vptz.core.errors import InputError
from vptz.core.limits import MAX_GROUND_TRUTH_ROWS

YAML_SUFFIXES = ".yml", ".yaml"
RECORD_KEYS = "framePos", "horizontalAngle", "verticalAngle", "width", "height"


def read_litiv_ground_truth(path: Path, frame_count: int) -> NumericTable:
    """Return rows of frame, pan, tilt, width and height, for a video of `frame_count` frames."""
    document = YamlDocument(path)
    if document.text.count("framePos") > MAX_GROUND_TRUTH_ROWS:
        raise InputError(f"{path} has over {MAX_GROUND_TRUTH_ROWS:,} records, the limit; split it")
    values, line_numbers = array("d"), array("q")
    for entry in document.iter_entries("basicGroundTruth"):
        values.extend(entry.get_number(key) for key in RECORD_KEYS)
        line_numbers.append(entry.line_number)
    if not line_numbers:
        raise InputError(f"{path} has no basicGroundTruth records; use a LITIV ground-truth file")
    stated_count = document.settings.get_number("totalFrameNum", str(frame_count))
    if stated_count != frame_count:
        raise InputError(
            f"{path}: totalFrameNum is {stated_count:.12g}, but the video has {frame_count} "
            "frames; check that the video is complete, and that this is its ground truth"
        )
    height, fov = map(document.settings.get_number, ("frameImageHeight", "verticalFOV"))
    if not (height >= 1 and 0.01 <= fov < 180):
        raise InputError(
            f"{path}: frameImageHeight must be at least 1 and verticalFOV in [0.01, 180), "
            f"got {height:g} and {fov:g}"
        )
    rows = np.array(values).reshape(-1, len(RECORD_KEYS))
    table = NumericTable(path, (), rows, np.array(line_numbers))
    table.reject_rows(
        abs(rows[:, 2] - 90) > 90 + 1e-6, "verticalAngle is {2}; give one from 0 to 180"
    )
    angular_sizes = 2 * np.degrees(
        np.arctan2(rows[:, 3:] / height, 1 / np.tan(np.radians(fov) / 2))
    )
    pan, tilt = 0.0 - rows[:, 1], (90 - rows[:, 2]).clip(-90, 90)
    return table.replace_columns(rows[:, 0], pan, tilt, angular_sizes)
