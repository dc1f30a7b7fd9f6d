"""Benchmark conventions for files with a row per frame: frame ranges and absence flags."""

import re
from pathlib import Path

import numpy as np

from vptz.core.datasets.scenario_builder import list_entries
from vptz.core.errors import InputError
from vptz.core.limits import MAX_SETTINGS_BYTES
from vptz.core.text_files import read_text

GROUND_TRUTH_NAME = re.compile(r"groundtruth(?:_rect)?(?:\.([0-9]+))?\.txt", re.IGNORECASE)
# The frame indices that OTB annotates, where that is not all of them.
OTB_FRAME_RANGES = {
    "david": range(299, 770),
    "diving": range(215),
    "football1": range(74),
    "freeman3": range(460),
    "freeman4": range(283),
    "tiger1": range(5, 354),
}
# The first frame, counted from 1 at 30 fps, of UAV123's sub-sequences NAME_2, NAME_3, ...
UAV123_START_FRAMES = {
    "bird1": (775, 1573),
    "car1": (751, 1627),
    "car6": (487, 1807, 2953, 3925),
    "car8": (1357,),
    "car16": (415,),
    "group1": (1333, 2515, 3925),
    "group2": (907, 1771),
    "group3": (1567, 2827, 4369),
    "person2": (1189,),
    "person4": (1501,),
    "person5": (877,),
    "person7": (1249,),
    "person8": (1075,),
    "person12": (601,),
    "person14": (847, 1813),
    "person17": (1501,),
    "person19": (1243, 2791),
    "truck4": (577,),
    "uav1": (1555, 2473),
}
# By file name, the value that marks the target as absent. cover.label grades visibility, 0 to 8.
ABSENCE_VALUES = {
    "out_of_view.txt": 1,
    "full_occlusion.txt": 1,
    "absence.label": 1,
    "cover.label": 0,
}


def get_annotated_range(
    ground_truth_path: Path, video_path: Path, row_count: int, frame_count: int
) -> range:
    """Return the frame indices of the rows of `ground_truth_path`; by default, all frames."""
    frames = range(0)
    name, _, subsequence = ground_truth_path.stem.lower().rpartition("_")
    if GROUND_TRUTH_NAME.fullmatch(ground_truth_path.name):
        frames = OTB_FRAME_RANGES.get(ground_truth_path.parent.name.lower(), frames)
    elif name in UAV123_START_FRAMES and name == video_path.stem.lower():
        start_frames = {str(n): start for n, start in enumerate((1, *UAV123_START_FRAMES[name]), 1)}
        if subsequence in start_frames and row_count != frame_count:
            frame_step = 3 if is_uav123_10fps(ground_truth_path.parent) else 1
            first_index = (start_frames[subsequence] - 1) // frame_step
            frames = range(first_index, first_index + row_count)
    return frames if len(frames) == row_count and frames.stop <= frame_count else range(frame_count)


def is_uav123_10fps(directory: Path) -> bool:
    return directory.name.lower().endswith("10fps")


def find_absent_rows(ground_truth_path: Path, row_count: int, notes: list[str]) -> np.ndarray:
    """Return a boolean mask of the rows that the benchmark's flag files mark as absent."""
    is_absent = np.zeros(row_count, bool)
    if not GROUND_TRUTH_NAME.fullmatch(ground_truth_path.name):
        return is_absent
    entries = list_entries(ground_truth_path.parent)
    flag_names = [name for name in ABSENCE_VALUES if name in entries]
    for name in flag_names:
        is_absent |= _read_flags(entries[name], row_count) == ABSENCE_VALUES[name]
    if is_absent.any():
        notes.append(f"frames marked absent by {' or '.join(flag_names)}: {is_absent.sum()}")
    return is_absent


def find_excluded_rows(ground_truth_path: Path, row_count: int, notes: list[str]) -> np.ndarray:
    """Return a boolean mask of the rows that the benchmark's toolkit skips."""
    excluded = np.zeros(row_count, bool)
    tiger1_range = OTB_FRAME_RANGES["tiger1"]
    name = ground_truth_path.name.lower()
    is_otb = "_rect" in name and GROUND_TRUTH_NAME.fullmatch(name)
    is_trimmed = row_count <= tiger1_range.start or row_count == len(tiger1_range)
    if is_otb and ground_truth_path.parent.name.lower() == "tiger1" and not is_trimmed:
        excluded[: tiger1_range.start] = True
        notes.append("Tiger1 starts at its sixth frame, as in OTB's toolkit")
    return excluded


def _read_flags(path: Path, row_count: int) -> np.ndarray:
    text = read_text(path, MAX_SETTINGS_BYTES)
    if invalid := re.search(r'[^0-9\s,;"]|[0-9]{2}', text):
        line_number = text.count("\n", 0, invalid.start()) + 1
        raise InputError(
            f"{path}, line {line_number}: {invalid[0]!r} is not a flag; use single digits"
        )
    flags = re.findall("[0-9]", text)
    if len(flags) != row_count:
        raise InputError(
            f"{path} has {len(flags)} flags, but the ground truth has {row_count} rows; "
            "give a flag for each row"
        )
    return np.array(flags, np.uint8)
