"""Polls a camera's status, and interpolates its pose to the time of an exposure."""

import math
from bisect import bisect_left
from collections import deque

from vptz.core.camera.device import CameraDevice, DeviceError, DeviceStatus, convert_zoom_to_fov
from vptz.core.geometry import Camera, wrap_pan

POLL_INTERVAL = 0.025  # seconds
MAX_SAMPLE_COUNT = 512
MAX_EXTRAPOLATION = 0.1  # seconds past the newest sample
MAX_SAMPLE_DISTANCE = 0.5  # seconds; a pose is unknown this far from every sample


class PoseHistory:
    """One thread calls `poll_status`; any thread may read."""

    def __init__(self, device: CameraDevice) -> None:
        self.error = ""  # of the latest request
        self._device = device
        self._samples: deque[DeviceStatus] = deque(maxlen=MAX_SAMPLE_COUNT)

    def poll_status(self) -> None:
        try:
            self._samples.append(self._device.get_status())
            self.error = ""
        except DeviceError as error:
            self.error = str(error)

    def interpolate_pose(self, time: float, size: tuple[int, int]) -> Camera | None:
        """Return the pose at `time`, or None if no sample is near that time."""
        samples = self._samples.copy()
        if not samples:
            return None
        index = min(bisect_left(samples, time, key=lambda sample: sample.time), len(samples) - 1)
        before, after = samples[max(index - 1, 0)], samples[index]
        if min(abs(time - before.time), abs(time - after.time)) > MAX_SAMPLE_DISTANCE:
            return None
        interval = after.time - before.time
        elapsed = min(time, after.time + min(MAX_EXTRAPOLATION, 2 * interval)) - before.time
        weight = elapsed / interval if interval > 0 else 0.0
        pan = before.pan + weight * math.remainder(after.pan - before.pan, 360)
        tilt = before.tilt + weight * (after.tilt - before.tilt)
        zoom = before.zoom + weight * (after.zoom - before.zoom)
        fov = convert_zoom_to_fov(self._device.profile, min(max(zoom, 0.0), 1.0))
        return Camera(wrap_pan(pan), min(max(tilt, -90.0), 90.0), fov, *size)
