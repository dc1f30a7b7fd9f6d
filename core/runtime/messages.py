"""The requests that a runtime accepts, and its replies. Each request has exactly one reply."""

from dataclasses import dataclass, field

import numpy as np

from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import DebugLayers, TrackerOutput
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.parameters import Parameter


@dataclass(frozen=True)
class LoadRequest:
    """Constructs the tracker and the controller."""

    pipeline: PipelineSpec
    seed: int


@dataclass(frozen=True)
class StartRequest:
    time: float
    camera: Camera
    debug_enabled: bool
    box: Box
    mask: np.ndarray | None


@dataclass(frozen=True)
class UpdateRequest:
    time: float
    camera: Camera
    debug_enabled: bool
    correction: Box | None = None  # restarts the tracker from this box, which is also its output
    restarts_controller: bool = field(default=False, kw_only=True)  # from this update's box, if any


@dataclass(frozen=True)
class OracleRequest(UpdateRequest):
    """An update for the oracle. No other request after the start carries ground truth."""

    true_box: Box | None = None


Request = LoadRequest | StartRequest | UpdateRequest


@dataclass(frozen=True)
class PipelineDescription:
    pipeline: PipelineSpec  # resolved: `controller` is None if the tracker steers
    tracker_parameters: list[Parameter]
    controller_parameters: list[Parameter]
    memory: int = 0  # the runtime's resident set size in bytes
    on_gpu: bool = False
    versions: dict[str, str] = field(default_factory=dict)  # of inference libraries and models
    is_reusable: bool = False  # the components leave no state, so the process can serve another run


@dataclass(frozen=True)
class RunFailure:
    message: str  # one line
    traceback: str = ""
    is_input_error: bool = False  # an invalid name or parameter, with which no run can succeed


@dataclass(frozen=True)
class Reply:
    # None acknowledges a start request.
    result: PipelineDescription | TrackerOutput | RunFailure | None
    debug: DebugLayers | None = None
    code_digests: dict[str, str] = field(default_factory=dict)  # by path; empty if unchanged
    on_gpu: bool = False  # checked until the first update has returned
