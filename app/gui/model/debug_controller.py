"""Start, branch, replay and reload runs."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from vptz.app.gui.model.components import (
    ComponentSelection,
    get_source_file,
)
from vptz.app.gui.model.debug_run import BranchHistory, DebugRun, LiveRun, ReplayedRun
from vptz.app.gui.model.manual_control import MANUAL_PIPELINE, NEUTRAL_STEERING, ManualRuntime
from vptz.app.gui.model.network_run import NetworkRun
from vptz.app.gui.model.run_monitor import RunMonitor
from vptz.app.gui.model.session import Session
from vptz.app.gui.model.view_geometry import convert_box_to_record
from vptz.core.camera.profile import CameraProfile
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import Projection
from vptz.core.results.record import RunRecord
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.module_digests import hash_file
from vptz.core.runtime.tracker_runtime import DEFAULT_TIMEOUT, SubprocessRuntime
from vptz.core.scenario import Scenario, ScenarioCollection
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.run import Run
from vptz.core.simulation.settings import RunOptions, check_controller_timing

DRAWN_SEQUENCE_NAME = "drawn box"
FILE_POLL_INTERVAL = 0.3  # seconds


class DebugController:
    def __init__(self, session: Session) -> None:
        self.session, self.runs = session, session.runs
        self.selection = ComponentSelection()
        self.monitor = RunMonitor(session, self.select_run)
        self.hidden_layers: set[str] = set()
        self.show_live_views = True
        self.timeout = DEFAULT_TIMEOUT
        self._watcher = SourceFileWatcher()

    @property
    def can_branch(self) -> bool:
        run = self.runs.selected
        return self.session.player.is_showing_runs and run is not None and run.has_tracker

    def select_run(self, run: DebugRun) -> None:
        """Show `run`, and use its sequence, components and settings for the next run."""
        session, sequence = self.session, run.episode.sequence
        assert session.scenario
        self.runs.show_run(run)
        session.player.is_free_view = False
        session.run_options = RunOptions.from_settings(run.episode.settings, session.projection)
        matches = (other for other in session.scenario.sequences if other.name == sequence.name)
        session.sequence = sequence if run.is_drawn else next(matches, session.sequence)
        with session.notifier.report_errors():
            self.selection.copy_from_run(run)

    def start_run(self, compare: bool = False) -> None:
        """Run the selected tracker on the selected sequence. `compare` keeps other runs visible."""
        pipeline = self._get_pipeline(self.session.run_options.profile)
        episode = self._create_episode(pipeline.moves_camera)
        assert self.session.scenario
        self._play_run(self._launch_run(self.session.scenario, episode, pipeline), compare)

    def track_box(self, camera: Camera, frame_index: int, box: Box) -> None:
        """Start a run from a user-drawn box, at the fov of `camera`."""
        session = self.session
        session.sequence = _create_drawn_sequence(camera, frame_index, box, session.projection)
        if camera.fov != session.run_options.to_settings(session.projection).fov:
            session.set_run_options(replace(session.run_options, fov=round(camera.fov, 2)))
        self.start_run()

    def create_branch(self, correction: Box | None = None) -> None:
        """Give the selected tracker the selected run's views up to the displayed step."""
        parent, session = self.runs.selected, self.session
        assert parent
        session.player.pause_playback()
        step_index = max(parent.get_step_index(session.player.clock.time), 0)
        history = parent.create_branch_history(step_index, correction)
        pipeline = self._get_pipeline(parent.episode.settings.profile)
        run = self._launch_run(parent.scenario, parent.episode, pipeline, history)
        self.runs.add_run(run, compare=True)
        message = f"{run.letter} branches from {parent.letter} at step {step_index}. Space resumes."
        options = RunOptions.from_settings(parent.episode.settings, session.projection)
        if options.to_settings(session.projection) != session.run_options.to_settings(
            session.projection
        ):
            message += " It keeps the camera and delays; Compare uses the new ones."
        session.notifier.show_info(message)

    def rebuild_layers(self) -> None:
        """Replace the selected run with one that gives its recorded views to a new tracker."""
        old = self.runs.selected
        assert old
        self.selection.copy_from_run(old)
        outputs = [*(step.output for step in old.steps), *old.history.outputs[len(old.steps) :]]
        history = replace(old.history, outputs=outputs, note=old.history.note or "follows a record")
        pipeline = self._get_pipeline(old.episode.settings.profile)
        new = self._launch_run(old.scenario, old.episode, pipeline, history)
        self.runs.replace_run(old, new)

    def toggle_manual_control(self) -> None:
        """Start a run in which the user steers the simulated camera, or stop the current one."""
        session, player = self.session, self.session.player
        if player.manual_run:
            player.pause_playback()
            player.manual_run.stop_tracker()
            return
        assert session.scenario
        if session.sequence is None:
            camera, frame_index = session.camera, player.clock.frame
            box = Box.around(camera.centre, camera.height / 8, camera.height / 8)
            session.sequence = _create_drawn_sequence(camera, frame_index, box, session.projection)
        episode = self._create_episode(camera_moves=True)
        session.camera, session.is_following_target = episode.initial_state.camera, False
        session.steering = NEUTRAL_STEERING if episode.settings.profile.is_streaming else None
        size = session.camera.width, session.camera.height
        runtime = ManualRuntime(*size, lambda: session.steering or session.camera)
        history = BranchHistory(note=f"driven by a person at {time.strftime('%Y-%m-%d %H:%M:%S')}")
        run = LiveRun(session.scenario, Run(episode, MANUAL_PIPELINE, runtime), history)
        self._play_run(run, compare=False)
        player.pause_playback()  # until the user first moves the camera

    def replay_record(
        self, record: RunRecord, scenario: Scenario, episode: Episode, compare: bool = False
    ) -> None:
        """Play a stored run without executing its tracker's code."""
        session, current = self.session, self.session.scenario

        def start_replay() -> None:
            run_type = NetworkRun if record.metadata.spec.is_network_run else ReplayedRun
            run = run_type(scenario, episode, record)
            self._play_run(run, compare)
            self.select_run(run)

        def open_and_replay() -> None:
            session.collection = ScenarioCollection([scenario])
            session.select_scenario(scenario)
            start_replay()

        if current and (current.source_spec, current.name) == (scenario.source_spec, scenario.name):
            start_replay()
        else:
            session.request_close(f"Opening {scenario.name}", open_and_replay)

    def update(self) -> bool:
        """Poll the trackers and their source files. Return whether a redraw is needed."""
        was_loading = self.selection.is_loading
        self.selection.poll()
        has_replies = self.runs.poll()  # also while paused or hidden, so that timeouts expire
        for run in self.runs.visible_live:
            if run.simulation.description and not run.is_outdated:
                self.selection.cache_description(run.simulation.description)
        self.monitor.update()
        has_reloaded = self._watcher.is_poll_due() and self._reload_changed_runs()
        return has_reloaded or was_loading or has_replies

    def _reload_changed_runs(self) -> bool:
        """Restart each visible run whose source has changed. Return whether there were any."""
        has_reloaded = False
        for old in self.runs.visible_live:
            if not old.is_outdated and (
                file := self._watcher.find_changed(old.simulation.code_digests)
            ):
                new = self._launch_run(
                    old.scenario, old.episode, old.requested_pipeline, old.history
                )
                self.runs.replace_run(old, new)
                old.changed_file, has_reloaded = file, True
                self.session.notifier.show_info(f"Reloaded {file}")
        return has_reloaded

    def _get_pipeline(self, profile: CameraProfile) -> PipelineSpec:
        check_controller_timing(self.selection.controller, profile)
        return self.selection.get_pipeline(self.session.projection.is_flat, profile.is_streaming)

    def _create_episode(self, camera_moves: bool) -> Episode:
        """A drawn box has ground truth on one frame only, so its episode runs to the last frame."""
        session, clock = self.session, self.session.player.clock
        if session.scenario is None or session.sequence is None:
            raise InputError("no target is selected; select a sequence, or draw a box (B)")
        settings = session.run_options.to_settings(session.projection, camera_moves)
        last_frame = None if session.sequence in session.scenario.sequences else clock.last_frame
        sequences = session.scenario.sequences
        return Episode(session.sequence, clock.timestamps, settings, last_frame, sequences)

    def _launch_run(
        self,
        scenario: Scenario,
        episode: Episode,
        pipeline: PipelineSpec,
        history: BranchHistory | None = None,
    ) -> LiveRun:
        history = history or BranchHistory()
        runtime = SubprocessRuntime(episode.settings.width, episode.settings.height, self.timeout)
        simulation = Run(episode, pipeline, runtime, history.outputs, history.corrections)
        # A runtime that hangs or crashes during import never reports the files to watch.
        for spec in filter(None, (pipeline.tracker, pipeline.controller)):
            if file := get_source_file(spec):
                simulation.code_digests[file] = hash_file(file)
        return LiveRun(scenario, simulation, history)

    def _play_run(self, run: DebugRun, compare: bool) -> None:
        player = self.session.player
        self.runs.add_run(run, compare)
        self.session.notifier.clear_latest()
        player.is_free_view = False
        player.seek_to_time(self.runs.time_range[0])
        player.clock.is_playing = True


