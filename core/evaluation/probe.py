"""Constructs each pipeline once before a sweep, to validate it and measure its resource use."""

import contextlib
from dataclasses import dataclass, field, replace

from vptz.core.errors import InputError
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.messages import PipelineDescription, RunFailure
from vptz.core.runtime.tracker_runtime import load_pipeline


@dataclass(frozen=True)
class ProbeResult:
    pipeline: PipelineSpec  # resolved: `controller` is None if the tracker steers
    code_digests: dict[str, str]
    memory_bytes: int = 0
    on_gpu: bool = False
    versions: dict[str, str] = field(default_factory=dict)  # of inference libraries and models


def probe_pipeline(
    pipeline: PipelineSpec, seed: int, runtime_factory: RuntimeFactory
) -> ProbeResult:
    """Raise InputError for an invalid spec. Other failures recur in the runs, which record them."""
    with contextlib.closing(runtime_factory.create_runtime(pipeline, 1, 1)) as runtime:
        reply = load_pipeline(runtime, pipeline, seed)
    if isinstance(description := reply.result, PipelineDescription):
        return ProbeResult(
            description.pipeline,
            reply.code_digests,
            description.memory,
            description.on_gpu,
            description.versions,
        )
    if isinstance(reply.result, RunFailure) and reply.result.is_input_error:
        raise InputError(reply.result.message)
    return ProbeResult(replace(pipeline, prefer_own_controller=False), reply.code_digests)
