"""Score the client of a network camera: play each sequence in real time, and store a run."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.evaluation.selection import select_sequences
from vptz.core.ground_truth import TargetSequence
from vptz.core.results.network_run import NetworkEpisode, make_network_record
from vptz.core.results.record import (
    NETWORK_CLIENT,
    ComponentRecord,
    RunMetadata,
    RunRecord,
    RunSpec,
)
from vptz.core.results.run_files import load_metadata
from vptz.core.results.store import ResultStore
from vptz.core.runtime.component_spec import OWN_CONTROLLER
from vptz.core.runtime.messages import RunFailure
from vptz.core.scenario import Scenario
from vptz.core.serving.camera_server import CameraServer
from vptz.core.serving.options import ServeOptions
from vptz.core.serving.playback import FrameCounts, Playback
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunOptions

MAX_MISSED_FRACTION = 0.05  # of the frames may be late or dropped in a run that is scored
MAX_COMMANDS = 500_000  # in one run
DEFAULT_LABEL = "client"


@dataclass(frozen=True)
class _Task:
    scenario: Scenario
    episode: Episode
    spec: RunSpec

    @property
    def playback(self) -> Playback:
        return Playback(self.scenario, self.episode.frames)


class NetworkEvaluation:
    """Enter `server`, and then call `run_sequences`. The constructor validates every input."""

    def __init__(
        self,
        options: ServeOptions,
        scenarios: list[Scenario],
        sequences: Iterable[str],
        output_directory: Path,
        warmup: float = 0.0,
        label: str = DEFAULT_LABEL,
    ) -> None:
        if not 0 <= warmup < math.inf:
            raise InputError(f"`warmup` must be finite and at least 0 seconds, got {warmup:g}")
        if not label.strip():
            raise InputError("`label` is empty; name the client software")
        self._warmup = warmup
        self._tasks = [
            task
            for scenario, selection in select_sequences(scenarios, sequences, ())
            for task in _create_tasks(options, label, scenario, selection)
        ]
        self._store = ResultStore(output_directory)
        self._store.check_writable()
        first_task = self._tasks[0]
        self.server = CameraServer(
            options, first_task.playback, first_task.episode.initial_state.camera, MAX_COMMANDS + 1
        )
        self.runs: list[RunMetadata] = []
        self.status = ""

    @property
    def is_complete(self) -> bool:
        return len(self.runs) == len(self._tasks)

    def run_sequences(self, on_status: Callable[[str], None] = lambda status: None) -> None:
        """Store a run for each sequence. After `server.request_stop`, the current one is lost."""

        def report_status(task: _Task, status: str) -> None:
            position = f" ({len(self.runs) + 1} of {len(self._tasks)})" * (len(self._tasks) > 1)
            self.status = f"{task.spec.scenario}/{task.spec.sequence}{position}: {status}"
            on_status(self.status)

        for index, task in enumerate(self._tasks):
            if index:
                self.server.reset_scene(task.playback, task.episode.initial_state.camera)
            record = self._play_sequence(task, report_status, is_first=not index)
            if record is None:
                return
            self.runs.append(load_metadata(self._store.add_record(record)))

    def _play_sequence(
        self, task: _Task, report_status: Callable[[_Task, str], None], is_first: bool
    ) -> RunRecord | None:
        server, pipeline = self.server, self.server.pipeline
        initial_play_count = 0 if is_first else server.play_count
        if not server.viewer_addresses:
            report_status(task, "waiting for an RTSP client")
        if not server.wait_until(
            lambda: server.viewer_addresses or server.play_count > initial_play_count
        ):
            return None
        playback = server.start_playback(self._warmup)
        if self._warmup:
            report_status(task, f"warming up for {self._warmup:g} s")
        server.wait_until(lambda: time.monotonic() >= playback.start_time)
        report_status(task, f"playing for {playback.duration:.1f} s")
        counts = playback.counts
        # The client has the last frame, or it is late, after the video latency and one more frame.
        end_time = playback.start_time + playback.duration
        delivery_time = end_time + server.options.profile.video_latency + 2 / pipeline.fps
        if not server.wait_until(
            lambda: time.monotonic() >= delivery_time and pipeline.processed_time >= end_time
        ):
            return None
        commands = server.list_commands()
        failure = _find_failure(counts, len(commands))
        offset = task.episode.get_frame_time(playback.frames.start) - playback.start_time
        episode = NetworkEpisode(
            task.episode,
            [command.shift_times(offset) for command in commands if command.time < end_time],
        )
        sent, late, dropped = astuple(counts)
        return make_network_record(
            task.spec, episode, pipeline.renderer_name, (sent, late, dropped), failure
        )


def _create_tasks(
    options: ServeOptions, label: str, scenario: Scenario, sequences: list[TargetSequence]
) -> Iterator[_Task]:
    profile, frame_source = options.profile, scenario.frame_source
    settings = RunOptions(
        profile, profile.fov_limits[1], options.size, 0, 0, options.antialias, options.seed
    ).to_settings(scenario.projection, camera_moves=True)
    # Runs that differ in these arguments get different labels, and do not replace each other.
    arguments = {"quirks": " ".join(sorted(options.quirks)), "stream_fps": options.stream_fps}
    arguments = {name: value for name, value in arguments.items() if value}
    components = ComponentRecord(label, NETWORK_CLIENT, arguments), ComponentRecord(OWN_CONTROLLER)
    footage_fingerprint = scenario.get_footage_fingerprint()
    for sequence in sequences:
        episode = Episode(sequence, frame_source.timestamps, settings)
        fingerprints = footage_fingerprint, sequence.compute_fingerprint()
        spec = RunSpec.from_episode(scenario, episode, None, fingerprints, components=components)
        yield _Task(scenario, episode, spec)


def _find_failure(counts: FrameCounts, command_count: int) -> RunFailure | None:
    if command_count > MAX_COMMANDS:
        return RunFailure(f"the clients sent more than the limit of {MAX_COMMANDS:,} commands")
    if counts.missed_fraction > MAX_MISSED_FRACTION:
        return RunFailure(
            f"the camera did not keep real time: {counts.late} frames were late and "
            f"{counts.dropped} dropped, of {counts.sent + counts.dropped}; reduce the size or the "
            "frame rate of the stream, or the load on the machine"
        )
    return None
