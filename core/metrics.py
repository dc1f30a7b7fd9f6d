"""Step scores, their averages, and the metric registry. docs/conventions.md has the definitions."""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, Point, Target, compute_angle

EPSILON = 1e-9  # tolerance for comparing times, in seconds
SUCCESS_OVERLAP = 0.5
LOST_OVERLAP = 0.1
PRECISION_PIXELS = 20
OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)  # as in the OTB benchmark
PIXEL_THRESHOLDS = np.arange(51)


class StepScore(NamedTuple):
    """Errors and sizes are None when the target is not in view."""

    in_view: bool
    overlap: float
    cle: float | None
    tce: float | None
    cle_deg: float | None
    tce_deg: float | None
    target_px: float | None
    true_centre: Point | None
    true_box: Box | None


def score_step(target: Target, camera: Camera, box: Box) -> StepScore:
    centre, true_box = camera.project_vector(target.centre), target.project_box(camera)
    overlap = box.compute_overlap(true_box) if true_box else 0.0
    if centre is None or not camera.contains_pixel(centre):
        return StepScore(False, overlap, None, None, None, None, None, centre, true_box)
    return StepScore(
        in_view=True,
        overlap=overlap,
        cle=math.dist(box.centre, centre),
        tce=math.dist(camera.centre, centre),
        cle_deg=compute_angle(camera.compute_ray(*box.centre), target.centre),
        tce_deg=compute_angle(camera.axes[2], target.centre),
        target_px=true_box.h if true_box else None,
        true_centre=centre,
        true_box=true_box,
    )


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    present = [value for value in values if value is not None]
    return math.fsum(present) / len(present) if present else None


def compute_success_curve(overlaps: Iterable[float]) -> np.ndarray:
    """Return the fraction of steps whose overlap exceeds each of OVERLAP_THRESHOLDS."""
    return (np.fromiter(overlaps, float)[:, None] > OVERLAP_THRESHOLDS).mean(axis=0)


def compute_precision_curve(errors: Iterable[float | None]) -> np.ndarray:
    """Return the fraction of errors within each of PIXEL_THRESHOLDS; None exceeds them all."""
    pixels = np.array([math.inf if error is None else error for error in errors])
    return (pixels[:, None] <= PIXEL_THRESHOLDS).mean(axis=0)


def aggregate_scores(scores: list[StepScore]) -> dict[str, float | None]:
    """Return a run's step metrics, which cover only the frames that the tracker processed."""
    overlaps = [score.overlap for score in scores]
    return {
        "cle": compute_mean(score.cle for score in scores),
        "tce": compute_mean(score.tce for score in scores),
        "overlap": compute_mean(overlaps),
        "tf": compute_mean(not score.in_view for score in scores),
        "success": compute_mean(overlap > SUCCESS_OVERLAP for overlap in overlaps),
        "cle_deg": compute_mean(score.cle_deg for score in scores),
        "tce_deg": compute_mean(score.tce_deg for score in scores),
        "target_px": compute_mean(score.target_px for score in scores),
        "precision": compute_mean(s.cle is not None and s.cle <= PRECISION_PIXELS for s in scores),
        "auc": float(compute_success_curve(overlaps).mean()) if scores else None,
    }


def average_repeats(repeat_groups: Iterable[Sequence[float | None]]) -> float | None:
    """Return the weighted mean of the values that are not None.

    Each group holds the repeats of one task. They share a total weight of 1, so a task with more
    repeats does not count more.
    """
    weighted_values = [
        (1 / len(group), value) for group in repeat_groups for value in group if value is not None
    ]
    if not weighted_values:
        return None
    total_weight = math.fsum(weight for weight, _ in weighted_values)
    return math.fsum(weight * value for weight, value in weighted_values) / total_weight


class MetricDirection(IntEnum):
    """Multiplying a metric by its direction gives a value to maximize."""

    HIGHER = 1
    LOWER = -1
    NEUTRAL = 0


class Metric(NamedTuple):
    name: str  # the key in run.json and the CSV column
    label: str
    short_label: str  # for column headings
    unit: str  # empty for a ratio
    direction: MetricDirection
    number_format: str
    is_primary: bool = False  # shown in overviews, not only in the table of all metrics
    is_live: bool = False  # covers every annotated frame, also skipped ones and those after a crash
    penalizes_failure: bool = False  # otherwise a crash can improve the value
    is_best_if_empty: bool = False  # a run has no value if there was no error to measure
    aggregate: Callable[[Iterable[Sequence[float | None]]], float | None] = average_repeats

    @property
    def description(self) -> str:
        """The label with the unit and direction, such as "overlap (higher is better)"."""
        direction = f"{self.direction.name.lower()} is better" if self.direction else ""
        details = ", ".join(filter(None, [self.unit, direction]))
        return f"{self.label} ({details})" if details else self.label


