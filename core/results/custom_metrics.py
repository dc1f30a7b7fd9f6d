"""Metrics that users define. Only a name that the user passes is resolved, never a stored one."""

import inspect
import math
import numbers
import reprlib
import traceback
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.results.custom_values import (
    CustomValue,
    CustomValues,
    MetricDefinition,
    validate_metric_name,
)
from vptz.core.results.record import RunRecord
from vptz.core.results.run_data import MissingPosesError, RunData
from vptz.core.runtime.component_spec import imported_files, load_target
from vptz.core.runtime.module_digests import hash_file
from vptz.core.text_format import format_count

ENTRY_POINT_GROUP = "vptz.metrics"


@dataclass(frozen=True)
class _CustomMetric:
    function: Any  # a function, or a class with a `__call__` method
    definition: MetricDefinition
    source_file: str | None

    def compute_value(self, record: RunRecord) -> float | None:
        function: Any = self.function() if isinstance(self.function, type) else self.function
        value = function(RunData(record))
        if value is None:
            return None
        if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        if not (isinstance(value, numbers.Real) and math.isfinite(value)):
            text = " ".join(reprlib.repr(value).split())
            raise InputError(f"it returned {text}; return a finite number or None")
        return float(value)


class CustomMetricSet:
    """Computes custom metrics on runs. A metric's error only leaves its value empty."""

    def __init__(self, named_sources: Iterable[tuple[str | None, Any]] = ()) -> None:
        """Each source is a callable or a command-line text. A name of None selects its own name.

        This imports the user's code. Raises InputError if a source or a name is invalid.
        """
        self._metrics: dict[str, _CustomMetric] = {}
        self._failures: dict[str, list[tuple[str, str]]] = defaultdict(list)  # run ID and cause
        imported_files.clear()  # a file may have been edited since an earlier call
        for declared_name, source in named_sources:
            own_name, function = _resolve_source(source)
            name = own_name if declared_name is None else declared_name
            try:
                validate_metric_name(name, self._metrics)
            except InputError as error:
                example = f"NAME={source}" if isinstance(source, str) else "metrics={NAME: ...}"
                raise InputError(f"{error}; choose another name, as in {example}") from None
            self._metrics[name] = _create_metric(name, function)

    def __len__(self) -> int:
        return len(self._metrics)

    def compute_values(self, record: RunRecord) -> CustomValues:
        values = {}
        for name, metric in self._metrics.items():
            try:
                value = metric.compute_value(record)
            except MissingPosesError:
                value = None
            except (Exception, SystemExit) as error:
                cause = _describe_error(error, metric.source_file)
                self._failures[name].append((record.metadata.run_id, cause))
                value = None
            values[name] = CustomValue(value, metric.definition)
        return values

    def describe_failures(self) -> list[str]:
        """Return one line for each metric that has failed, with the first cause."""
        return [
            f"metric {name} has no value for {format_count(len(failures), 'run')}; "
            f"on {failures[0][0]}: {failures[0][1]}"
            for name, failures in self._failures.items()
        ]


def _resolve_source(source: Any) -> tuple[str, Any]:
    """Return the name and the object for a callable, or for `[NAME=]file.py:Name` and the like."""
    if not isinstance(source, str):
        return getattr(source, "__name__", type(source).__name__), source
    name, separator, target = source.partition("=")
    if not separator or Path(source.rpartition(":")[0]).is_file():
        name, target = "", source
    module, _, attribute = target.rpartition(":")
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if not (module and attribute) and target not in installed.names:
        choices = ", ".join([*sorted(installed.names), "file.py:Name"])
        raise InputError(f"unknown custom metric {target!r}; use {choices} or module:Name")
    if module.endswith(".py"):
        module = str(get_absolute_path(module))
    try:
        function = load_target(f"{module}:{attribute}") if module else installed[target].load()
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load metric {target}: {_describe_error(error, module)}") from None
    return name or attribute, function


def _create_metric(name: str, function: Any) -> _CustomMetric:
    is_class = inspect.isclass(function)
    if not callable(function) or (is_class and "__call__" not in dir(function)):
        raise InputError(
            f"metric {name} must be a function of one run, or a class with __call__(self, run)"
        )
    label, unit = (getattr(function, attribute, "") for attribute in ("label", "unit"))
    direction = getattr(function, "direction", None)
    if not (isinstance(label, str) and isinstance(unit, str)):
        raise InputError(f"metric {name}: label and unit must be text, got {label!r} and {unit!r}")
    if direction not in ("higher", "lower", None):
        raise InputError(f'metric {name}: direction must be "higher" or "lower", got {direction!r}')
    source_file = getattr(inspect.getmodule(function), "__file__", None)
    digest = hash_file(source_file) if source_file else ""
    return _CustomMetric(function, MetricDefinition(label, unit, direction, digest), source_file)


def _describe_error(error: BaseException, source_file: str | None) -> str:
    """Return one line, with the innermost line number in `source_file`."""
    if isinstance(error, InputError):
        return str(error)
    text = " ".join(f"{type(error).__name__}: {error}".split())
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == source_file:
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text
