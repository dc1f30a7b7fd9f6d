"""A Kalman filter of a target's motion along one motor axis."""

import math
from functools import lru_cache
from typing import NamedTuple

_MIN_JERK_DENSITY, _MAX_JERK_DENSITY = 28.0, 3000.0  # deg²/s⁵
_ACCELERATION_NOISE_RATIO = 0.007  # s²; white acceleration density per jerk density
_BIAS_TIME_CONSTANT = 0.6  # s
_MAX_BIAS = 5.0
_MANOEUVRE_GAIN = 0.044  # relative increase of the jerk density per fourth power of the bias
_TARGET_SQUARED_BIAS = 0.57
_ADAPTATION_RATE = 0.7  # 1/s
_GATE = 5.0  # standard deviations of the innovation


class MotionModel(NamedTuple):
    """The prior of one axis: the velocity and the acceleration decay, and the jerk is white."""

    velocity_decay_rate: float  # 1/s
    acceleration_decay_rate: float  # 1/s
    initial_speed_std: float  # deg/s
    initial_jerk_density: float  # deg²/s⁵
    speed_gain: float  # 1/s³; jerk density per squared velocity


# Horizontal motion persists, whereas fast vertical motion, such as a jump, soon reverses.
PAN_MODEL = MotionModel(0.05, 2.6, 7.5, 120.0, 0.0)
TILT_MODEL = MotionModel(0.14, 4.0, 4.0, 30.0, 50.0)


class AxisFilter:
    """Estimates the position, the velocity and the acceleration, with adaptive process noise.

    `growth_rate` is the derivative of the target's log size. At a constant velocity in the world,
    the angular velocity is proportional to the squared size, which predicts an acceleration before
    the positions show it.
    """

    def __init__(self, model: MotionModel, position: float, variance: float) -> None:
        self.model, self.position, self.growth_rate = model, position, 0.0
        self._velocity = self._acceleration = self._interval = 0.0
        self._jerk_density = model.initial_jerk_density
        # The covariance's upper triangle, by rows.
        p22 = self._jerk_density / (2 * model.acceleration_decay_rate)
        self._covariance = variance, 0.0, 0.0, model.initial_speed_std**2, 0.0, p22
        self._innovation_bias = 0.0  # has unit variance if the innovations are white
        self._rejected_innovation = 0.0

    def predict_state(self, horizon: float) -> tuple[float, float, float]:
        """Return the position, the velocity and the acceleration `horizon` seconds ahead."""
        f01, f02, f11, f12, f22 = _compute_transition(self.model, horizon)
        velocity = self._velocity
        acceleration = self._acceleration + 2 * self.growth_rate * velocity
        return (
            self.position + f01 * velocity + f02 * acceleration,
            f11 * velocity + f12 * acceleration,
            f22 * acceleration,
        )

    def advance_time(self, elapsed: float) -> None:
        density = self._jerk_density + self.model.speed_gain * self._velocity**2
        density *= 1 + _MANOEUVRE_GAIN * self._innovation_bias**4
        f01, f02, f11, f12, f22 = _compute_transition(self.model, elapsed)
        self.position, self._velocity, _ = self.predict_state(elapsed)
        self._acceleration *= f22
        self.growth_rate *= f22
        self._interval = elapsed
        p00, p01, p02, p11, p12, p22 = self._covariance
        # F P F^T, unrolled because NumPy's overhead dominates at this size.
        m00 = p00 + f01 * p01 + f02 * p02
        m01 = p01 + f01 * p11 + f02 * p12
        m02 = p02 + f01 * p12 + f02 * p22
        m11, m12 = f11 * p11 + f12 * p12, f11 * p12 + f12 * p22
        self._covariance = (
            m00 + f01 * m01 + f02 * m02,
            f11 * m01 + f12 * m02,
            f22 * m02,
            f11 * m11 + f12 * m12 + _ACCELERATION_NOISE_RATIO * density * elapsed,
            f22 * m12,
            f22 * f22 * p22 + density * elapsed,
        )

    def apply_measurement(self, position: float, variance: float, min_gate: float) -> None:
        """Correct the state. An innovation under `min_gate` degrees is never an outlier."""
        p00, p01, p02, p11, p12, p22 = self._covariance
        innovation, total_variance = position - self.position, p00 + variance
        std = math.sqrt(total_variance)
        previous_innovation, self._rejected_innovation = self._rejected_innovation, 0.0
        if abs(innovation) > max(_GATE * std, min_gate):
            if not previous_innovation:
                self._rejected_innovation = innovation
                return
            if abs(innovation - previous_innovation) < abs(innovation) / 3:
                self.position = position  # the box jumped, which says nothing about the velocity
                return
        k0, k1, k2 = p00 / total_variance, p01 / total_variance, p02 / total_variance
        self.position += k0 * innovation
        self._velocity += k1 * innovation
        self._acceleration += k2 * innovation
        self._covariance = (
            p00 - k0 * p00,
            p01 - k0 * p01,
            p02 - k0 * p02,
            p11 - k1 * p01,
            p12 - k1 * p02,
            p22 - k2 * p02,
        )
        # Innovations of one sign mean that the filter lags; periodic gait motion averages out.
        decay = math.exp(-self._interval / _BIAS_TIME_CONSTANT)
        sample = min(max(innovation / std, -4.0), 4.0)
        bias = decay * self._innovation_bias + math.sqrt(1 - decay**2) * sample
        self._innovation_bias = min(max(bias, -_MAX_BIAS), _MAX_BIAS)

    def adapt_process_noise(self) -> None:
        """Move the jerk density towards the value that gives the target innovation bias."""
        excess = min(self._innovation_bias**2, 4.0) - _TARGET_SQUARED_BIAS
        factor = math.exp(_ADAPTATION_RATE * min(self._interval, 1.0) * excess)
        self._jerk_density = min(
            max(self._jerk_density * factor, _MIN_JERK_DENSITY), _MAX_JERK_DENSITY
        )


@lru_cache(maxsize=16)
def _compute_transition(
    model: MotionModel, elapsed: float
) -> tuple[float, float, float, float, float]:
    """Return the entries 01, 02, 11, 12 and 22 of the state transition matrix."""
    velocity_rate, acceleration_rate = model.velocity_decay_rate, model.acceleration_decay_rate
    velocity_decay = math.exp(-velocity_rate * elapsed)
    acceleration_decay = math.exp(-acceleration_rate * elapsed)
    travel = (1 - velocity_decay) / velocity_rate
    rate_difference = acceleration_rate - velocity_rate
    return (
        travel,
        (travel - (1 - acceleration_decay) / acceleration_rate) / rate_difference,
        velocity_decay,
        (velocity_decay - acceleration_decay) / rate_difference,
        acceleration_decay,
    )
