"""AU-STC: STC with predicted positions and a selective update (equations of Feng et al. 2017)."""

import heapq
import math
from collections import deque
from dataclasses import dataclass
from typing import Annotated, Literal

from vptz.core.geometry import Box, Point
from vptz.core.interfaces import DebugLayers, View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.egomotion import TrackState
from vptz.trackers.stc.context import ConfidenceMap
from vptz.trackers.stc.tracker import Stc

# Rotations of the last displacement that give the three predicted positions, in degrees.
_ROTATIONS = {"cross": (0, 90, -90), "fan": (0, 45, -45), "star": (0, 120, -120)}
_FIXED_THRESHOLD = 0.5
_EPSILON = 1e-12
_MAX_FRAME_INTERVAL = 0.11  # seconds; a longer interval between views is a gap
_MAX_GAP = 1.0  # seconds; a wider search finds only distractors
_INITIAL_SPEED_STD, _SPEED_CHANGE_STD = 2.5, 1.0  # target widths per second
_GAP_SEARCH_STEP = 1 / 3  # target widths
_GAP_SEARCH_RADIUS = 2  # standard deviations
_GAP_REFINEMENT_COUNT = 4


@dataclass(kw_only=True)
class AuStc(Stc):
    """STC with motion prediction, updated only from reliable frames (Feng et al. 2017)."""

    predict: Annotated[bool, "also search 3 positions predicted from the last displacement"] = True
    directions: Annotated[
        Literal["cross", "fan", "star"],
        "predicted directions: ahead, and 90, 45 or 120 degrees to each side",
    ] = "star"
    gaps: Annotated[bool, "with predict, search a row of positions after skipped frames"] = True
    selective: Annotated[bool, "update the model only if reliability reaches the threshold"] = True
    psr: Annotated[bool, "multiply reliability by the peak-to-sidelobe ratio"] = True
    smoothness: Annotated[bool, "divide reliability by the confidence map's change (SCCM)"] = True
    adaptive: Annotated[bool, "derive the threshold from recent reliabilities; else 0.5"] = True
    units: Annotated[
        Literal["raw", "recent", "usual"],
        "threshold factor: 1, the recent mean reliability, or the long-term mean",
    ] = "raw"
    m: Annotated[int, "number of frames in the adaptive threshold's history", Range(2, 100)] = 5

    def start(self, view: View, box: Box) -> None:
        super().start(view, box)
        self.confidence = 1.0
        self._last_map: ConfidenceMap | None = None
        self._history: deque[float] = deque(maxlen=self.m)
        self._mean_reliability = 0.0
        self._last_time, self._speed_std = view.time, _INITIAL_SPEED_STD

    def _locate_target(self, view: View, track: TrackState) -> ConfidenceMap:
        elapsed = min(view.time - self._last_time, _MAX_GAP)
        position_std = self._speed_std * elapsed
        self._last_time, self._speed_std = view.time, _SPEED_CHANGE_STD
        centres = self._predict_centres(track)
        if elapsed > _MAX_FRAME_INTERVAL and self.predict and self.gaps:
            return self._search_after_gap(view, track.box, centres, position_std)
        return max(self._compute_maps(view, centres), key=lambda candidate: candidate.peak)

    def _predict_centres(self, track: TrackState) -> list[Point]:
        """Return the last position, followed by the predicted positions of section 3.1."""
        (x, y), (dx, dy) = track.box.centre, track.displacement
        centres = [(x, y)]
        for angle in map(math.radians, _ROTATIONS[self.directions] if self.predict else ()):
            cos, sin = math.cos(angle), math.sin(angle)
            centres.append((x + dx * cos - dy * sin, y + dx * sin + dy * cos))
        return centres

    def _search_after_gap(
        self, view: View, box: Box, centres: list[Point], position_std: float
    ) -> ConfidenceMap:
        """Also search a horizontal row around `centres[1]`. This step is not in the paper.

        `position_std` is the deviation of the target from that position, in target widths.
        """
        x, y = Box.around(centres[1], box.w, box.h).centre

        def score_map(candidate: ConfidenceMap) -> float:
            peak_x, peak_y = candidate.position
            squared_distance = (peak_x - x) ** 2 + (2 * (peak_y - y)) ** 2
            return candidate.peak / (1 + squared_distance / (6 * (position_std * box.w) ** 2))

        count = int(_GAP_SEARCH_RADIUS * position_std / _GAP_SEARCH_STEP)
        row = [(x + step * _GAP_SEARCH_STEP * box.w, y) for step in range(-count, count + 1)]
        maps = self._compute_maps(view, list(dict.fromkeys(centres + row)))
        # The window attenuates off-centre peaks, so the best maps are recomputed at their peaks.
        best_maps = heapq.nlargest(_GAP_REFINEMENT_COUNT, maps, key=score_map)
        refined_maps = (self._model.search_at(view.image, best.position) for best in best_maps)
        return max(refined_maps, key=score_map)

    def _check_reliability(self, confidence_map: ConfidenceMap, debug: DebugLayers) -> bool:
        last_map, self._last_map = self._last_map, confidence_map
        if last_map is None:
            return True
        sccm = confidence_map.compute_sccm(last_map)
        reliability = confidence_map.psr if self.psr else 1.0
        if self.smoothness:
            reliability /= sccm + _EPSILON
        threshold = self._compute_threshold()
        self._history.append(reliability)
        rate = self.rho if self._mean_reliability else 1
        self._mean_reliability += rate * (reliability - self._mean_reliability)
        self.confidence = min(1.0, reliability / threshold) if threshold else 1.0
        debug.number("SCCM", sccm)
        debug.number("reliability", reliability)
        debug.number("threshold", threshold)
        return reliability >= threshold or not self.selective

    def _compute_threshold(self) -> float:
        """Evaluate equation 13."""
        history = list(self._history)
        if len(history) < self.m:
            return 0.0
        mean = sum(history) / self.m
        std = math.sqrt(sum((value - mean) ** 2 for value in history) / (self.m - 1))
        recent_mean = sum(history[-(self.m // 2) :]) / (self.m // 2) + _EPSILON
        factor = {"usual": self._mean_reliability, "recent": recent_mean, "raw": 1.0}[self.units]
        return factor * (std / recent_mean if self.adaptive else _FIXED_THRESHOLD)
