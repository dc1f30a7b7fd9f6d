"""A controller that aims at the target's predicted direction at the time of the next view."""

import math
from dataclasses import dataclass
from typing import Annotated

from vptz.core.geometry import Box, Camera, Direction, compute_angle, compute_unit_vector, wrap_pan
from vptz.core.interfaces import PoseCommand, View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.motion_filter import MotionState
from vptz.trackers.controllers.response_estimator import ResponseEstimator

_INITIAL_SPEED_STD = 30.0  # degrees per second
_MEASUREMENT_STD = 0.03  # of a box centre, in box sizes
_MAX_DELAY = 4.0  # seconds; reversing at a pan limit takes nearly this long
_SCAN_DWELL_TIME = 0.6  # seconds per scan position
_SCAN_STEP = 0.35  # between scan positions on one side, in view widths
_FORGETTING_FACTOR = 0.9  # per step of the latency regression
_PRIOR_SLOPE = 1 / 130  # seconds per degree
_PRIOR_WEIGHT = 10.0  # squared degrees


class LatencyModel:
    """An exponentially weighted linear regression of the view interval on the move's angle."""

    def __init__(self) -> None:
        self._weight = self._mean_angle = self._mean_interval = 0.0
        self._sum_of_squares = self._sum_of_products = 0.0

    def add_sample(self, angle: float, interval: float) -> None:
        self._weight = self._weight * _FORGETTING_FACTOR + 1
        deviation = angle - self._mean_angle
        self._mean_angle += deviation / self._weight
        self._mean_interval += (interval - self._mean_interval) / self._weight
        self._sum_of_squares *= _FORGETTING_FACTOR
        self._sum_of_squares += deviation * (angle - self._mean_angle)
        self._sum_of_products *= _FORGETTING_FACTOR
        self._sum_of_products += deviation * (interval - self._mean_interval)

    def predict_delay(self, angle: float) -> float:
        """Return the seconds until the next view after a move of `angle` degrees."""
        numerator = self._sum_of_products + _PRIOR_WEIGHT * _PRIOR_SLOPE
        slope = max(numerator / (self._sum_of_squares + _PRIOR_WEIGHT), 0.0)
        return max(self._mean_interval + slope * (angle - self._mean_angle), 0.0)


@dataclass
class Predictive:
    """Aims ahead by the estimated loop delay. Extrapolates a lost target, then scans for it."""

    lead: Annotated[float, "prediction horizon, in multiples of the loop delay", Range(0, 2)] = 1.0
    dead_zone: Annotated[float, "minimum move, in view heights", Range(0, 0.5)] = 0.01
    coast: Annotated[float, "seconds to extrapolate a lost target's motion", Range(0, 60)] = 1.5
    patience: Annotated[float, "seconds without a box before scanning starts", Range(0, 3600)] = 3.0

    def start(self, view: View, box: Box) -> None:
        direction = view.camera.to_direction(*Box(*box).centre)
        self._motion = MotionState.create_stationary(direction, view.time, _INITIAL_SPEED_STD)
        self._latency = LatencyModel()
        self._response = ResponseEstimator(view.time, view.camera)
        self._last_camera, self._last_time = view.camera, view.time
        self._scan_index, self._scan_time = 0, -math.inf

    def steer(self, view: View, box: Box | None, confidence: float) -> PoseCommand | None:
        camera, response = view.camera, self._response
        response.add_view(view.time, camera)
        angle = self._compute_move_angle(self._last_camera, (camera.pan, camera.tilt))
        self._latency.add_sample(angle, view.time - self._last_time)
        aim = self._compute_aim(view, box, confidence)
        # A streaming camera is still executing the previous command.
        goal = response.goal if response.is_streaming else camera.axes[2]
        command: PoseCommand | None = None
        if fov := self._select_fov(view, box, confidence):
            command = *aim, fov
        elif compute_angle(goal, compute_unit_vector(*aim)) > self.dead_zone * camera.fov:
            command = aim
        response.add_command(command)
        self._last_camera, self._last_time = camera, view.time
        return command

    def _select_fov(self, view: View, box: Box | None, confidence: float) -> float | None:
        """Return the next field of view in degrees, or None to keep the current one."""
        return None

    def _compute_move_angle(self, camera: Camera, aim: Direction) -> float:
        """Return the move's length in degrees. A camera with pan limits cannot cross pan 180."""
        pan = aim[0] - camera.pan
        pan = pan if self._response.has_pan_limits else wrap_pan(pan)
        return math.hypot(pan, aim[1] - camera.tilt)

    def _predict_delay(self, camera: Camera, aim: Direction) -> float:
        """Return the seconds from the view of `camera` until a view is centred on `aim`."""
        if self._response.is_streaming:
            return self._response.lag
        return min(self._latency.predict_delay(self._compute_move_angle(camera, aim)), _MAX_DELAY)

    def _compute_aim(self, view: View, box: Box | None, confidence: float) -> Direction:
        if box is not None:
            self._update_motion(view, Box(*box), confidence)
        if view.time - self._motion.time > self.patience:
            return self._advance_scan(view)
        aim = self._motion.direction
        for _ in range(3):  # fixed-point iteration: the delay and the aim depend on each other
            self._loop_delay = self._predict_delay(view.camera, aim)
            time = view.time + self.lead * self._loop_delay
            if box is None:
                time = min(time, self._motion.time + self.coast)
            aim = self._motion.predict_direction(time)
        view.debug.number("loop delay", self._loop_delay)
        view.debug.points("aim", filter(None, [view.camera.to_pixel(*aim)]))
        return aim

    def _update_motion(self, view: View, box: Box, confidence: float) -> None:
        direction = view.camera.to_direction(*box.centre)
        if view.time - self._motion.time > self.coast + self._latency.predict_delay(0):
            self._motion = MotionState.create_stationary(direction, view.time, _INITIAL_SPEED_STD)
        angular_size = math.degrees(math.sqrt(max(box.area, 1)) / view.camera.focal)
        std = _MEASUREMENT_STD * angular_size / max(confidence, 0.2)
        self._motion = self._motion.apply_measurement(direction, view.time, std)
        self._scan_index = 0

    def _advance_scan(self, view: View) -> Direction:
        """Alternate sides at growing pan offsets, starting in the target's direction of motion."""
        response = self._response
        has_arrived = not (response.is_streaming and response.is_moving)
        if has_arrived and view.time - self._scan_time >= _SCAN_DWELL_TIME + response.lag:
            self._scan_index, self._scan_time = self._scan_index + 1, view.time
        step = _SCAN_STEP * view.camera.hfov
        step_count, is_reversed = divmod(self._scan_index % (2 * math.ceil(180 / step)) + 1, 2)
        signed_step = math.copysign(step, self._motion.velocity[0]) * (-1 if is_reversed else 1)
        pan, tilt = self._motion.predict_direction(self._motion.time + self.coast)
        return wrap_pan(pan + step_count * signed_step), tilt