def _create_drawn_sequence(
    camera: Camera, frame_index: int, box: Box, projection: Projection
) -> TargetSequence:
    record = convert_box_to_record(camera, box, projection)
    if record is None:
        raise InputError("the box extends behind the camera; draw a smaller one")
    return TargetSequence(
        DRAWN_SEQUENCE_NAME, np.array([frame_index]), np.array([record]), projection=projection
    )


class SourceFileWatcher:
    """Detects changes to a tracker's source files by polling."""

    def __init__(self) -> None:
        self._digests: dict[str, tuple[tuple[int, int], str]] = {}  # file: (mtime, size), digest
        self._last_poll_time = 0.0

    def is_poll_due(self) -> bool:
        """Return True at most once per FILE_POLL_INTERVAL."""
        if is_due := time.monotonic() - self._last_poll_time >= FILE_POLL_INTERVAL:
            self._last_poll_time = time.monotonic()
        return is_due

    def find_changed(self, loaded_digests: Mapping[str, str]) -> str | None:
        """Return a file whose content differs from its digest in `loaded_digests`."""
        for file, loaded_digest in loaded_digests.items():
            if self._get_digest(file) not in (loaded_digest, None):
                return file
        return None

    def _get_digest(self, file: str) -> str | None:
        """Return None while the file is missing or empty, as during some editors' saves."""
        try:
            status = Path(file).stat()
        except OSError:
            return None
        signature = status.st_mtime_ns, status.st_size
        if file not in self._digests or self._digests[file][0] != signature:
            self._digests[file] = signature, hash_file(file)
        return self._digests[file][1] if status.st_size else None
