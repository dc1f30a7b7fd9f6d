"""The predictive controller with zoom control. An "extent" is tan(vertical field of view / 2)."""

import math
from dataclasses import dataclass
from typing import Annotated

from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.parameters import Range
from vptz.trackers.controllers.predictive import Predictive

_MAX_ZOOM_IN_RATE = 1.0  # change of log(extent) per second
_ZOOM_DEAD_ZONE = 0.08  # smaller changes of log(extent) do not justify the motor delay
_REACTION_TIME = 0.25  # seconds to detect a manoeuvre, in addition to the loop delay


@dataclass
class Zoom(Predictive):
    """Zooms to hold the target's size; zooms out as speed, delay or uncertainty increases."""

    size: Annotated[float, "desired target size, as a fraction of the view", Range(0.01, 1)] = 0.25
    margin: Annotated[float, "prediction error margin, in standard deviations", Range(0, 20)] = 2.4
    most: Annotated[float, "maximum magnification relative to the first view", Range(1, 100)] = 4.0

    def start(self, view: View, box: Box) -> None:
        super().start(view, box)
        self._max_extent = view.camera.height / 2 / view.camera.focal
        self._uncertainty = 0.0

    def _select_fov(self, view: View, box: Box | None, confidence: float) -> float | None:
        elapsed = view.time - self._last_time
        current_extent = view.camera.height / 2 / view.camera.focal
        uncertainty = 1.0 if box is None else 1 - confidence
        self._uncertainty = max(uncertainty, self._uncertainty * math.exp(-2 * elapsed))
        extent = self._max_extent
        if box is not None and confidence:
            extent = self._compute_required_extent(view, Box(*box))
        max_zoom_in = _MAX_ZOOM_IN_RATE * max(elapsed, 2 * _ZOOM_DEAD_ZONE)
        extent = max(extent, current_extent * math.exp(-max_zoom_in))
        extent = min(max(extent, self._max_extent / self.most), self._max_extent)
        if abs(math.log(extent / current_extent)) > (_ZOOM_DEAD_ZONE if box else 1e-6):
            return 2 * math.degrees(math.atan(extent))
        return None

    def _compute_required_extent(self, view: View, box: Box) -> float:
        camera, horizon = view.camera, self._loop_delay + _REACTION_TIME
        aspect = camera.height / camera.width
        target_extent = max(box.h, box.w * aspect) / 2 / camera.focal
        predicted = self._motion.predict_state(view.time + horizon)
        margin_x, margin_y = (
            (self.margin * std + abs(velocity) * horizon / 2) * (1 + self._uncertainty)
            for std, velocity in zip(predicted.position_std, predicted.velocity, strict=True)
        )
        margin_extent = math.tan(math.radians(min(max(margin_x * aspect, margin_y), 80)))
        return max(target_extent / self.size, target_extent + margin_extent)
