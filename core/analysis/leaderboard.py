"""The ranking and the aggregated metrics of a set of comparable runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from vptz.core.analysis.redaction import redact_paths
from vptz.core.analysis.runs import PipelineKey, ScoredRun, SequenceKey
from vptz.core.camera.profile import CameraProfile
from vptz.core.metrics import DEFAULT_RANK_METRIC, METRICS, Metric
from vptz.core.simulation.settings import ProcessingDelay

TaskKey = tuple[SequenceKey, float]  # a sequence and a communication delay
TaskGrid = tuple[frozenset[SequenceKey], frozenset[float]]
RunIndex = dict[PipelineKey, dict[TaskKey, list[ScoredRun]]]  # the runs in one list are repeats


@dataclass(frozen=True)
class ExperimentCondition:
    """The settings that comparable runs share: all but seed, communication delay and controller."""

    is_flat: bool
    profile: CameraProfile  # with an empty name, because the name of a user's profile is a path
    fov: float | None  # None for the native value of each flat video
    size: tuple[int, int] | None  # likewise
    processing_delay: ProcessingDelay
    antialias: bool
    camera_name: str = field(compare=False)
    oracle: str = ""  # the oracle's label; empty for real trackers
    is_network: bool = False  # the runs of `vptz serve`, which have no boxes

    @classmethod
    def from_run(cls, run: ScoredRun) -> "ExperimentCondition":
        settings, flat_camera = run.metadata.spec.settings, run.metadata.spec.flat_camera
        size = settings.width, settings.height
        return cls(
            is_flat=flat_camera is not None,
            profile=replace(settings.profile, name=""),
            fov=None if flat_camera and settings.fov == flat_camera.fov else settings.fov,
            size=None if flat_camera and size == (flat_camera.width, flat_camera.height) else size,
            processing_delay=settings.processing_delay,
            antialias=settings.antialias,
            camera_name=redact_paths(settings.profile.name),
            oracle=run.pipeline.tracker if run.is_oracle else "",
            is_network=run.metadata.spec.is_network_run,
        )

    @property
    def has_box_metrics(self) -> bool:
        """Whether the runs' boxes are worth scoring; otherwise only the camera's motion is."""
        return not (self.oracle or self.is_network)

    def __str__(self) -> str:
        delay = self.processing_delay
        delay_text = (
            "measured processing delay" if delay == "measured" else f"processing delay {delay:g} s"
        )
        phrases = [
            "flat video" if self.is_flat else "panoramic video",
            f"camera {self.camera_name}{_describe_streaming_profile(self.profile)}",
            "{}×{}".format(*self.size) if self.size else "native size",
            f"fov {self.fov:g}°" if self.fov else "native fov",
            "antialiased" if self.antialias else "",
            "real time over the network" if self.is_network else delay_text,
        ]
        return ", ".join(filter(None, phrases))


class BiasReason(StrEnum):
    FAILED_RUNS = "failed runs, which this metric does not penalize"
    MISSING_VALUES = "missing values of this metric"


class MetricAggregate(NamedTuple):
    value: float | None
    value_count: int  # the number of runs that have a value
    run_count: int
    failed_count: int
    exclusion_reasons: tuple[str, ...]  # of the runs that must not be ranked


class Leaderboard:
    """Pipelines that ran every task of `grid`, ordered by `rank_metric`.

    Equal scores share a rank. Pipelines in `exclusion_reasons` or `bias_reasons` have no rank, and
    are listed last.
    """

    def __init__(
        self,
        condition: ExperimentCondition,
        index: RunIndex,
        grid: TaskGrid,
        rank_metric: Metric | None = None,
        custom_metrics: Sequence[Metric] = (),
    ) -> None:
        self.condition = condition
        self.rank_metric = rank_metric or (
            DEFAULT_RANK_METRIC if condition.has_box_metrics else METRICS["framing_error_deg"]
        )
        self.custom_metrics = custom_metrics
        self.sequences, self.delays = sorted(grid[0]), sorted(grid[1])
        self._index = index
        self.exclusion_reasons = {
            pipeline: collect_exclusion_reasons(self.get_runs(pipeline)) for pipeline in index
        }
        self.bias_reasons = self._find_bias_reasons()
        costs = {pipeline: self.compute_sort_key(pipeline, self.rank_metric) for pipeline in index}
        self.pipelines = sorted(index, key=lambda pipeline: (costs[pipeline], pipeline))
        rank_by_cost: dict[tuple[bool, bool, float], int] = {}
        self.ranks = {
            pipeline: rank_by_cost.setdefault(costs[pipeline], rank)
            for rank, pipeline in enumerate(self.pipelines, start=1)
            if not (self.exclusion_reasons[pipeline] or pipeline in self.bias_reasons)
        }

    def aggregate_metric(
        self,
        pipeline: PipelineKey,
        metric: Metric,
        sequences: Sequence[SequenceKey] = (),
        delay: float | None = None,
    ) -> MetricAggregate:
        """Aggregate over `sequences` and `delay`; each defaults to all."""
        groups = self._get_repeat_groups(pipeline, sequences, delay)
        runs = [run for group in groups for run in group]
        values = [[run.metrics.get(metric.name) for run in group] for group in groups]
        return MetricAggregate(
            value=metric.aggregate(values),
            value_count=sum(value is not None for group in values for value in group),
            run_count=len(runs),
            failed_count=sum(run.failed for run in runs),
            exclusion_reasons=collect_exclusion_reasons(runs),
        )

    def aggregate_by_sequence(
        self, pipeline: PipelineKey, metric: Metric, delay: float | None = None
    ) -> np.ndarray:
        """Return one value per sequence, the sample for the statistics; NaN if there is none."""
        values = [
            self.aggregate_metric(pipeline, metric, [key], delay).value for key in self.sequences
        ]
        return np.array(values, float)

    def compute_mean_curve(self, pipeline: PipelineKey, name: str) -> np.ndarray | None:
        """Return the mean success or precision curve, with repeats sharing one weight."""
        weighted_curves = [
            (1 / len(group), run.trace.curves[name])
            for group in self._get_repeat_groups(pipeline)
            for run in group
            if run.trace.curves
        ]
        if not weighted_curves:
            return None
        weights, curves = zip(*weighted_curves, strict=True)
        return np.average(curves, axis=0, weights=weights)

    def compute_sort_key(self, pipeline: PipelineKey, metric: Metric) -> tuple[bool, bool, float]:
        """Sorts the best value first, then biased or missing values, then excluded pipelines."""
        value = self.aggregate_metric(pipeline, metric).value
        cost = math.inf if value is None else -metric.direction * value
        if value is None and all(self._has_result(run, metric) for run in self.get_runs(pipeline)):
            cost = -math.inf
        is_biased = metric == self.rank_metric and pipeline in self.bias_reasons
        return bool(self.exclusion_reasons[pipeline]), is_biased, cost

    def has_failed_runs(self, pipeline: PipelineKey) -> bool:
        return any(run.failed for run in self.get_runs(pipeline))

    def get_runs(self, pipeline: PipelineKey, delay: float | None = None) -> list[ScoredRun]:
        return [run for group in self._get_repeat_groups(pipeline, delay=delay) for run in group]

    def get_label(self, pipeline: PipelineKey) -> str:
        if self.condition.oracle:
            return pipeline._replace(tracker=pipeline.controller).format_label(False)
        return pipeline.format_label(include_controller=len(self.controllers) > 1)

    @property
    def is_intersection(self) -> bool:
        """Whether the pipelines ran different tasks, of which only the shared ones count."""
        return len({frozenset(tasks) for tasks in self._index.values()}) > 1

    @property
    def has_omitted_tasks(self) -> bool:
        """Whether one of the pipelines has an excluded run outside this leaderboard."""
        runs = {run for tasks in self._index.values() for group in tasks.values() for run in group}
        return bool(collect_exclusion_reasons(runs - {*self.runs}))

    @cached_property
    def runs(self) -> list[ScoredRun]:
        return [run for pipeline in self.pipelines for run in self.get_runs(pipeline)]

    @cached_property
    def controllers(self) -> list[str]:
        return sorted({pipeline.controller for pipeline in self.pipelines})

    @cached_property
    def sequences_by_attribute(self) -> dict[str, list[SequenceKey]]:
        """A sequence has an attribute if any of its runs records it."""
        sequences = defaultdict(set)
        for run in self.runs:
            for attribute in run.metadata.spec.attributes:
                sequences[redact_paths(attribute)].add(run.sequence)
        return {attribute: sorted(sequences[attribute]) for attribute in sorted(sequences)}

    @cached_property
    def sequence_labels(self) -> dict[SequenceKey, str]:
        """In display order. Different sequences with the same name are numbered."""
        scenarios = {run.sequence: run.metadata.spec.scenario for run in reversed(self.runs)}
        labels, label_counts = {}, Counter[str]()
        for sequence in sorted(self.sequences, key=lambda sequence: scenarios[sequence]):
            label = f"{redact_paths(scenarios[sequence])}/{redact_paths(sequence.name)}"
            label_counts[label] += 1
            count = label_counts[label]
            labels[sequence] = label if count == 1 else f"{label} ({count})"
        return labels

    def _find_bias_reasons(self) -> dict[PipelineKey, BiasReason]:
        """Find the pipelines whose mean of the rank metric is not comparable with the others'."""
        reasons = {}
        scored_tasks: dict[PipelineKey, set[int]] = {}
        for pipeline in self._index:
            if self.exclusion_reasons[pipeline]:
                continue
            if self.has_failed_runs(pipeline) and not self.rank_metric.penalizes_failure:
                reasons[pipeline] = BiasReason.FAILED_RUNS
                continue
            scored_tasks[pipeline] = {
                task_index
                for task_index, runs in enumerate(self._get_repeat_groups(pipeline))
                if any(self._has_result(run, self.rank_metric) for run in runs)
            }
        all_scored_tasks = set().union(*scored_tasks.values())
        for pipeline, tasks in scored_tasks.items():
            if not tasks or tasks < all_scored_tasks:
                reasons[pipeline] = BiasReason.MISSING_VALUES
        return reasons

    def _has_result(self, run: ScoredRun, metric: Metric) -> bool:
        """An empty value is a result if the metric was computed and found no error to measure."""
        is_computed = metric.name in run.metrics and bool(run.metrics.get("steps"))
        return run.metrics.get(metric.name) is not None or (metric.is_best_if_empty and is_computed)

    def _get_repeat_groups(
        self,
        pipeline: PipelineKey,
        sequences: Sequence[SequenceKey] = (),
        delay: float | None = None,
    ) -> list[list[ScoredRun]]:
        delays = self.delays if delay is None else [delay]
        return [
            self._index[pipeline][task] for task in product(sequences or self.sequences, delays)
        ]


