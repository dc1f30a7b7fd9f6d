"""Detection of poses that were sampled before or after the exposure.

Such a pose adds the camera's own motion to the measured target position, which makes a
feed-forward loop oscillate. The true offset is the one that leaves the smoothest target motion.
"""

import math

import numpy as np

_TIME_CONSTANT = 2.0  # s
_MAX_GAP = 0.5  # s without a target; after a longer gap, the offset waits for new evidence
# A gait can correlate with the camera's response to it, so a new offset must reduce the loss to a
# small fraction, unless the camera is oscillating.
_MAX_LOSS_RATIO, _MAX_OSCILLATING_LOSS_RATIO = 0.25, 0.65
_OSCILLATION_THRESHOLD = 0.55  # RMS acceleration, relative to the controller's limit


class PoseOffsetEstimator:
    """Estimates `offset`: the seconds from a frame's exposure to the sampling of its pose."""

    def __init__(self, latencies: np.ndarray, max_acceleration: float) -> None:
        self._oscillation_acceleration = _OSCILLATION_THRESHOLD * max_acceleration
        self.offset = 0.0
        self._latencies, self._loss = latencies, np.zeros(len(latencies))
        self._last_target: tuple[float, float] | None = None
        self._target_velocities: np.ndarray | None = None  # latency x axis
        self._camera_velocity = [0.0, 0.0]
        self._duration = self._mean_squared_acceleration = 0.0

    def add_interval(
        self,
        elapsed: float,
        target: tuple[float, float] | None,
        displacements: np.ndarray,
        latency_index: int,
    ) -> None:
        """Update the estimate.

        Args:
            elapsed: The interval's duration in seconds.
            target: The uncorrected target position at the interval's end, or None without a box.
            displacements: The camera's displacement per candidate latency and axis, in degrees.
            latency_index: The candidate that fits the reported poses.
        """
        decay, velocities = math.exp(-elapsed / _TIME_CONSTANT), displacements / elapsed
        camera_velocity = velocities[latency_index].tolist()
        acceleration = math.dist(camera_velocity, self._camera_velocity) / elapsed
        self._mean_squared_acceleration *= decay
        self._mean_squared_acceleration += (1 - decay) * acceleration**2
        self._camera_velocity = camera_velocity

        last_target, self._last_target = self._last_target, target
        last_velocities, self._target_velocities = self._target_velocities, None
        if target is None or last_target is None:
            self._duration = max(self._duration - elapsed, 0.0)
            return
        relative_velocity = np.subtract(target, last_target) / elapsed - velocities[latency_index]
        self._target_velocities = velocities + relative_velocity
        if last_velocities is not None:
            change = self._target_velocities - last_velocities
            self._loss = decay * self._loss + np.einsum("ij,ij->i", change, change)
            self._duration = min(self._duration + elapsed, _TIME_CONSTANT + _MAX_GAP)
            if self._duration >= _TIME_CONSTANT:
                self._select_offset(float(self._latencies[latency_index]))

    def _select_offset(self, pose_latency: float) -> None:
        is_oscillating = self._mean_squared_acceleration > self._oscillation_acceleration**2
        max_ratio = _MAX_OSCILLATING_LOSS_RATIO if is_oscillating else _MAX_LOSS_RATIO
        current_loss = np.interp(pose_latency + self.offset, self._latencies, self._loss)
        best_index = self._loss.argmin()
        if self._loss[best_index] < max_ratio * current_loss:
            self.offset = float(self._latencies[best_index]) - pose_latency
