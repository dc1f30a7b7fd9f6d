"""The control loop in simulated time, with the real runtime and controllers."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from support import red_tracker
from support.simulated_camera import SimulatedCamera
from vptz.core.camera.profile import load_profile
from vptz.core.driving.driver import DriveError, Driver
from vptz.core.errors import InputError
from vptz.core.geometry import Box, wrap_pan
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.messages import Reply, RunFailure
from vptz.core.runtime.tracker_runtime import InProcessRuntime, load_pipeline
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs

PROFILE = load_profile("ip-dome")
TICK = 0.025


class Simulation:
    def __init__(self, stack, controller="smooth", pose=(0, 0), size=(320, 180), **faults):
        self.camera = camera = SimulatedCamera(PROFILE, pose, fps=10)
        camera.list_targets = lambda elapsed: [self.get_target(elapsed)]
        self.get_target = lambda elapsed: (pose[0] + 6 * elapsed, pose[1] + 2 * elapsed)
        vars(camera).update(faults)
        camera.advance_time(0)
        self.runtime = stack.enter_context(closing(InProcessRuntime(*size)))
        [tracker] = parse_tracker_specs(f"{red_tracker.__file__}:Red")
        load_pipeline(self.runtime, PipelineSpec(tracker, *parse_controller_specs(controller)))
        self.driver = Driver(camera.connection, self.runtime, reconnect_timeout=3)
        self.steps, self.notes = [], []
        self.driver.on_step, self.driver.on_note = self.steps.append, self.notes.append
        self.driver.start_tracking(camera.target_box, camera.frames.latest)

    def advance_time(self, duration):
        for _ in range(round(duration / TICK)):
            self.driver.poses.poll_status()
            self.driver.update()
            self.driver.update()  # the in-process runtime has replied
            self.driver.sender.send_pending()
            self.camera.advance_time(TICK)

    @property
    def framing_error(self):
        (pan, tilt), pose = self.get_target(self.camera.elapsed_time), self.camera.pose
        return max(abs(wrap_pan(pan - pose.pan)), abs(tilt - pose.tilt))


@pytest.fixture
def create_simulation():
    with ExitStack() as stack:
        yield lambda *arguments, **options: Simulation(stack, *arguments, **options)


@pytest.mark.parametrize(("controller", "max_error"), [("smooth", 1.5), ("recenter", 4)])
def test_follows_target_with_pose_of_each_exposure(create_simulation, controller, max_error):
    simulation = create_simulation(controller, pose=(172, 0), size=(160, 160))
    simulation.advance_time(3)
    assert simulation.framing_error < max_error
    assert (len(simulation.steps), simulation.notes) == (29, [])
    for step in simulation.steps:
        exposure_time = step.time - PROFILE.video_latency
        expected = simulation.camera.motors.get_camera(100 + exposure_time)
        assert wrap_pan(step.camera.pan - expected.pan) == pytest.approx(0, abs=0.03)
        pan, tilt = step.camera.to_direction(*step.output.box.centre)  # in the stream's pixels
        assert (pan % 360, tilt) == pytest.approx(simulation.get_target(exposure_time), abs=0.4)


def test_slow_tracker_receives_newest_frame(create_simulation):
    simulation = create_simulation()
    simulation.advance_time(0.2)
    simulation.camera.advance_time(0.3)
    simulation.advance_time(TICK)
    assert simulation.steps[-1].frame == simulation.camera.frames.latest.number
    assert simulation.steps[-1].frame - simulation.steps[-2].frame > 2


def test_zoom_velocity_reaches_camera(create_simulation):
    simulation = create_simulation("smooth(size=0.5)")
    simulation.get_target = lambda elapsed: (0, 0)
    simulation.advance_time(4)
    assert simulation.camera.pose.fov < 20


@pytest.mark.parametrize("fault", [{"is_streaming": False}, {"is_frozen": True}])
def test_stops_while_video_is_unavailable_and_resumes(create_simulation, fault):
    simulation = create_simulation(supports_timeout=False, supports_stop=False)
    camera = simulation.camera
    simulation.advance_time(1)
    assert camera.is_moving
    vars(camera).update(fault)
    simulation.advance_time(1.5)
    assert (camera.is_moving, simulation.driver.state) == (False, "interrupted")
    camera.is_streaming, camera.is_frozen = True, False
    simulation.advance_time(2.5)
    assert simulation.framing_error < 2.5
    assert [note.split()[0] for note in simulation.notes] == ["the", "recovered"]


def test_camera_timeout_stops_motors_during_dropout(create_simulation):
    simulation = create_simulation()
    simulation.advance_time(1)
    simulation.camera.is_reachable = False
    simulation.advance_time(1.4)
    assert not simulation.camera.is_moving
    with pytest.raises(DriveError, match=r"connection refused.*did not recover in 3 s"):
        simulation.advance_time(3)


def test_hanging_tracker_stops_motors(create_simulation):
    simulation = create_simulation(supports_timeout=False)
    simulation.advance_time(1)
    simulation.runtime.poll = lambda: None
    simulation.advance_time(0.8)
    assert not simulation.camera.is_moving


def test_tracker_failure_stops_motors(create_simulation):
    simulation = create_simulation(supports_timeout=False)
    simulation.advance_time(1)
    simulation.runtime.poll = lambda: Reply(RunFailure("ValueError", "Traceback"))
    with pytest.raises(DriveError, match="ValueError"):
        simulation.advance_time(0.2)
    simulation.driver.sender.send_pending()
    simulation.camera.advance_time(0.3)
    assert not simulation.camera.is_moving


def test_final_stop_is_retried_through_dropout(create_simulation):
    simulation = create_simulation(supports_timeout=False)
    camera = simulation.camera
    simulation.advance_time(1)
    camera.is_reachable = camera.is_streaming = False

    def sleep(duration):
        camera.advance_time(duration)
        camera.is_reachable = camera.elapsed_time > 3

    camera.connection.sleep = sleep
    simulation.driver.sender.send_final_stop()
    camera.advance_time(0.3)
    assert (camera.is_moving, simulation.driver.sender.error) == (False, "")


def test_velocity_stays_in_force_while_controller_returns_none(create_simulation):
    simulation = create_simulation()
    simulation.advance_time(1)
    poll = simulation.runtime.poll

    def poll_without_command():
        reply = poll()
        return reply and replace(reply, result=reply.result._replace(command=None))

    simulation.runtime.poll = poll_without_command
    simulation.advance_time(2)
    assert simulation.camera.is_moving


def test_stop_and_restart(create_simulation):
    simulation = create_simulation()
    driver, camera = simulation.driver, simulation.camera
    simulation.advance_time(1)
    driver.stop_tracking()
    simulation.advance_time(0.5)
    assert (camera.is_moving, driver.state) == (False, "idle")
    driver.start_tracking(camera.target_box, camera.frames.latest)
    simulation.advance_time(0.8)
    assert (camera.is_moving, driver.state) == (True, "tracking")


@pytest.mark.slow
@pytest.mark.parametrize("controller", ["smooth", "pid", "recenter"])
@pytest.mark.parametrize("status_sign", [1, -1])
@pytest.mark.parametrize("tilt", [0, -5])
def test_compensates_mirrored_tilt(create_simulation, controller, status_sign, tilt):
    simulation = create_simulation(
        controller, (0, tilt), status_tilt_sign=status_sign, command_tilt_sign=-1
    )
    simulation.advance_time(6)
    assert simulation.framing_error < 4
    assert [note.partition(":")[0] for note in simulation.notes] == ["mirrored tilt"]


@pytest.mark.parametrize("box", [(400, 0, 9, 9), (5, 5, 0, 9), (0, 0, float("nan"), 9)])
def test_rejects_box_outside_stream(create_simulation, box):
    simulation = create_simulation()
    with pytest.raises(InputError, match="320x180"):
        simulation.driver.start_tracking(Box(*box), simulation.camera.frames.latest)