def _describe_streaming_profile(profile: CameraProfile) -> str:
    """Return the figures that affect a controller, in parentheses; nothing for stop-and-go."""
    if not profile.is_streaming:
        return ""

    def format_axes(pan: float, tilt: float, unit: str) -> str:
        pan_text, tilt_text = (
            f"{v:g} {unit}" if v < math.inf else "unlimited" for v in (pan, tilt)
        )
        return pan_text if pan == tilt else f"{pan_text} in pan and {tilt_text} in tilt"

    phrases = [
        f"video latency {profile.video_latency:g} s",
        f"command latency {profile.command_latency:g} s",
        f"speed {format_axes(profile.pan_speed, profile.tilt_speed, 'deg/s')}",
        "acceleration "
        + format_axes(profile.pan_acceleration, profile.tilt_acceleration, "deg/s²"),
    ]
    optional_figures = {
        "latency jitter {:g} s": profile.latency_jitter,
        "exposure time {:g} s": profile.exposure_time,
        "pose resolution {:g}°": profile.pose_resolution,
        "pose time offset {:g} s": profile.pose_time_offset,
        "zoom time {:g} s": profile.zoom_time,
    }
    phrases += [template.format(value) for template, value in optional_figures.items() if value]
    return f" (streaming: {', '.join(phrases)})"


def collect_exclusion_reasons(runs: Iterable[ScoredRun]) -> tuple[str, ...]:
    return tuple(sorted({run.exclusion_reason for run in runs} - {""}))
