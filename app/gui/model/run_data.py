"""Per-step data of a run: metric time series, and the tracker's debug layers."""

import math
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from vptz.core.interfaces import DebugLayers
from vptz.core.metrics import METRICS
from vptz.core.simulation.episode import Step

SCORE_COLUMNS = "overlap", "cle", "tce", "target_px"
PLOT_COLUMNS = *SCORE_COLUMNS, "confidence", "processing_delay", "motion_delay", "fov"
STEP_METRICS = [METRICS[name] for name in ("overlap", "tf", "cle", "tce")]
DELAY_STAGE_COUNT = 3
MAX_DEBUG_COLUMNS = 64  # bounds memory if a tracker publishes a new name at each step

LAYER_MEMORY_LIMIT = 256 * 2**20  # bytes, for all runs together
BYTES_PER_POINT, BYTES_PER_ENTRY = 120, 500  # approximate sizes as Python objects
MAX_HEATMAP_SIDE = 2048  # pixels, as stored
MAX_LAYER_TOGGLES = 32


class StepSeries:
    """Columns with one value per step. Missing values are NaN."""

    def __init__(self) -> None:
        self._columns = {name: array("d") for name in ("now", "frame", "tf", *PLOT_COLUMNS)}
        self._delays = array("d")  # DELAY_STAGE_COUNT values per step
        self._debug_columns: dict[str, array] = {}  # numbers published by the tracker

    def __len__(self) -> int:
        return len(self._columns["now"])

    @property
    def debug_names(self) -> list[str]:
        return list(self._debug_columns)

    def append_steps(self, steps: list[Step], delays: list[dict[str, float]]) -> None:
        self._delays.extend(delay for stages in delays for delay in stages.values())
        for step in steps:
            score = step.score
            row = {name: getattr(score, name, None) for name in SCORE_COLUMNS} | {
                "now": step.now,
                "frame": step.frame,
                "tf": score and not score.in_view,
                "confidence": step.output.confidence,
                "processing_delay": step.processing_delay,
                "motion_delay": step.motion_delay,
                "fov": step.camera.fov,
            }
            for name, value in row.items():
                self._columns[name].append(math.nan if value is None else value)

    def add_debug_values(self, step_index: int, values: Mapping[str, float]) -> None:
        if step_index < 0:
            return
        for name, value in values.items():
            if name in self._debug_columns or len(self._debug_columns) < MAX_DEBUG_COLUMNS:
                column = self._debug_columns.setdefault(name, array("d"))
                column.extend([*[math.nan] * (step_index - len(column)), value])

    def get_column(self, name: str, is_debug: bool = False) -> np.ndarray:
        columns = self._debug_columns if is_debug else self._columns
        values = columns.get(name, array("d"))[: len(self)]
        return np.concatenate([values, np.full(len(self) - len(values), np.nan)])

    def get_delays(self) -> np.ndarray:
        """Return a row for each delay stage, with a column per step."""
        return np.array(self._delays).reshape(-1, DELAY_STAGE_COUNT).T

    def get_debug_values(self, step_index: int) -> dict[str, float]:
        return {
            name: column[step_index]
            for name, column in self._debug_columns.items()
            if 0 <= step_index < len(column)
        }

    def get_step_metrics(self, step_index: int) -> list[float | None]:
        """Return the values of STEP_METRICS at one step; None where it is not scored."""
        first_step = max(step_index, 0)
        return [self.get_mean(metric.name, step_index, first_step) for metric in STEP_METRICS]

    def get_mean_metrics(self, last_step: int) -> list[float | None]:
        """Return the means of STEP_METRICS over steps 0 to `last_step`."""
        return [self.get_mean(metric.name, last_step) for metric in STEP_METRICS]

    def get_mean(self, name: str, last_step: int, first_step: int = 0) -> float | None:
        values = np.array(self._columns[name][first_step : last_step + 1])
        valid_values = values[~np.isnan(values)]
        return float(valid_values.mean()) if len(valid_values) else None


def resample_series(
    times: np.ndarray, values: np.ndarray, bin_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the minimum and maximum of each bin, so that outliers stay visible."""
    if len(times) <= 2 * bin_count:
        return times, values
    bin_starts = np.arange(0, len(times), len(times) // bin_count)
    extremes = [np.fmin.reduceat(values, bin_starts), np.fmax.reduceat(values, bin_starts)]
    return np.repeat(times[bin_starts], 2), np.column_stack(extremes).ravel()


@dataclass
class StepLayers(DebugLayers):
    """One step's debug layers. Heat maps are quantised to 0..255 over their `ranges`."""

    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def list_names(self) -> list[str]:
        kinds = self.heatmaps, self.boxes, self.box_sets, self.point_sets, self.texts, self.images
        return [name for layers in kinds for name in layers]


class LayerStore:
    """The debug layers of one run, by step index."""

    def __init__(self) -> None:
        self.nbytes = 0
        self.names: list[str] = []  # over all steps
        self._layers: dict[int, StepLayers] = {}  # oldest first
        self._first_retained_step: int | None = None  # None until a step is evicted

    def add_step(self, step_index: int, debug: DebugLayers) -> None:
        layers = replace(StepLayers(**vars(debug)), heatmaps={}, numbers={})
        for name, (values, box) in debug.heatmaps.items():
            if values.ndim == 2 and values.size:
                levels, layers.ranges[name] = _encode_heatmap(values)
                layers.heatmaps[name] = levels, box
        if names := layers.list_names():
            self._layers[step_index] = layers
            self.nbytes += _estimate_size(layers)
        self.names = list(dict.fromkeys([*self.names, *names]))[:MAX_LAYER_TOGGLES]

    def get_step(self, step_index: int) -> StepLayers | None:
        return self._layers.get(step_index)

    def is_evicted(self, step_index: int) -> bool:
        return self._first_retained_step is not None and step_index < self._first_retained_step

    def drop_oldest(self) -> None:
        step_index = next(iter(self._layers))
        self.nbytes -= _estimate_size(self._layers.pop(step_index))
        self._first_retained_step = step_index + 1


def prune_layers(stores: list[LayerStore], max_bytes: int = LAYER_MEMORY_LIMIT) -> None:
    """Evict from the largest store until the total size is at most `max_bytes`."""
    while sum(store.nbytes for store in stores) > max_bytes:
        max(stores, key=lambda store: store.nbytes).drop_oldest()


def _encode_heatmap(values: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
    """Return uint8 levels and the value range. Non-finite values map to the minimum."""
    stride = (max(values.shape) - 1) // MAX_HEATMAP_SIDE + 1
    values = values[::stride, ::stride]
    if not (is_finite := np.isfinite(values)).all():
        values = np.where(is_finite, values, values[is_finite].min() if is_finite.any() else 0)
    low, high = float(values.min()), float(values.max())
    gain = 255 / (high - low or 1)
    return cv2.convertScaleAbs(values - low, alpha=gain), (low, high)


def _estimate_size(layers: StepLayers) -> int:
    entry_count = 1 + len(layers.list_names()) + sum(map(len, layers.box_sets.values()))
    point_count = sum(map(len, layers.point_sets.values()))
    arrays = [*(values for values, _ in layers.heatmaps.values()), *layers.images.values()]
    data_size = sum(a.nbytes for a in arrays) + sum(len(text) for text, _ in layers.texts.values())
    return data_size + point_count * BYTES_PER_POINT + entry_count * BYTES_PER_ENTRY
