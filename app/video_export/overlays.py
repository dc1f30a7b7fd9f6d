"""Boxes, captions and the map, drawn over a clip's views. Colours are BGR and match the GUI's."""

import cv2
import numpy as np

from vptz.app.minimap import create_map_image, get_footprint, project_polylines, sample_polygon
from vptz.app.video_export.views import ClipView
from vptz.core.geometry import Box, Camera
from vptz.core.results.record import RunMetadata
from vptz.core.simulation.episode import Episode
from vptz.core.text_format import sanitize_text
from vptz.core.video.frame_source import Frame

Colour = tuple[int, int, int]
GROUND_TRUTH_COLOUR, TRACKER_COLOUR, ERROR_COLOUR = (132, 220, 61), (28, 159, 255), (107, 107, 255)
TEXT_COLOUR, BORDER_COLOUR = (236, 231, 228), (22, 18, 16)
FONT = cv2.FONT_HERSHEY_SIMPLEX
MAX_MAP_FRACTION = 0.3  # of the view's width and height


class OverlayRenderer:
    def __init__(
        self, metadata: RunMetadata, episode: Episode, view_size: tuple[int, int], scale: int
    ) -> None:
        """The images are views of `view_size` that have been enlarged by `scale`."""
        self._metadata, self._episode, self._scale = metadata, episode, scale
        settings, projection = episode.settings, episode.sequence.projection
        width, height = view_size[0] * scale, view_size[1] * scale
        self._ui_scale = max(min(width / 640, height / 480), 0.75)
        aspect = (
            projection.default_camera.width / projection.default_camera.height
            if projection.is_flat
            else 2
        )
        map_width = MAX_MAP_FRACTION * min(width, height * aspect)
        self._map_size = round(map_width), round(map_width / aspect)
        self._has_map = settings.centre_on_target and min(self._map_size) >= 16
        self._map: np.ndarray | None = None

    def set_source_frame(self, source_frame: Frame) -> None:
        if self._has_map:
            projection = self._metadata.spec.projection
            self._map = create_map_image(source_frame, projection, self._map_size)[..., ::-1]

    def render_image(
        self, view_image: np.ndarray, view: ClipView, frame: int, is_last: bool
    ) -> np.ndarray:
        """Return a copy of `view_image` with the overlays of `frame`."""
        image, camera, spec = view_image.copy(), view.request.camera, self._metadata.spec
        self._draw_box(image, view.true_box, GROUND_TRUTH_COLOUR)
        self._draw_box(image, view.tracker_box, ERROR_COLOUR if view.is_lost else TRACKER_COLOUR)
        if self._map is not None:
            self._draw_map(image, self._map.copy(), camera, frame)
        self._draw_caption(
            image, 0, f"{spec.tracker.label} + {spec.controller.label}", TRACKER_COLOUR
        )
        self._draw_caption(image, 1, f"{spec.scenario} / {spec.sequence}", GROUND_TRUTH_COLOUR)
        position = f"{self._episode.get_frame_time(frame):.2f} s   frame {frame}"
        pose = f"pan {camera.pan:z.1f}   tilt {camera.tilt:z.1f}   fov {camera.fov:.1f}"
        self._draw_caption(image, -1, f"{position}   {pose}", TEXT_COLOUR)
        if is_last and self._metadata.failure:
            self._draw_caption(image, -2, f"failed: {self._metadata.failure.message}", ERROR_COLOUR)
        elif status := _format_status(view):
            self._draw_caption(image, -2, *status)
        return image

    def _draw_box(self, image: np.ndarray, box: Box | None, colour: Colour) -> None:
        if box:
            points = np.array([*box.corners, box.corners[0]]) * self._scale
            self._draw_polyline(image, points, colour, 2)

    def _draw_polyline(
        self, image: np.ndarray, points: np.ndarray, colour: Colour, weight: int
    ) -> None:
        # 4 fractional bits; OpenCV puts pixel centres at integer coordinates.
        fixed_point = ((np.nan_to_num(points).clip(-2e4, 2e4) - 0.5) * 16).astype(np.int32)
        thickness = max(round(weight * self._ui_scale), 1)
        cv2.polylines(image, [fixed_point], False, colour, thickness, cv2.LINE_AA, 4)

    def _draw_map(
        self, image: np.ndarray, map_image: np.ndarray, camera: Camera, frame: int
    ) -> None:
        episode = self._episode
        curves = [(get_footprint(camera), TEXT_COLOUR)]
        if target := episode.sequence.get_target(frame):
            curves.append((sample_polygon(target.corners, 4), GROUND_TRUTH_COLOUR))
        for vectors, colour in curves:
            for line in project_polylines(vectors, episode.sequence.projection):
                self._draw_polyline(map_image, line * self._map_size, colour, 1)
        map_image = cv2.copyMakeBorder(
            map_image, 0, 2, 2, 0, cv2.BORDER_CONSTANT, value=BORDER_COLOUR
        )
        image[: map_image.shape[0], -map_image.shape[1] :] = map_image

    def _draw_caption(self, image: np.ndarray, row: int, text: str, colour: Colour) -> None:
        """Rows count from the top, or from the bottom when negative."""
        text = sanitize_text(text[:120])
        scale, weight = 0.45 * self._ui_scale, max(round(self._ui_scale), 1)
        height, margin = round(20 * self._ui_scale), round(6 * self._ui_scale)
        width = cv2.getTextSize(text, FONT, scale, weight)[0][0] + 2 * margin
        top = row * height + (len(image) if row < 0 else 0)
        if 3 * abs(row * height) < len(image):
            background = image[top : top + height, :width]
            background >>= 2
            origin = margin, top + height - margin
            cv2.putText(image, text, origin, FONT, scale, colour, weight, cv2.LINE_AA)


def _format_status(view: ClipView) -> tuple[str, Colour] | None:
    warnings = ["lost"] * view.is_lost + ["target out of view"] * view.is_out_of_view
    metrics = [] if view.overlap is None else [f"overlap {view.overlap:.2f}"]
    text = "   ".join(metrics + warnings)
    return (text, ERROR_COLOUR if warnings else TEXT_COLOUR) if text else None
