"""The 360VOT dataset: a directory with image/ and label.json."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vptz.core.datasets.frame_numbers import remove_missing_frames
from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.record_validation import build_sequence
from vptz.core.datasets.scenario_builder import ScenarioBuilder, ScenarioCandidate
from vptz.core.errors import InputError
from vptz.core.limits import MAX_JSON_VALUES_PER_FRAME
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.scenario import SourceSpec
from vptz.core.text_files import read_text
from vptz.core.video.image_sequence import ImageSequence
from vptz.core.video.loader import open_frame_source

BFOV_KEYS = "clon", "clat", "fov_h", "fov_v"
MAX_TANGENT_FOV = 90


def create_candidate(directory: Path, entries: dict[str, Path]) -> ScenarioCandidate:
    image_directory = entries.get("image", directory / "image")
    open_frames = partial(_open_frames, image_directory)
    add_sequence = partial(_add_sequence, directory.name, entries["label.json"])
    return ScenarioCandidate(directory.name, directory, open_frames, add_sequence)


def _open_frames(image_directory: Path, source_spec: SourceSpec) -> ScenarioBuilder:
    return ScenarioBuilder(open_frame_source(image_directory, source_spec.fps, source_spec.stereo))


def _add_sequence(name: str, path: Path, builder: ScenarioBuilder) -> None:
    builder.frame_source = remove_missing_frames(builder.frame_source)
    files = builder.frame_source.files if isinstance(builder.frame_source, ImageSequence) else ()
    indices_by_stem = {Path(file).stem.lower(): frame for frame, file in enumerate(files)}
    labels = _read_labels(path, builder.frame_count)
    rows = []
    for image_name, label in labels.items():
        if (frame := indices_by_stem.get(Path(image_name).stem)) is None:
            raise InputError(
                f"{path} labels {image_name}, which {builder.frame_source.path} lacks; add "
                f"the frame"
            )
        rows.append([frame, *_parse_record(path, image_name, label)])
    table = NumericTable(path, (), np.array(rows), np.array(list(labels), object))
    exceeds_fov = (table.values[:, 3:] > MAX_TANGENT_FOV).any(axis=1)
    if exceeds_fov.any():
        builder.notes.append(
            f"{exceeds_fov.sum()} frames are left unannotated: the target spans over "
            f"{MAX_TANGENT_FOV}°, which a pinhole view cannot represent"
        )
    builder.add_sequence(
        build_sequence(name, table.select_rows(~exceeds_fov), builder.frame_count, EQUIRECTANGULAR)
    )


def _read_labels(path: Path, frame_count: int) -> dict[str, Any]:
    def normalize_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = {}
        for key, value in pairs:
            if (name := key.strip().lower()) in fields:
                raise InputError(f"{path}: {key} is duplicated; keep one")
            fields[name] = value
        return fields

    text = read_text(path)
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES_PER_FRAME * frame_count:
        raise InputError(
            f"{path} has over {MAX_JSON_VALUES_PER_FRAME:,} values for each of {frame_count} "
            "frames, the limit; check that the frames are complete"
        )
    try:
        labels = json.loads(text, object_pairs_hook=normalize_keys, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); correct it") from None
    if not labels or not isinstance(labels, dict):
        raise InputError(f"{path} has no labels; key them by image file name, as 360VOT does")
    return labels


def _parse_record(path: Path, image_name: str, label: Any) -> list[float]:
    try:
        record = [float(label["bfov"][key]) for key in BFOV_KEYS]
        if not any(map(math.isinf, record)):
            return record
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(
        f"{path}, {image_name}: no bfov with numbers for {', '.join(BFOV_KEYS)}; add it"
    )
