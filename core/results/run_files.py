"""Read and write the files of one run: run.json and its CSV tables."""

import csv
import hashlib
import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from vptz.core.errors import InputError
from vptz.core.limits import MAX_VIEW_SIDE
from vptz.core.results.command_log import (
    COMMAND_COLUMNS,
    COMMAND_LOG_FILE,
    build_command_rows,
    load_commands,
)
from vptz.core.results.record import RunMetadata, RunRecord
from vptz.core.results.schema import (
    FORMAT_VERSION,
    map_keys_to_attributes,
    migrate_document,
    serialize_object,
)
from vptz.core.results.tables import (
    POSE_COLUMNS,
    STEP_COLUMNS,
    TARGET_COLUMNS,
    build_pose_rows,
    build_step_row,
    encode_csv,
    encode_numeric_csv,
    parse_step_row,
)
from vptz.core.validation import format_validation_error

_REMEDY = "evaluate it again"


def serialize_record(record: RunRecord) -> dict[str, bytes]:
    """Return the content of each file, by name."""
    rows = (build_step_row(step).values() for step in record.steps)
    tables = {"steps.csv": encode_numeric_csv(STEP_COLUMNS, rows)}
    if record.poses is not None:
        tables["poses.csv"] = encode_numeric_csv(POSE_COLUMNS, build_pose_rows(record.poses))
    if record.commands is not None:
        tables[COMMAND_LOG_FILE] = encode_csv(COMMAND_COLUMNS, build_command_rows(record.commands))
    if record.targets is not None:
        target_rows = ((int(row[0]), *row[1:3], int(row[3])) for row in record.targets.tolist())
        tables["targets.csv"] = encode_numeric_csv(TARGET_COLUMNS, target_rows)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in tables.items()}
    metadata = replace(record.metadata, table_digests=digests)
    return tables | {"run.json": serialize_metadata(metadata)}


def serialize_metadata(metadata: RunMetadata) -> bytes:
    fields = serialize_object(metadata)
    # Strict JSON has no infinity, which is the ideal camera's speed.
    plain = json.loads(json.dumps(fields), parse_constant=str)
    plain["sha256"] = _compute_checksum(plain)
    return f"{json.dumps(plain, indent=1)}\n".encode()


def has_valid_checksum(directory: Path) -> bool:
    """Return whether run.json has the values that it was written with."""
    try:
        document = json.loads((directory / "run.json").read_bytes())
    except (OSError, ValueError):
        return False
    return document.pop("sha256", None) == _compute_checksum(document)


def _compute_checksum(document: dict) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def load_metadata(directory: Path) -> RunMetadata:
    path = directory / "run.json"
    if not path.is_file():
        raise InputError(
            f"{directory} holds no run.json; name a run's directory, as in DIR/runs/ID"
        )
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT_VERSION:
            raise InputError(f"{path} is in format {fields['format']}; upgrade vptz to open it")
        return _check_ranges(
            _get_metadata_adapter().validate_python(
                map_keys_to_attributes(migrate_document(fields))
            )
        )
    except ValidationError as error:
        cause = format_validation_error(error)
        raise InputError(f"{path} is damaged ({cause}); {_REMEDY}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path} is not a run's record; {_REMEDY}") from None


def load_record(directory: Path, metadata: RunMetadata | None = None) -> RunRecord:
    """Load a run. This needs neither the video nor the tracker."""
    metadata, path = metadata or load_metadata(directory), directory / "steps.csv"
    if not path.is_file():
        raise InputError(f"{path} is missing; {_REMEDY}")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        try:
            steps = [parse_step_row(row, metadata.spec.settings) for row in rows]
        except (ValueError, KeyError, TypeError, OverflowError, csv.Error):
            raise InputError(f"{path}, line {rows.line_num}: not a step; {_REMEDY}") from None
    scored_count = sum(step.score is not None for step in steps)
    if scored_count != metadata.metrics.get("steps"):
        raise InputError(f"{path} does not have the steps that run.json counts; {_REMEDY}")
    has_poses = "rms_acceleration" in metadata.metrics
    poses = load_poses(directory, metadata) if has_poses else None
    if not metadata.spec.is_network_run:
        return RunRecord(metadata, steps, poses)
    targets = _load_numeric_table(directory / "targets.csv", TARGET_COLUMNS)
    return RunRecord(metadata, steps, poses, load_commands(directory / COMMAND_LOG_FILE), targets)


def load_poses(directory: Path, metadata: RunMetadata) -> np.ndarray:
    """Return the rows of poses.csv, with pan unwrapped."""
    frame_count = metadata.spec.last_frame + 1 - metadata.first_frame
    poses = _load_numeric_table(directory / "poses.csv", POSE_COLUMNS, frame_count)
    poses[:, 2] = np.unwrap(poses[:, 2], period=360)
    return poses


def _load_numeric_table(
    path: Path, columns: tuple[str, ...], row_count: int | None = None
) -> np.ndarray:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [[float(row[name]) for name in columns] for row in csv.DictReader(file)]
    except (FileNotFoundError, ValueError, KeyError, TypeError, csv.Error):
        rows = []
    if not rows or row_count not in (None, len(rows)) or not np.isfinite(rows).all():
        raise InputError(f"{path} is missing or damaged; {_REMEDY}")
    return np.array(rows)


def _check_ranges(metadata: RunMetadata) -> RunMetadata:
    """Raise ValueError if a value has the right type but is outside its range."""
    settings = metadata.spec.settings
    values = [*metadata.metrics.values(), settings.comm_delay, settings.processing_delay]
    if not (
        all(0 <= value < math.inf for value in values if isinstance(value, float))
        and all(map(math.isfinite, metadata.first_box))
        and all(np.isfinite([s.confirmed_at, *s.box]).all() for s in metadata.switches)
        and all(1 <= side <= MAX_VIEW_SIDE for side in (settings.width, settings.height))
        and (metadata.status == "failed") == (metadata.failure is not None)
    ):
        raise ValueError("value out of range")
    return metadata


@cache
def _get_metadata_adapter() -> TypeAdapter[RunMetadata]:
    return TypeAdapter(RunMetadata)
