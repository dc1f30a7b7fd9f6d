"""The open source, the selected sequence, the user's camera and the options of the next run."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from vptz.app.gui.model.debug_run import DebugRun, LiveRun
from vptz.app.gui.model.jobs import BackgroundJob, Notifier
from vptz.app.gui.model.manual_control import Steering
from vptz.app.gui.model.player import Player
from vptz.app.gui.model.preferences import Preferences
from vptz.app.gui.model.run_list import RunList
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import ProjectionError
from vptz.core.geometry import Camera, Vector
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import PoseCommand
from vptz.core.progress import ProgressCallback
from vptz.core.projections import EQUIRECTANGULAR, Projection
from vptz.core.scenario import Scenario, ScenarioCollection, SourceSpec
from vptz.core.simulation.settings import RunOptions

MAX_TRAIL_POINTS = 200
JOB_JOIN_TIMEOUT = 5  # seconds


class CloseRequest(NamedTuple):
    """An operation that awaits confirmation because it would close runs with unsaved input."""

    operation: str
    runs: list[LiveRun]
    on_confirm: Callable[[], object]


class Session:
    def __init__(self) -> None:
        self.notifier = Notifier()
        self.runs = RunList()
        self.player = Player(self.runs, self.notifier)
        self.preferences = Preferences.load_file()
        self.jobs: list[BackgroundJob] = []
        self.collection = ScenarioCollection()
        self.scenario: Scenario | None = None
        self.sequence: TargetSequence | None = None
        self.run_options = RunOptions()
        self.camera = Camera()  # the camera that the user moves
        self.steering: Steering | None = None  # under manual control; None commands `camera`
        self.is_following_target = False
        self.camera_trail: deque[Vector] = deque(maxlen=MAX_TRAIL_POINTS)  # recent view directions
        self.show_ground_truth = True
        self.pending_panels: list[str] = []  # titles of panels to bring to the front
        self.close_request: CloseRequest | None = None
        # Offers the options for a refused source. Its last argument is that source's `on_open`.
        self.on_projection_error: Callable[[SourceSpec, ProjectionError, Callable], None] | None = (
            None
        )
        self._saved_scenario: Scenario | None = None  # `scenario` without unsaved annotation
        self._open_job: BackgroundJob | None = None

    @property
    def projection(self) -> Projection:
        return self.scenario.projection if self.scenario else EQUIRECTANGULAR

    @property
    def is_busy(self) -> bool:
        """Whether the display will change without user input."""
        return self.player.is_busy or bool(self.jobs)

    @property
    def presets(self) -> dict[str, tuple[float, float, float]]:
        """The saved camera poses for the open video, by name."""
        return self.preferences.presets.get(self._presets_key, {})

    def start_job(
        self, text: str, task: Callable[[ProgressCallback], Any], on_result: Callable[[Any], object]
    ) -> BackgroundJob:
        """Run `task` on a thread and `on_result` on this one. Input errors become notifications."""
        self.jobs.append(job := BackgroundJob(text, task, on_result))
        return job

    def show_panel(self, *titles: str) -> None:
        """Request that each panel is opened and its tab selected."""
        self.pending_panels += titles

    def request_close(
        self, operation: str, on_confirm: Callable[[], object], runs: list[DebugRun] | None = None
    ) -> None:
        """Call `on_confirm`, which closes `runs` (default: all). Ask first if input is unsaved."""
        unsaved_runs = [
            run for run in self.runs.live if run.has_unsaved_input and (not runs or run in runs)
        ]
        if unsaved_runs:
            self.player.pause_playback()
            self.close_request = CloseRequest(operation, unsaved_runs, on_confirm)
        else:
            on_confirm()

    def open_source(
        self, source_spec: SourceSpec, on_open: Callable[[], object] = lambda: None
    ) -> BackgroundJob:
        """Open in the background. The current source stays usable until that succeeds."""

        def open_collection(progress: ProgressCallback) -> ScenarioCollection | ProjectionError:
            try:
                return open_scenarios(source_spec, progress)
            except ProjectionError as error:
                return error

        def request_switch(collection: ScenarioCollection | ProjectionError) -> None:
            if isinstance(collection, ProjectionError):
                if not (collection.options and self.on_projection_error):
                    raise collection
                self.on_projection_error(source_spec, collection, on_open)
                return
            operation = f"Opening {collection.select_scenario().name}"
            self.request_close(operation, partial(switch_collection, collection))

        def switch_collection(collection: ScenarioCollection) -> None:
            self.notifier.clear_latest()
            self.collection = collection
            self.select_scenario(collection.select_scenario())
            is_single = len(collection.scenarios) == 1
            self.preferences.add_recent(
                collection.select_scenario().source_spec if is_single else source_spec
            )
            with self.notifier.report_errors():
                self.preferences.save_file()
            on_open()

        if self._open_job:
            self._open_job.request_cancel()
        self._open_job = self.start_job(
            f"Opening {source_spec.source}", open_collection, request_switch
        )
        return self._open_job

    def select_scenario(self, scenario: Scenario) -> None:
        if (
            scenario.projection != self.projection
        ):  # the previous fov and size may not fit this source
            self.run_options = replace(self.run_options, fov=None, size=None)
        self.scenario = self._saved_scenario = scenario
        self.player.load_source(scenario.frame_source)
        self.reset_camera()
        self.select_sequence(scenario.sequences[0] if scenario.sequences else None)

    def set_sequences(
        self, sequences: tuple[TargetSequence, ...], saved_scenario: Scenario
    ) -> None:
        """Replace the open scenario's sequences. The clock and the camera are unchanged."""
        assert self.scenario
        previous, selected_name = self.scenario, self.sequence and self.sequence.name
        location: dict[str, Any] = {
            "name": saved_scenario.name,
            "source_spec": saved_scenario.source_spec,
        }
        self.scenario = replace(previous, sequences=sequences, **location)
        self._saved_scenario = saved_scenario
        for run in self.runs.all:
            if (
                run.scenario.source_spec != saved_scenario.source_spec
                and self.has_saved_ground_truth(run)
            ):
                run.scenario = replace(run.scenario, **location)
        self.collection.scenarios = [
            self.scenario if scenario is previous else scenario
            for scenario in self.collection.scenarios
        ]
        matches = (sequence for sequence in sequences if sequence.name == selected_name)
        self.sequence = next(matches, None)

    def has_saved_ground_truth(self, run: DebugRun) -> bool:
        """Return False if `run` used annotation that differs from the scenario's files."""
        assert self._saved_scenario
        sequence = run.episode.sequence
        return run.is_drawn or any(
            saved.name == sequence.name
            and saved.compute_fingerprint() == sequence.compute_fingerprint()
            for saved in self._saved_scenario.sequences
        )

    def select_sequence(self, sequence: TargetSequence | None) -> None:
        """Select `sequence`, and move the clock and the camera so that its target is visible."""
        self.sequence = sequence
        self.camera_trail.clear()
        if sequence:
            self.player.is_free_view = True
            if sequence.get_target(self.player.clock.frame) is None:
                self.player.seek_to_frame(sequence.first_frame)
            if self.camera != self.projection.flat_camera:
                self.move_to_target()

    def set_run_options(self, options: RunOptions) -> None:
        """Validate `options`, and apply their limits and view size to the user's camera."""
        settings = options.to_settings(self.projection)
        self.run_options = options
        if not self.player.manual_run:
            camera = replace(self.camera, width=settings.width, height=settings.height)
            self.camera = options.profile.clamp_pose(camera, (camera.pan, camera.tilt))

    def move_camera(self, command: PoseCommand) -> None:
        """Move the user's camera, clamped to the profile's limits."""
        self.is_following_target &= tuple(command[:2]) == (self.camera.pan, self.camera.tilt)
        if manual_run := self.player.manual_run:
            settings = manual_run.episode.settings
            self.camera = settings.profile.clamp_pose(self.camera, command, settings.fov)
            self.steering, self.player.clock.is_playing = None, True
        else:
            self.player.is_free_view = True
            self.camera = self.run_options.profile.clamp_pose(self.camera, command)

    def steer_camera(self, steering: Steering, elapsed: float) -> None:
        """Apply key or gamepad input to the manual run. `elapsed` is its duration in seconds.

        A streaming camera receives it as a velocity, and a stop-and-go camera as a pose offset.
        """
        if self.player.has_velocity_control:
            if steering != self.steering and any(steering):
                self.player.clock.is_playing = True
            if self.steering is not None or any(steering):  # neutral input keeps a pose command
                self.steering = steering
        elif any(steering):
            camera, velocity = self.camera, steering.to_velocity(self.camera.fov)
            pan = camera.pan + velocity.pan_rate * elapsed
            tilt = camera.tilt + velocity.tilt_rate * elapsed
            self.move_camera((pan, tilt, camera.fov * math.exp(-velocity.zoom_rate * elapsed)))

    def move_to_target(self) -> None:
        """Has no effect under manual control, which must not use the ground truth."""
        target = self.sequence and self.sequence.get_target(self.player.clock.frame)
        if target and not self.player.manual_run:
            self.camera = self.run_options.profile.clamp_pose(self.camera, target.direction)

    def reset_camera(self) -> None:
        settings = self.run_options.to_settings(self.projection)
        self.camera = replace(self.camera, width=settings.width, height=settings.height)
        self.move_camera((0.0, 0.0, settings.fov))
        self.is_following_target = False

    def set_presets(self, presets: dict[str, tuple[float, float, float]]) -> None:
        self.preferences.presets[self._presets_key] = presets
        with self.notifier.report_errors():
            self.preferences.save_file()

    def update(self, elapsed: float) -> None:
        """Call before each GUI frame, with the wall time in seconds since the previous call."""
        for job in [job for job in self.jobs if job.is_done]:
            self.jobs.remove(job)
            with self.notifier.report_errors():
                job.dispatch_result()
        player = self.player
        player.update(elapsed)
        run = player.manual_run or self.runs.selected
        if player.is_showing_runs and run and (self.steering or not player.manual_run):
            # Free look and manual pose commands start from the run's pose.
            self.camera = run.get_true_camera(player.clock.time)
        elif self.is_following_target:
            self.move_to_target()
        if player.is_showing_runs:
            self.camera_trail.clear()
        elif not self.camera_trail or self.camera_trail[-1] != self.camera.axes[2]:
            self.camera_trail.append(self.camera.axes[2])

    def close(self) -> None:
        for job in self.jobs:
            job.request_cancel()
        for job in self.jobs:
            job.join_thread(JOB_JOIN_TIMEOUT)
        self.player.load_source(None)

    @property
    def _presets_key(self) -> str:
        return str(self.scenario.frame_source.path) if self.scenario else ""
