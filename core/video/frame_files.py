"""Selection and ordering of the frame files in a directory."""

import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.video.frame_source import check_frame_count

IMAGE_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"
DIGITS = re.compile(r"[0-9]+")
# Marks per-frame images that accompany the frames, such as 0001_mask.png.
AUXILIARY_NAME = re.compile(
    r"(?<![a-z])(mask|seg|segmentation|label|gt|depth|flow|thumb)s?(?![a-z])"
)
MISSING_FILES_NOTE = "missing frame files"


@dataclass(frozen=True)
class FrameFileSeries:
    """File names that differ only in a frame number."""

    names: dict[int, str]  # of the existing files, by number
    numbers: range  # from the first to the last, including the missing ones
    prefix: str
    digit_count: int
    suffix: str

    def get_name(self, number: int) -> str:
        return self.names.get(number) or f"{self.prefix}{number:0{self.digit_count}d}{self.suffix}"


def get_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a key that sorts 2.jpg before 10.jpg."""
    return DIGITS.sub(lambda number: number[0].zfill(24), name.lower()), name


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def list_frame_files(directory: Path) -> tuple[list[str], tuple[str, ...]]:
    """Return the frame file names, including those missing from a series, and user notes."""
    names_by_template: dict[str, list[str]] = defaultdict(list)
    names_by_stem: dict[str, str] = {}
    with os.scandir(directory) as entries:
        images = (
            entry.name for entry in entries if is_image_name(entry.name) and not entry.is_dir()
        )
        for count, name in enumerate(images, 1):
            check_frame_count(directory, count)
            stem = name.rpartition(".")[0]
            names_by_template[DIGITS.sub("0", stem.lower())].append(name)
            if names_by_stem.setdefault(stem, name) != name and DIGITS.search(stem):
                raise InputError(
                    f"{directory} has both {names_by_stem[stem]} and {name}; "
                    "keep one file for each frame"
                )
    frame_names, unrelated_names = _select_frames(directory, names_by_template)
    notes: tuple[str, ...] = ()
    if (series := parse_series(frame_names)) and len(series.numbers) > len(frame_names):
        check_frame_count(directory, len(series.numbers))
        first_missing = series.get_name(next(n for n in series.numbers if n not in series.names))
        missing_count = len(series.numbers) - len(frame_names)
        notes += (f"{MISSING_FILES_NOTE}: {missing_count}, such as {first_missing}",)
        frame_names = [series.get_name(number) for number in series.numbers]
    if unrelated_names:
        notes += (
            f"unrelated images left out: {len(unrelated_names)}, such as {min(unrelated_names)}",
        )
    return frame_names, notes


def _select_frames(
    directory: Path, names_by_template: dict[str, list[str]]
) -> tuple[list[str], list[str]]:
    """Return the sorted frames and the unrelated images, which would shift the frame indices."""
    series = {template: names for template, names in names_by_template.items() if "0" in template}
    primary_series = {t: names for t, names in series.items() if not AUXILIARY_NAME.search(t)}
    # A much longer series holds the frames, whatever its name.
    if 2 * _get_max_length(primary_series) >= max(_get_max_length(series), 3):
        series = primary_series
    max_length = _get_max_length(series)
    selected = names_by_template
    if max_length > 1:
        selected = {
            template: names
            for template, names in series.items()
            if len(names) * 10 >= max_length
            and not (len(names) < max_length and ("copy" in template or "(0)" in template))
        }
    frame_names = sorted(chain(*selected.values()), key=get_natural_sort_key)
    if max_length > 1 and len(selected) > 1:
        _reject_parallel_series(directory, list(selected.values()), frame_names)
    unrelated = (names for template, names in names_by_template.items() if template not in selected)
    return frame_names, list(chain(*unrelated))


def _get_max_length(series: dict[str, list[str]]) -> int:
    return max(map(len, series.values()), default=0)


def _reject_parallel_series(directory: Path, series: list[list[str]], names: list[str]) -> None:
    """Raise if two series have the same numbers, or if the sorted `names` interleave them."""
    numbers = {name: tuple(DIGITS.findall(name)) for name in names}
    conflicts = [(a, b) for a, b in pairwise(names) if numbers[a] == numbers[b]]
    first_names: dict[frozenset[tuple[str, ...]], str] = {}
    for members in series:
        first_name = first_names.setdefault(
            frozenset(map(numbers.__getitem__, members)), min(members)
        )
        if first_name != min(members):
            conflicts.append((first_name, min(members)))
    if conflicts:
        first, second = sorted(conflicts[0])
        raise InputError(
            f"{directory} has two series of images with the same numbers, such as {first} and "
            f"{second}; move one series to another directory"
        )


def expand_frame_pattern(pattern: Path) -> list[str]:
    """List the names for a pattern such as clip_%06d.jpg, from 0 or 1, including missing files."""
    parts = re.fullmatch(r"(.*)%(0?[0-9]?)d(.*)", pattern.name)
    if not parts or not pattern.parent.is_dir():
        return []
    prefix, width, suffix = parts.groups()
    name_pattern = re.compile(f"{re.escape(prefix)}([0-9]+){re.escape(suffix)}", re.IGNORECASE)
    with os.scandir(pattern.parent) as entries:
        matches = [name_pattern.fullmatch(entry.name) for entry in entries]
    names = {int(match[1]): match[0] for match in matches if match}
    numbers = range(min(names, default=0) == 1, max(names, default=-1) + 1)
    check_frame_count(pattern, numbers.stop)
    return [names.get(number) or f"{prefix}{number:{width}d}{suffix}" for number in numbers]


def parse_file_numbers(names: list[str]) -> list[int]:
    """Return the increasing number in which the sorted `names` differ; empty if there is none."""
    if not (counter := _find_counter(names)):
        return []
    prefix, suffix = counter.string[: counter.start()], counter.string[counter.end() :]
    pattern = re.compile(f"{re.escape(prefix)}([0-9]{{1,18}}){re.escape(suffix)}", re.IGNORECASE)
    matches = (pattern.fullmatch(name.rpartition(".")[0]) for name in names)
    numbers = [int(match[1]) for match in matches if match]
    is_increasing = all(previous < current for previous, current in pairwise(numbers))
    return numbers if len(numbers) == len(names) and is_increasing else []


def _find_counter(names: list[str]) -> re.Match[str] | None:
    """Return the first number in the first name's stem that differs in the last name."""
    if len(names) < 2:
        return None
    first_stem, last_stem = (name.rpartition(".")[0] for name in (names[0], names[-1]))
    fields = zip(DIGITS.finditer(first_stem), DIGITS.findall(last_stem), strict=False)
    return next((first for first, last in fields if first[0] != last), None)


def parse_series(names: list[str]) -> FrameFileSeries | None:
    """Return None unless the sorted `names` are numbered in a constant step, apart from gaps."""
    counter, numbers = _find_counter(names), parse_file_numbers(names)
    if not counter or not numbers:
        return None
    steps = [current - previous for previous, current in pairwise(numbers)]
    step = math.gcd(*steps)
    # Timestamps are irregular, or skip from second 59 to second 00.
    is_clock_time = any(
        current - previous == step + 40 and current % 100 < step
        for previous, current in pairwise(numbers)
    )
    all_numbers = range(numbers[0], numbers[-1] + 1, step)
    is_counter = (
        2 * steps.count(step) >= len(steps)
        or 2 * len(numbers) >= len(all_numbers)
        or (step in steps and numbers[0] <= 1)
    )
    if is_clock_time or not is_counter:
        return None
    prefix = names[0][: counter.start()]
    names_by_number = dict(zip(numbers, names, strict=True))
    return FrameFileSeries(
        names_by_number, all_numbers, prefix, len(counter[0]), names[0][counter.end() :]
    )
