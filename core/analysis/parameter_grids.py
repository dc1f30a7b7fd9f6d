"""The pipelines of a leaderboard that differ only in their parameters."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.redaction import redact_paths
from vptz.core.analysis.runs import PipelineKey

Parameters = dict[tuple[str, str], Any]  # by role (tracker or controller) and name


class ParameterGrid(NamedTuple):
    key: PipelineKey  # the labels without their arguments
    members: dict[PipelineKey, Parameters]  # in the leaderboard's order; only varying parameters

    def list_lines(self) -> list[list[PipelineKey]]:
        """Split the members into lines along the parameter that has the most values."""
        values = defaultdict(set)
        for parameters in self.members.values():
            for key, value in parameters.items():
                values[key].add(repr(value))
        line_key = max(sorted(values), key=lambda key: len(values[key]), default=("", ""))
        lines = defaultdict(list)
        for pipeline, parameters in self.members.items():
            others = [item for item in sorted(parameters.items()) if item[0] != line_key]
            lines[repr(others), line_key in parameters].append(pipeline)

        def get_sort_key(pipeline: PipelineKey) -> tuple[float, str]:
            value = self.members[pipeline].get(line_key)
            return value if isinstance(value, int | float) else 0, repr(value)

        return [sorted(line, key=get_sort_key) for line in lines.values()]

    def format_parameters(self, pipeline: PipelineKey) -> str:
        items = self.members[pipeline].items()
        return redact_paths(", ".join(f"{name}={value}" for (_, name), value in items))


def find_parameter_grids(leaderboard: Leaderboard) -> list[ParameterGrid]:
    """Return the grids in the order of their best members. A grid may have a single member."""
    grids: dict[PipelineKey, dict[PipelineKey, Parameters]] = defaultdict(dict)
    for pipeline in leaderboard.pipelines:
        spec = leaderboard.get_runs(pipeline)[0].metadata.spec
        tracker, controller = (label.partition("(")[0].strip() for label in pipeline[:2])
        grids[PipelineKey(tracker, controller, pipeline.version)][pipeline] = {
            (role, name): value
            for role, component in (("tracker", spec.tracker), ("controller", spec.controller))
            for name, value in component.parameters.items()
        }
    return [ParameterGrid(key, _drop_constant_parameters(grid)) for key, grid in grids.items()]


def _drop_constant_parameters(
    members: Mapping[PipelineKey, Parameters],
) -> dict[PipelineKey, Parameters]:
    first, *others = members.values()
    constant_keys = {
        key for key in first if all(key in other and other[key] == first[key] for other in others)
    }
    return {
        pipeline: {key: value for key, value in parameters.items() if key not in constant_keys}
        for pipeline, parameters in members.items()
    }
