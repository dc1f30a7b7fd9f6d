"""A Kalman filter for a direction on the sphere, independent of camera pose and frame rate."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vptz.core.geometry import (
    Direction,
    Point,
    compute_axes,
    compute_direction,
    compute_dot_product,
    compute_unit_vector,
)

_INITIAL_DECAY_TIMES = 5.0, 0.5  # time constants of the velocity, seconds: horizontal, vertical
_MIN_DECAY_TIME, _MAX_DECAY_TIME = 0.2, 10.0
_DECAY_ADAPTATION_RATE = 0.5
_NOISE_ADAPTATION_TIME = 2.0  # seconds
_MIN_NOISE_RATIO = 0.4  # minimum process noise, relative to the initial speed deviation
_MANOEUVRE_STDS, _MAX_NOISE_GROWTH = 2.0, 4.0
_VERTICAL_SPEED_RATIO = 0.4  # targets move mainly horizontally

get_tangent_axes = lru_cache(maxsize=32)(compute_axes)


def compute_angular_offset(origin: Direction, destination: Direction) -> Point:
    """Return the great-circle arc from `origin` to `destination` as (right, up), in degrees."""
    vector = compute_unit_vector(*destination)
    right, up, forward = get_tangent_axes(*origin)
    x, y, z = (
        compute_dot_product(right, vector),
        compute_dot_product(up, vector),
        compute_dot_product(forward, vector),
    )
    radius = math.hypot(x, y)
    angle = math.degrees(math.atan2(radius, z))
    return (angle * x / radius, angle * y / radius) if radius else (angle, 0.0)


def apply_angular_offset(origin: Direction, right: float, up: float) -> Direction:
    """Invert `compute_angular_offset`."""
    angle = math.hypot(right, up)
    if not angle:
        return origin
    sinc, cos = math.sin(math.radians(angle)) / angle, math.cos(math.radians(angle))
    (rx, _, rz), (ux, uy, uz), (x, y, z) = get_tangent_axes(*origin)
    r, u = sinc * right, sinc * up
    return compute_direction(
        (cos * x + r * rx + u * ux, cos * y + u * uy, cos * z + r * rz + u * uz)
    )


class _AxisFilter(NamedTuple):
    """An adaptive position-velocity Kalman filter for one axis, with its origin at the position."""

    velocity: float  # degrees per second
    decay_time: float  # time constant of the velocity, in seconds
    process_noise: float  # standard deviation of the velocity's change in one second
    min_process_noise: float
    velocity_variance: float
    position_variance: float = 0.0
    covariance: float = 0.0

    def predict_state(self, elapsed: float) -> "_AxisFilter":
        decay, travel = math.exp(-elapsed / self.decay_time), self.integrate_decay(elapsed)
        noise = self.process_noise**2
        propagated = self.covariance + travel * self.velocity_variance
        added_variance = travel * (self.covariance + propagated + noise * travel * elapsed / 3)
        return _AxisFilter(
            decay * self.velocity,
            self.decay_time,
            self.process_noise,
            self.min_process_noise,
            velocity_variance=decay**2 * self.velocity_variance + noise * travel,
            position_variance=self.position_variance + added_variance,
            covariance=decay * propagated + noise * travel**2 / 2,
        )

    def apply_innovation(
        self, innovation: float, measurement_std: float, elapsed: float
    ) -> tuple[float, "_AxisFilter"]:
        """Return the position correction, and the filter at the corrected position."""
        variance = self.position_variance + measurement_std**2
        gain, velocity_gain = self.position_variance / variance, self.covariance / variance
        squared_error = min(innovation**2 / variance, 9.0)
        adaptation_rate = min(elapsed / _NOISE_ADAPTATION_TIME, 0.3)
        noise_factor = math.sqrt(1 + adaptation_rate * (squared_error - 1))
        # An innovation along the velocity means that the velocity decays slower than modelled.
        distance = self.velocity * elapsed
        overshoot = min(max(innovation * distance / (distance**2 + variance), -0.5), 0.5)
        decay_time = self.decay_time * math.exp(_DECAY_ADAPTATION_RATE * overshoot)
        return gain * innovation, _AxisFilter(
            self.velocity + velocity_gain * innovation,
            min(max(decay_time, _MIN_DECAY_TIME), _MAX_DECAY_TIME),
            max(self.process_noise * noise_factor, self.min_process_noise),
            self.min_process_noise,
            velocity_variance=self.velocity_variance - velocity_gain * self.covariance,
            position_variance=(1 - gain) * self.position_variance,
            covariance=(1 - gain) * self.covariance,
        )

    def raise_noise(
        self, innovation: float, measurement_std: float, elapsed: float
    ) -> "_AxisFilter":
        """Raise the process noise until `innovation` is within `_MANOEUVRE_STDS` deviations."""
        variance = self.predict_state(elapsed).position_variance + measurement_std**2
        excess = (innovation / _MANOEUVRE_STDS) ** 2 - variance
        if excess <= 0 or elapsed <= 0:
            return self
        noise = math.sqrt(self.process_noise**2 + 3 * excess / elapsed**3)
        return self._replace(process_noise=min(noise, _MAX_NOISE_GROWTH * self.process_noise))

    def predict_displacement(self, elapsed: float) -> float:
        return self.velocity * self.integrate_decay(elapsed)

    def integrate_decay(self, elapsed: float) -> float:
        """Return the displacement in `elapsed` seconds for an initial velocity of 1."""
        return -self.decay_time * math.expm1(-elapsed / self.decay_time)


class MotionState(NamedTuple):
    """The immutable filter state at `time`. Pairs are (right, up), in degrees."""

    direction: Direction
    time: float
    axes: tuple[_AxisFilter, _AxisFilter]

    @classmethod
    def create_stationary(
        cls, direction: Direction, time: float, speed_std: float
    ) -> "MotionState":
        """`speed_std` is the prior deviation of the horizontal velocity, in degrees per second."""
        deviations = speed_std, speed_std * _VERTICAL_SPEED_RATIO
        right, up = (
            _AxisFilter(0.0, decay_time, std / 2, std * _MIN_NOISE_RATIO, std**2)
            for decay_time, std in zip(_INITIAL_DECAY_TIMES, deviations, strict=True)
        )
        return cls(direction, time, (right, up))

    @property
    def velocity(self) -> Point:
        return self.axes[0].velocity, self.axes[1].velocity

    @property
    def position_std(self) -> Point:
        return math.sqrt(self.axes[0].position_variance), math.sqrt(self.axes[1].position_variance)

    def predict_state(self, time: float) -> "MotionState":
        elapsed, (right, up) = max(time - self.time, 0.0), self.axes
        axes = right.predict_state(elapsed), up.predict_state(elapsed)
        state = MotionState(self.direction, time, axes)
        return state._move_by(right.predict_displacement(elapsed), up.predict_displacement(elapsed))

    def predict_direction(self, time: float) -> Direction:
        """Return `predict_state(time).direction` without propagating the covariances."""
        elapsed, (right, up) = max(time - self.time, 0.0), self.axes
        x, y = right.predict_displacement(elapsed), up.predict_displacement(elapsed)
        return apply_angular_offset(self.direction, x, y)

    def apply_measurement(self, direction: Direction, time: float, std: float) -> "MotionState":
        """Predict to `time`, then correct with `direction`, whose deviation is `std` degrees."""
        predicted, elapsed = self.predict_state(time), max(time - self.time, 0.0)
        x, y = compute_angular_offset(predicted.direction, direction)
        std = max(std, 1e-6)
        x, right = predicted.axes[0].apply_innovation(x, std, elapsed)
        y, up = predicted.axes[1].apply_innovation(y, std, elapsed)
        return MotionState(predicted.direction, time, (right, up))._move_by(x, y)

    def adapt_to_manoeuvre(self, direction: Direction, time: float, std: float) -> "MotionState":
        """Raise the process noise at once if a trusted measurement is far from the prediction."""
        x, y = compute_angular_offset(self.predict_direction(time), direction)
        elapsed, (right, up) = time - self.time, self.axes
        return self._replace(
            axes=(right.raise_noise(x, std, elapsed), up.raise_noise(y, std, elapsed))
        )

    def transform_direction(self, matrix: np.ndarray) -> "MotionState":
        """Apply a near-identity 3x3 `matrix` to the direction, leaving the velocity unchanged."""
        x, y, z = (matrix @ compute_unit_vector(*self.direction)).tolist()
        return self._replace(direction=compute_direction((x, y, z)))

    def _move_by(self, x: float, y: float) -> "MotionState":
        """Offset the direction, and parallel-transport the velocity (a half turn over a pole)."""
        direction = apply_angular_offset(self.direction, x, y)
        half_pan = math.radians(direction[0] - self.direction[0]) / 2
        old_half_tilt = math.radians(self.direction[1]) / 2
        new_half_tilt = math.radians(direction[1]) / 2
        rotation = -2 * math.atan2(
            math.sin(half_pan) * math.sin(new_half_tilt + old_half_tilt),
            math.cos(half_pan) * math.cos(new_half_tilt - old_half_tilt),
        )
        right, up = self.axes
        cos, sin = math.cos(rotation), math.sin(rotation)
        axes = (
            _AxisFilter(cos * right.velocity - sin * up.velocity, *right[1:]),
            _AxisFilter(sin * right.velocity + cos * up.velocity, *up[1:]),
        )
        return MotionState(direction, self.time, axes)
