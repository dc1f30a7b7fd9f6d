"""The stored values of custom metrics. The file names no code, and loading it executes none."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from vptz.core.errors import InputError
from vptz.core.metrics import Metric, MetricDirection
from vptz.core.results.record import RunMetadata
from vptz.core.results.tables import SUMMARY_COLUMNS
from vptz.core.validation import format_validation_error

CUSTOM_VALUES_FILE = "custom_metrics.json"

_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")  # a name is part of file names
_REPORT_COLUMNS = (
    *("version", "first_lost", "scoring", "folder"),
    *("rank", "runs", "a", "b", "sequences", "p", "lead"),
)
# The report's CSV files append these to a column's name.
_COLUMN_SUFFIXES = (
    *("", "_n", "_runs", "_failed", "_low", "_high", "_unranked_reason"),
    *("_controller", "_version", "_is_oracle", "_won", "_tied", "_lost"),
)


@dataclass(frozen=True)
class MetricDefinition:
    label: str
    unit: str
    direction: Literal["higher", "lower"] | None
    source_digest: str  # SHA-256 of the file that defines the metric; empty if there is none

    def to_metric(self, name: str) -> Metric:
        direction = MetricDirection[(self.direction or "neutral").upper()]
        label = self.label or name
        return Metric(name, label, label, self.unit, direction, ".4g")


@dataclass(frozen=True)
class CustomValue:
    value: FiniteFloat | None
    definition: MetricDefinition


CustomValues = dict[str, CustomValue]  # of one run, by metric name


def validate_metric_name(name: object, other_names: Iterable[str] = ()) -> None:
    """Raise InputError unless `name` can be a column beside the built-in ones and `other_names`."""
    if not (isinstance(name, str) and _NAME_PATTERN.fullmatch(name)):
        raise InputError(
            f"metric name {name!r} must be a letter followed by at most 63 letters, digits, "
            "underscores or hyphens"
        )
    for column in (*SUMMARY_COLUMNS, *_REPORT_COLUMNS, *other_names):
        shorter, longer = sorted([name.lower(), column.lower()], key=len)
        if longer.startswith(shorter) and longer.removeprefix(shorter) in _COLUMN_SUFFIXES:
            raise InputError(f"metric name {name!r} collides with the column {column!r}")


def serialize_custom_values(values: CustomValues) -> bytes:
    return _get_values_adapter().dump_json(values, indent=1) + b"\n"


def load_custom_values(run_directory: Path, problems: list[str] | None = None) -> CustomValues:
    """A damaged file counts as empty, and adds a message to `problems`."""
    path = run_directory / CUSTOM_VALUES_FILE
    try:
        values = _get_values_adapter().validate_json(path.read_bytes())
        for name in values:
            validate_metric_name(name)
        return values
    except FileNotFoundError:
        return {}
    except (ValidationError, InputError) as error:
        cause = format_validation_error(error) if isinstance(error, ValidationError) else error
        if problems is not None:
            problems.append(f"{path} is damaged ({cause}), so it is ignored; delete it")
        return {}


def collect_custom_metrics(
    values_by_run: Iterable[CustomValues], notes: list[str] | None = None
) -> list[Metric]:
    """Return the metrics by name. One with several definitions is omitted, and added to `notes`."""
    definitions = defaultdict(set)
    for values in values_by_run:
        for name, entry in values.items():
            definitions[name].add(entry.definition)
    metrics = []
    for name, (definition, *other_definitions) in sorted(definitions.items()):
        if not other_definitions:
            metrics.append(definition.to_metric(name))
        elif notes is not None:
            notes.append(
                f"The metric {name} is omitted, because different code computed its stored "
                "values. Recompute it with --metric."
            )
    return metrics


def merge_custom_values(metadata: RunMetadata, values: CustomValues) -> RunMetadata:
    """Return a copy for tables, with `values` among its metrics. It must not be stored."""
    numbers = {name: entry.value for name, entry in values.items()}
    return replace(metadata, metrics=metadata.metrics | numbers)


@cache
def _get_values_adapter() -> TypeAdapter[CustomValues]:
    return TypeAdapter(CustomValues)
