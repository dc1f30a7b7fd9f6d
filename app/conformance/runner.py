"""Run a tracker on a conformance scene, with the production episode, renderer and runtime."""

from dataclasses import dataclass

from vptz.app.conformance.scenes import INSTANT_PROFILE, VIEW_CAMERA, CheckScene
from vptz.core.errors import InputError
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.tracker_runtime import wait_for_replies
from vptz.core.simulation.run import Run
from vptz.trackers.registry import get_default_pipeline


@dataclass(frozen=True)
class ConformanceRunner:
    tracker: ComponentSpec
    controller: ComponentSpec | None  # None selects each scene's default
    runtime_factory: RuntimeFactory
    renderer: Renderer

    def get_pipeline(self, scene: CheckScene) -> PipelineSpec:
        if self.controller:
            return PipelineSpec(self.tracker, self.controller)
        return get_default_pipeline(
            self.tracker, flat=not scene.camera_moves, is_streaming=scene.profile != INSTANT_PROFILE
        )

    def run_scene(self, scene: CheckScene) -> Run:
        episode = scene.create_episode()
        pipeline = self.get_pipeline(scene)
        corrections = {
            step: box
            for step in scene.restart_steps
            if (box := episode.sequence.get_target_by_index(step + 1).project_box(VIEW_CAMERA))
        }
        runtime = self.runtime_factory.create_runtime(pipeline, *scene.view_size)
        view_source = ViewSource(scene.render_frame, episode.sequence.projection, self.renderer)
        try:
            run = Run(episode, pipeline, runtime, corrections=corrections)
            while not run.is_finished:
                if state := run.pending_state:
                    view_source.render_into(runtime.view_buffer, episode.get_view_request(state))
                    run.submit_view(scene.debug_enabled)
                elif not run.poll():
                    wait_for_replies([runtime])
        finally:
            runtime.close()
        if run.failure and run.failure.is_input_error:
            raise InputError(run.failure.message)
        return run