_HIGHER, _LOWER, _NEUTRAL = MetricDirection
# By name, in the column order of summary.csv. Overlap is IoU, the OR of Chen et al. (2015).
METRICS = {
    metric.name: metric
    for metric in (
        Metric("cle", "centre location error", "CLE", "px", _LOWER, ".1f", is_primary=True),
        Metric("tce", "target-to-centre error", "TCE", "px", _LOWER, ".1f", is_primary=True),
        Metric("overlap", "overlap", "overlap", "", _HIGHER, ".3f", is_primary=True),
        Metric("tf", "track fragmentation", "TF", "", _LOWER, ".3f", is_primary=True),
        Metric("success", "success rate", "SR", "", _HIGHER, ".3f", is_primary=True),
        Metric(
            "live_overlap",
            "live overlap",
            "live overlap",
            "",
            _HIGHER,
            ".3f",
            is_primary=True,
            is_live=True,
            penalizes_failure=True,
        ),
        Metric(
            "live_tf",
            "live track fragmentation",
            "live TF",
            "",
            _LOWER,
            ".3f",
            is_primary=True,
            is_live=True,
            penalizes_failure=True,
        ),
        Metric("cle_deg", "angular centre location error", "CLE°", "degrees", _LOWER, ".2f"),
        Metric("tce_deg", "angular target-to-centre error", "TCE°", "degrees", _LOWER, ".2f"),
        Metric("target_px", "target height", "target px", "px", _NEUTRAL, ".0f"),
        Metric("precision", "precision at 20 px", "precision", "", _HIGHER, ".3f"),
        Metric("auc", "area under the success curve", "AUC", "", _HIGHER, ".3f"),
        Metric(
            "framing_error_deg",
            "framing error",
            "framing°",
            "degrees",
            _LOWER,
            ".2f",
            is_primary=True,
            is_live=True,
        ),
        Metric(
            "rms_acceleration",
            "RMS acceleration",
            "RMS accel.",
            "deg/s²",
            _LOWER,
            ".1f",
            is_primary=True,
        ),
        Metric("rms_jerk", "RMS jerk", "RMS jerk", "deg/s³", _LOWER, ".0f"),
        Metric("reversal_rate", "reversal rate", "reversals", "1/min", _LOWER, ".1f"),
        Metric("fps", "processing rate", "fps", "frames/s", _HIGHER, ".1f"),
        Metric("id_switches", "identity switches", "ID switches", "", _LOWER, ".2f"),
        Metric(
            "reacquire_time",
            "time to re-acquire",
            "re-acquire",
            "s",
            _LOWER,
            ".2f",
            is_best_if_empty=True,
        ),
        Metric("false_positive_rate", "false positive rate", "FPR", "", _LOWER, ".3f"),
    )
}
DEFAULT_RANK_METRIC = METRICS["live_overlap"]
# These depend only on the camera's motion and the ground truth, so they suit the oracle's runs.
CAMERA_METRICS = [
    METRICS[name]
    for name in ("framing_error_deg", "rms_acceleration", "rms_jerk", "reversal_rate", "live_tf")
]
# These also read the scenario's other targets, or the frames in which the target is absent.
IDENTITY_METRICS = [
    METRICS[name] for name in ("id_switches", "reacquire_time", "false_positive_rate")
]


def find_rank_metric(name: str, custom_metrics: Iterable[Metric] = ()) -> Metric:
    metrics = METRICS | {metric.name: metric for metric in custom_metrics}
    choices = ", ".join(key for key, metric in metrics.items() if metric.direction)
    if name not in metrics:
        raise InputError(
            f"cannot rank by unknown metric {name!r}; use one of {choices}, or add a custom "
            "metric with --metric"
        )
    if not metrics[name].direction:
        remedy = f"use one of {choices}"
        if name not in METRICS:
            remedy = 'set its direction attribute to "higher" or "lower", and pass it to --metric'
        raise InputError(f"cannot rank by {name}: neither higher nor lower is better; {remedy}")
    return metrics[name]


def list_metrics() -> list[Metric]:
    """Return all metrics in display order, with the live metrics first."""
    return sorted(METRICS.values(), key=lambda metric: not metric.is_live)
