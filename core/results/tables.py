"""The rows of steps.csv, poses.csv and summary.csv."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from vptz.core.geometry import Box, Camera, wrap_pan
from vptz.core.interfaces import TrackerOutput, Velocity
from vptz.core.metrics import METRICS, StepScore
from vptz.core.results.record import RunMetadata
from vptz.core.simulation.episode import Step
from vptz.core.simulation.settings import RunSettings
from vptz.core.text_files import escape_formula

_ERROR_COLUMNS = ("cle", "tce", "cle_deg", "tce_deg", "target_px")
_POSE_COMMAND_COLUMNS = ("aim_pan", "aim_tilt", "aim_fov")
_TRUE_CENTRE_COLUMNS = ("true_cx", "true_cy")
_TRUE_BOX_COLUMNS = ("true_x", "true_y", "true_w", "true_h")
_RATE_COLUMNS = ("pan_rate", "tilt_rate", "zoom_rate")
_OPTIONAL_COLUMNS = (*_RATE_COLUMNS, "command_time")  # absent up to version 0.4.0
POSE_COLUMNS = ("frame", "time", "pan", "tilt", "fov")
TARGET_COLUMNS = ("frame", "pan", "tilt", "in_view")
STEP_COLUMNS = (
    *("frame", "now", "pan", "tilt", "fov", *Box._fields, "lost", "in_view", "cle", "tce"),
    *("overlap", "processing_delay", "motion_delay", "cle_deg", "tce_deg", "target_px"),
    *(*_POSE_COMMAND_COLUMNS, "confidence", "seconds", *_TRUE_CENTRE_COLUMNS, *_TRUE_BOX_COLUMNS),
    *_OPTIONAL_COLUMNS,
)
SUMMARY_COLUMNS = (
    *("run", "scenario", "sequence", "tracker", "controller", "comm_delay", "status", "steps"),
    *METRICS,
    *("processing_delay", "camera", "fov", "size"),
    *("antialias", "seed", "attributes", "note", "error", "unranked_reason", "source_notes"),
)


def build_summary_row(metadata: RunMetadata, custom_names: Iterable[str] = ()) -> dict[str, Any]:
    """`custom_names` are further keys of `metadata.metrics`, which become the last columns."""
    spec, settings = metadata.spec, metadata.spec.settings
    row = metadata.metrics | {
        "run": metadata.run_id,
        "scenario": spec.scenario,
        "sequence": spec.sequence,
        "tracker": spec.tracker.label,
        "controller": spec.controller.label,
        "comm_delay": settings.comm_delay,
        "status": metadata.status,
        "steps": int(metadata.metrics.get("steps") or 0),
        "processing_delay": settings.processing_delay,
        "camera": settings.profile.name,
        "fov": settings.fov,
        "size": f"{settings.width}x{settings.height}",
        "antialias": int(settings.antialias),
        "seed": settings.seed,
        "attributes": " ".join(spec.attributes),
        "note": spec.note,
        "error": metadata.failure.message if metadata.failure else "",
        "unranked_reason": spec.unranked_reason,
        "source_notes": "; ".join(spec.source_notes),
    }
    return {column: row.get(column) for column in (*SUMMARY_COLUMNS, *custom_names)}


def build_step_row(step: Step) -> dict[str, Any]:
    camera, output, score = step.camera, step.output, step.score
    row = dict.fromkeys(STEP_COLUMNS) | step.box._asdict()
    row |= dict(frame=step.frame, now=step.now, pan=camera.pan, tilt=camera.tilt, fov=camera.fov)  # noqa: C408
    row |= {"processing_delay": step.processing_delay, "motion_delay": step.motion_delay}
    row |= {
        "lost": int(step.lost),
        "confidence": output.confidence,
        "seconds": output.processing_time,
    }
    row["command_time"] = step.command_time
    if isinstance(command := output.command, Velocity):
        rates = command.pan_rate, command.tilt_rate, command.zoom_rate
        row.update(zip(_RATE_COLUMNS, rates, strict=True))
    else:
        row.update(zip(_POSE_COMMAND_COLUMNS, command or (), strict=False))
    if score:
        row |= {"in_view": int(score.in_view), "overlap": score.overlap}
        row |= {name: getattr(score, name) for name in _ERROR_COLUMNS}
        row.update(zip(_TRUE_CENTRE_COLUMNS, score.true_centre or (), strict=False))
        row.update(zip(_TRUE_BOX_COLUMNS, score.true_box or (), strict=False))
    return row


def parse_step_row(cells: Mapping[str, str], settings: RunSettings) -> Step:
    """Raise KeyError, TypeError or ValueError if `cells` is not a valid row of steps.csv."""
    cells = {**dict.fromkeys(_OPTIONAL_COLUMNS, ""), **cells}
    row = {name: float(cells[name]) for name in STEP_COLUMNS if cells[name] != ""}

    def get_values(names: Iterable[str]) -> tuple:
        return tuple(row[name] for name in names if name in row)

    has_complete_pairs = all(
        len(get_values(pair)) != 1 for pair in (_POSE_COMMAND_COLUMNS[:2], _TRUE_CENTRE_COLUMNS)
    )
    if not (has_complete_pairs and all(map(math.isfinite, row.values())) and 0 < row["fov"] < 180):
        raise ValueError("value out of range")
    box, score = Box(*get_values(Box._fields)), None
    if "in_view" in row:
        score = StepScore(
            in_view=bool(row["in_view"]),
            overlap=row["overlap"],
            true_centre=get_values(_TRUE_CENTRE_COLUMNS) or None,
            true_box=Box(*get_values(_TRUE_BOX_COLUMNS)) if "true_x" in row else None,
            **{name: row.get(name) for name in _ERROR_COLUMNS},
        )
    output_box = None if row["lost"] else box
    rates = get_values(_RATE_COLUMNS)
    command = Velocity(*rates) if rates else get_values(_POSE_COMMAND_COLUMNS) or None
    default_command_time = row["now"] + (row["processing_delay"] + settings.comm_delay)
    return Step(
        frame=int(row["frame"]),
        now=row["now"],
        camera=Camera(row["pan"], row["tilt"], row["fov"], settings.width, settings.height),
        output=TrackerOutput(output_box, command, row["seconds"], row["confidence"]),
        box=box,
        processing_delay=row["processing_delay"],
        motion_delay=row["motion_delay"],
        score=score,
        command_time=row.get("command_time", default_command_time),
    )


def build_pose_rows(poses: np.ndarray) -> list[tuple[int, float, float, float, float]]:
    """Convert the result of `sample_poses` to the rows of poses.csv, whose pan is wrapped."""
    return [
        (int(frame), time, wrap_pan(pan), tilt, fov)
        for frame, time, pan, tilt, fov in poses.tolist()
    ]


def encode_csv(columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """Write numbers at full precision and None as empty. Escape text that looks like a formula."""
    escaped_rows = (map(escape_formula, row) for row in rows)
    return encode_numeric_csv(map(escape_formula, columns), escaped_rows)


def encode_numeric_csv(columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """Like `encode_csv`, but faster, for rows with no text to escape."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
