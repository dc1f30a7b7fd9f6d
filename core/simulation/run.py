"""One episode and one tracker runtime, driven together without blocking."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from vptz.core.datasets.masks import load_mask
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import DebugLayers, TrackerOutput
from vptz.core.runtime.component_spec import ORACLE_NAME, PipelineSpec
from vptz.core.runtime.messages import (
    LoadRequest,
    OracleRequest,
    PipelineDescription,
    RunFailure,
    StartRequest,
    UpdateRequest,
)
from vptz.core.runtime.tracker_runtime import TrackerRuntime
from vptz.core.simulation.episode import Episode, EpisodeState, Step


class Run:
    """Render each `pending_state` into `runtime.view_buffer`, call `submit_view`, then `poll`.

    A branch uses `recorded_outputs` in place of the tracker's, until they are exhausted.
    `corrections` are boxes that the user drew, by step index; the tracker restarts from each.
    """

    def __init__(
        self,
        episode: Episode,
        pipeline: PipelineSpec,
        runtime: TrackerRuntime,
        recorded_outputs: Sequence[TrackerOutput] = (),
        corrections: Mapping[int, Box] | None = None,
    ) -> None:
        self.episode, self.pipeline, self.runtime = episode, pipeline, runtime
        self.state = episode.initial_state
        self.steps: list[Step] = []
        self.description: PipelineDescription | None = None
        self.code_digests: dict[str, str] = {}  # of each module that the tracker has imported
        self.debug: DebugLayers | None = None  # of the latest call, if debugging was enabled
        self.failure: RunFailure | None = None
        self.diverged_at: int | None = None  # the first step whose box differs from the record
        self.on_gpu = False
        self.is_started = False
        self.is_busy = True
        self._recorded_outputs, self._corrections = recorded_outputs, corrections or {}
        runtime.submit_request(LoadRequest(pipeline, episode.settings.seed))

    @property
    def is_finished(self) -> bool:
        return self.failure is not None or (self.is_started and self.episode.is_over(self.state))

    @property
    def pending_state(self) -> EpisodeState | None:
        """The state whose view the tracker is waiting for, if any."""
        return None if self.is_busy or self.is_finished else self.state

    @property
    def failed_at(self) -> int | None:
        return self.state.frame if self.failure else None

    def submit_view(self, debug_enabled: bool = False) -> None:
        state = self.state
        camera = self.episode.get_reported_camera(state)
        view_fields = self.episode.get_frame_time(state.frame), camera, debug_enabled
        correction = self._corrections.get(len(self.steps))
        if self.is_started and self.pipeline.tracker.registry_name == ORACLE_NAME:
            target = self.episode.sequence.get_target(state.frame)
            true_box = target.project_box(state.camera) if target else None
            self.runtime.submit_request(OracleRequest(*view_fields, correction, true_box))
        elif self.is_started:
            self.runtime.submit_request(UpdateRequest(*view_fields, correction))
        else:
            mask = render_initial_mask(self.episode)
            self.runtime.submit_request(StartRequest(*view_fields, state.box, mask))
        self.is_busy = True

    def poll(self) -> bool:
        """Process the runtime's reply, and return whether there was one."""
        reply = self.runtime.poll() if self.is_busy else None
        if reply is None:
            return False
        self.is_busy, self.debug = False, reply.debug
        self.code_digests |= reply.code_digests
        self.on_gpu |= reply.on_gpu
        match reply.result:
            case PipelineDescription() as description:
                self.description, self.pipeline = description, description.pipeline
            case TrackerOutput() as output:
                self._apply_output(self._substitute_recorded_output(output))
            case RunFailure() as failure:
                self.failure = failure
            case None:
                self.is_started, self.state = True, self.episode.get_state_after_start()
        if self.is_finished:
            self.close()
        return True

    def abort_run(self, message: str) -> None:
        """Fail the run for a cause outside the tracker, such as a frame that does not decode."""
        self.failure = RunFailure(message)
        self.close()

    def close(self) -> None:
        self.is_busy = False
        self.runtime.close()

    def _apply_output(self, output: TrackerOutput) -> None:
        try:
            step, self.state = self.episode.compute_step(self.state, output)
        except InputError as error:
            self.failure = RunFailure(str(error))
        else:
            self.steps.append(step)

    def _substitute_recorded_output(self, output: TrackerOutput) -> TrackerOutput:
        index = len(self.steps)
        if index >= len(self._recorded_outputs):
            return output
        if self.diverged_at is None and output.box != self._recorded_outputs[index].box:
            self.diverged_at = index
        return self._recorded_outputs[index]


def render_initial_mask(episode: Episode) -> np.ndarray | None:
    """Return the target's mask in the first view, or None if the sequence has none."""
    mask = load_mask(episode.sequence)
    if mask is None:
        return None
    camera, box = episode.initial_state.camera, episode.initial_state.box
    matrix = box.get_warp_matrix(*mask.shape[::-1])
    return cv2.warpAffine(mask, matrix, (camera.width, camera.height), flags=cv2.INTER_NEAREST)
