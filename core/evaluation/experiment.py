"""The definition of a sweep, shared by the command and the Python API."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from vptz.core.errors import InputError
from vptz.core.limits import MAX_RUNS
from vptz.core.projections import Projection
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.simulation.settings import MAX_SEED, RunOptions, RunSettings, check_controller_timing

# The values that each protocol fixes, by parameter name.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "chen2015": {
        "camera": "paper",
        "fov": 90.0,
        "size": (640, 480),
        "processing_delay": 0.0,
        "comm_delay": (0.0, 0.125, 0.25, 0.5),
    }
}


@dataclass(frozen=True)
class Experiment:
    """Every combination of sequence, tracker, controller, communication delay and seed."""

    trackers: Sequence[ComponentSpec]
    # Chooses the controller if `controllers` is empty. The registry, in a higher layer, has it.
    get_default_pipeline: Callable[[ComponentSpec, bool, bool], PipelineSpec]
    controllers: Sequence[ComponentSpec] = ()
    options: RunOptions = field(default_factory=RunOptions)
    comm_delays: Sequence[float] = ()  # if not empty, these replace `options.comm_delay`
    repeat: int = 1
    sequences: Sequence[str] = ()
    attributes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.trackers:
            raise InputError('no tracker was given; name one, as in `tracker="camshift"`')
        for controller in self.controllers:
            check_controller_timing(controller, self.options.profile)
        max_repeat = min(MAX_RUNS, MAX_SEED + 1 - self.options.seed)
        if self.repeat < 1 or 0 < max_repeat < self.repeat:
            raise InputError(f"`repeat` must be in [1, {max_repeat}], got {self.repeat}")

    @property
    def runs_per_sequence(self) -> int:
        pipeline_count = len(self.trackers) * max(len(self.controllers), 1)
        return pipeline_count * max(len(self.comm_delays), 1) * self.repeat

    def apply_protocol(self, protocol: str | None) -> Self:
        """Return a copy with the values of `protocol`, which must not contradict the options."""
        if protocol is None:
            return self
        if protocol not in PROTOCOLS:
            raise InputError(f"`protocol` must be one of {', '.join(PROTOCOLS)}, got {protocol}")
        values = PROTOCOLS[protocol]
        current = vars(self.options) | {
            "camera": self.options.profile.name,
            "comm_delay": tuple(self.comm_delays) or None,
        }
        for name, value in values.items():
            if current[name] not in (None, value):
                raise InputError(f'`protocol="{protocol}"` sets `{name}` itself; omit one of them')
        changes = {name: values[name] for name in ("fov", "size", "processing_delay")}
        options = replace(self.options, **changes)
        return replace(self, options=options, comm_delays=values["comm_delay"])

    def list_pipelines(self, is_flat: bool) -> list[PipelineSpec]:
        if not self.controllers:
            is_streaming = self.options.profile.is_streaming
            return [
                self.get_default_pipeline(tracker, is_flat, is_streaming)
                for tracker in self.trackers
            ]
        return [PipelineSpec(*pair) for pair in itertools.product(self.trackers, self.controllers)]

    def list_settings(self, projection: Projection, pipeline: PipelineSpec) -> list[RunSettings]:
        """Return the settings of each communication delay, with the first seed."""
        return [
            replace(self.options, comm_delay=delay).to_settings(projection, pipeline.moves_camera)
            for delay in dict.fromkeys(self.comm_delays or [self.options.comm_delay])
        ]
