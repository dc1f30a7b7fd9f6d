"""Manual control: the user's camera input takes the role of a tracker runtime."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vptz.app.gui.model.view_geometry import convert_box_to_record
from vptz.core.geometry import Camera, Target
from vptz.core.interfaces import Command, TrackerOutput, Velocity
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.runtime.messages import (
    LoadRequest,
    PipelineDescription,
    Reply,
    Request,
    StartRequest,
)

MANUAL_PIPELINE = PipelineSpec(ComponentSpec("person", ""), None)

MAX_TURN_RATE = 2.0  # fields of view per second, at full deflection
MAX_ZOOM_RATE = 1.0  # -d ln(fov)/dt, at full deflection
DEAD_ZONE = 0.15  # of a gamepad axis's full deflection


class Steering(NamedTuple):
    """Deflections in [-1, 1]. Positive values pan right, tilt up and zoom in."""

    pan: float
    tilt: float
    zoom: float

    def to_velocity(self, fov: float) -> Velocity:
        """Rates scale with `fov`, so that the image moves equally fast at any zoom."""
        rate = MAX_TURN_RATE * fov
        return Velocity(rate * self.pan, rate * self.tilt, MAX_ZOOM_RATE * self.zoom)


NEUTRAL_STEERING = Steering(0.0, 0.0, 0.0)


def convert_gamepad_axes(axes: Sequence[float]) -> Steering:
    """`axes` is in GLFW's order. A stick's y axis points down, and a trigger rests at -1."""
    left_x, left_y, _, right_y, left_trigger, right_trigger = axes
    zoom = _apply_dead_zone((right_trigger - left_trigger) / 2) or _apply_dead_zone(-right_y)
    return Steering(_apply_dead_zone(left_x), _apply_dead_zone(-left_y), zoom)


def _apply_dead_zone(value: float) -> float:
    """Map magnitudes in [DEAD_ZONE, 1] to [0, 1], so that the output is continuous."""
    magnitude = (abs(value) - DEAD_ZONE) / (1 - DEAD_ZONE)
    return math.copysign(magnitude, value) if magnitude > 0 else 0.0


class ManualRuntime:
    """Outputs the user's pose or steering as the command, and a box of the initial angular size.

    The box is centred on the commanded pose or, with a velocity command, on the view.
    """

    def __init__(self, width: int, height: int, get_input: Callable[[], Camera | Steering]) -> None:
        self.view_buffer = np.zeros((height, width, 4), np.uint8)
        self._get_input = get_input
        self._box_size: tuple[float, ...] = 1.0, 1.0  # degrees
        self._reply: Reply | None = None

    def submit_request(self, request: Request) -> None:
        if isinstance(request, LoadRequest):
            self._reply = Reply(PipelineDescription(MANUAL_PIPELINE, [], []))
        elif isinstance(request, StartRequest):
            record = convert_box_to_record(request.camera, request.box, EQUIRECTANGULAR)
            self._box_size = (record or self._box_size)[-2:]
            self._reply = Reply(None)
        else:
            self._reply = Reply(self._create_output(request.camera))

    def poll(self) -> Reply | None:
        reply, self._reply = self._reply, None
        return reply

    def close(self) -> None:
        pass

    def _create_output(self, view_camera: Camera) -> TrackerOutput:
        command: Command
        if isinstance(user_input := self._get_input(), Steering):
            camera, command = view_camera, user_input.to_velocity(view_camera.fov)
        else:
            camera, command = user_input, (user_input.pan, user_input.tilt, user_input.fov)
        target = Target.from_angles(camera.pan, camera.tilt, *self._box_size)
        return TrackerOutput(target.project_box(view_camera), command)
