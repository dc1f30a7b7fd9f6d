"""One `vptz drive`: the tracker's process, the connection, their threads and the recording."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vptz.core.camera.profile import CameraProfile
from vptz.core.driving.address import CameraAddress
from vptz.core.driving.command_sender import RETRY_INTERVAL, CommandSender
from vptz.core.driving.connection import connect_camera, interrupt_on_termination
from vptz.core.driving.driver import DriveError, Driver, DriveStep
from vptz.core.driving.frame_buffer import FrameBuffer
from vptz.core.driving.pose_history import POLL_INTERVAL, PoseHistory
from vptz.core.driving.recorder import DriveRecorder, check_output_directory
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.limits import MAX_VIEW_SIDE
from vptz.core.runtime.component_spec import ORACLE_NAME, PipelineSpec
from vptz.core.runtime.messages import PipelineDescription, RunFailure
from vptz.core.runtime.tracker_runtime import SubprocessRuntime, load_pipeline, wait_for_replies

UPDATE_INTERVAL = 0.05  # seconds; the longest wait between two checks of the connection


@dataclass(frozen=True)
class DriveOptions:
    address: CameraAddress
    pipeline: PipelineSpec
    profile: CameraProfile
    box: Box | None  # in the first frame
    max_size: tuple[int, int]
    output_directory: Path | None
    duration: float | None
    timeout: float
    reconnect_timeout: float

    def __post_init__(self) -> None:
        if not self.profile.is_streaming:
            raise InputError(
                f"camera {self.profile.name} is stop-and-go; a network camera needs a streaming "
                "profile, such as `vptz calibrate` writes"
            )
        if self.pipeline.tracker.registry_name == ORACLE_NAME:
            raise InputError("oracle needs ground truth; choose another `tracker`")
        if not all(1 <= side <= MAX_VIEW_SIDE for side in self.max_size):
            width, height = self.max_size
            raise InputError(
                f"`size` must be 1 to {MAX_VIEW_SIDE} pixels a side, got {width}x{height}"
            )
        for name in ("duration", "timeout", "reconnect_timeout"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"`{name}` must be above 0 seconds, got {value:g}")
        if self.output_directory:
            check_output_directory(self.output_directory)


class DriveSession:
    """Create it with `open_session`."""

    def __init__(
        self,
        options: DriveOptions,
        driver: Driver,
        recorder: DriveRecorder | None,
        on_note: Callable[[str], None],
    ) -> None:
        self.options, self.driver = options, driver
        self.notes: list[tuple[float, str]] = []  # with the seconds since the first frame
        self.step_count = self.lost_count = 0
        self.on_step: Callable[[DriveStep], None] = lambda step: None
        self.is_ending = threading.Event()
        self._recorder, self._on_note = recorder, on_note
        self._start_date = datetime.now(UTC).isoformat(timespec="seconds")
        driver.on_step, driver.on_note = self._add_step, self._add_note

    @property
    def elapsed_time(self) -> float:
        return self.driver.connection.clock() - self.driver.start_time

    def run_loop(self) -> None:
        """Drive until `is_ending` is set or the duration has elapsed."""
        driver, duration = self.driver, self.options.duration or math.inf
        try:
            while not self.is_ending.is_set() and self.elapsed_time < duration:
                driver.update()
                if driver.pending_view:
                    wait_for_replies([driver.runtime], UPDATE_INTERVAL)
                else:
                    driver.connection.frames.wait_for_frame(driver.last_frame, UPDATE_INTERVAL)
        finally:
            driver.stop_tracking()

    def write_metadata(self, status: str, error: str | None = None) -> None:
        if self._recorder:
            self._recorder.write_metadata(
                self._build_metadata() | {"status": status, "error": error}
            )

    def _build_metadata(self) -> dict[str, Any]:
        options = self.options
        profile = {k: None if v == math.inf else v for k, v in asdict(options.profile).items()}
        return {
            "vptz": version("vptz"),
            "started": self._start_date,
            "url": str(options.address),
            "tracker": options.pipeline.tracker.label,
            "controller": options.pipeline.controller_label,
            "profile": profile,
            "stream_size": self.driver.stream_size,
            "box": options.box,
            "duration": round(self.elapsed_time, 3),
            "steps": self.step_count,
            "lost_steps": self.lost_count,
            "notes": [{"time": round(seconds, 3), "text": text} for seconds, text in self.notes],
        }

    def _add_step(self, step: DriveStep) -> None:
        self.step_count += 1
        self.lost_count += step.output.box is None
        if self._recorder:
            self._recorder.add_step(step)
        self.on_step(step)

    def _add_note(self, note: str) -> None:
        self.notes.append((self.elapsed_time, note))
        self._on_note(note)


@contextmanager
def open_session(
    options: DriveOptions, password: str | None, on_note: Callable[[str], None]
) -> Iterator[DriveSession]:
    """Load the tracker, and connect. However the block ends, the motors are stopped."""
    with interrupt_on_termination(), ExitStack() as stack:
        # Before connecting, so that `box` is applied to the first frame without delay.
        runtime = stack.enter_context(
            closing(SubprocessRuntime(*options.max_size, options.timeout))
        )
        result = load_pipeline(runtime, options.pipeline).result
        if isinstance(result, RunFailure):
            if result.is_input_error:
                raise InputError(result.message)
            raise DriveError(result.message, result.traceback)
        assert isinstance(result, PipelineDescription)
        options = replace(options, pipeline=result.pipeline)

        frames, recorder = FrameBuffer(), None
        if options.output_directory:
            recorder = stack.enter_context(closing(DriveRecorder(options.output_directory)))
            frames.on_encoded_frame = recorder.add_encoded_frame
        connection = stack.enter_context(
            connect_camera(options.address, password, options.profile, frames)
        )
        driver = Driver(connection, runtime, options.reconnect_timeout)
        driver.poses.poll_status()
        if options.box and frames.latest:
            driver.start_tracking(options.box, frames.latest)
        if recorder:
            recorder.open_files(driver.start_time)
        session = DriveSession(options, driver, recorder, on_note)
        stack.enter_context(_record_outcome(session))
        stack.enter_context(_run_device_threads(session, on_note))
        yield session


@contextmanager
def _record_outcome(session: DriveSession) -> Iterator[None]:
    session.write_metadata("running")
    try:
        yield
    except KeyboardInterrupt:
        session.write_metadata("interrupted")
        raise
    except Exception as error:
        with suppress(OSError):  # the first error is the one to report
            session.write_metadata("failed", str(error))
        raise
    session.write_metadata("finished")


@contextmanager
def _run_device_threads(session: DriveSession, on_note: Callable[[str], None]) -> Iterator[None]:
    driver, is_closed = session.driver, threading.Event()
    with ThreadPoolExecutor(2, "vptz-device") as executor:
        tasks = (
            executor.submit(_poll_poses, driver.poses, is_closed),
            executor.submit(_send_commands, driver.sender, is_closed),
        )
        for task in tasks:
            task.add_done_callback(lambda _: session.is_ending.set())
        try:
            yield
        finally:
            # The thread sends the last command, so that a second Ctrl-C cannot prevent it.
            is_closed.set()
            driver.sender.request_stop()
            tasks[1].result()
            if driver.sender.error:
                on_note(f"the motors may still be moving: {driver.sender.error}")
    tasks[0].result()
    if driver.sender.error:
        raise DriveError("the camera did not confirm the stop command; check that it has stopped")


def _poll_poses(poses: PoseHistory, is_closed: threading.Event) -> None:
    while not is_closed.is_set():
        start_time = time.monotonic()
        poses.poll_status()
        interval = RETRY_INTERVAL if poses.error else POLL_INTERVAL
        is_closed.wait(start_time + interval - time.monotonic())


def _send_commands(sender: CommandSender, is_closed: threading.Event) -> None:
    try:
        while not is_closed.is_set():
            sender.has_changed.wait(UPDATE_INTERVAL)
            sender.has_changed.clear()
            sender.send_pending()
            if sender.error:
                is_closed.wait(RETRY_INTERVAL)
    finally:
        sender.send_final_stop()
