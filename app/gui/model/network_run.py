"""A stored run of `vptz serve`, shown as one step for each frame that the camera streamed."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from vptz.app.gui.model.debug_run import ReplayedRun, StepView
from vptz.core.analysis.failure import TargetLoss, find_view_exit
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import TrackerOutput
from vptz.core.metrics import score_step
from vptz.core.results.command_log import LoggedCommand
from vptz.core.results.network_run import NetworkEpisode
from vptz.core.results.record import RunRecord
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode, EpisodeState, Step


class NetworkRun(ReplayedRun):
    """Its steps have no box of their own, so their overlap and confidence are NaN."""

    def __init__(self, scenario: Scenario, episode: Episode, record: RunRecord) -> None:
        self.commands = record.commands or []
        super().__init__(scenario, NetworkEpisode(episode, self.commands), record)
        assert self.motion
        self.motion.append_device_commands(
            [entry.motion for entry in self.commands if entry.motion]
        )
        if steps := list(self._iter_steps()):
            last = steps[-1]
            self._append_steps(steps, EpisodeState(last.frame, last.now, last.camera, last.box))

    @property
    def has_tracker(self) -> bool:
        return False

    def get_view(self, step_index: int) -> StepView:
        return super().get_view(step_index)._replace(box=None)

    def find_latest_command(self, time: float) -> LoggedCommand | None:
        count = bisect_right(self.commands, time, key=lambda command: command.time)
        return self.commands[count - 1] if count else None

    def _find_loss(self, steps: list[Step]) -> TargetLoss | None:
        return find_view_exit(steps, self.episode.settings.profile)

    def _iter_steps(self) -> Iterator[Step]:
        assert self.record.poses is not None
        episode, settings = self.episode, self.episode.settings
        output = TrackerOutput(box := episode.initial_state.box, confidence=math.nan)
        for frame, (time, pan, tilt, fov) in zip(
            episode.frames[1:], self.record.poses[1:, 1:].tolist(), strict=True
        ):
            camera = Camera(wrap_pan(pan), tilt, fov, settings.width, settings.height)
            target = episode.sequence.get_target(frame)
            score = score_step(target, camera, box) if target else None
            score = score and score._replace(overlap=math.nan, cle=None, cle_deg=None)
            now = time + settings.profile.video_latency
            yield Step(frame, now, camera, output, box, 0.0, 0.0, score, now)
