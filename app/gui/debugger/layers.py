"""Draw a tracker's debug layers, each in its own colour."""

from functools import cache
from itertools import cycle

import cv2
import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets.draw_area import draw_label
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import LAYER_COLOURS, Colour, em
from vptz.app.gui.widgets.view_canvas import ViewCanvas
from vptz.core.geometry import Box, Point
from vptz.core.interfaces import DebugLayers

MAX_DRAWN_POINTS = 2000  # per point set
LABEL_FONT_SCALE = 0.9
MAX_INSET_LENGTH, MAX_TITLE_LENGTH = 48, 14  # characters; the Step panel has the whole text
BLEND_ROW_COUNT = 32  # allocating buffers for a whole view costs more than blending it
HEATMAP_ALPHAS = 0.0, 0.15, 0.4, 0.7  # at equal intervals from the minimum to the maximum


def assign_layer_colours(runs: list[DebugRun]) -> dict[str, Colour]:
    """Return a colour for each layer name. Layers of one name share it across `runs`."""
    names = dict.fromkeys(name for run in runs for name in run.layers.names)
    return dict(zip(names, cycle(LAYER_COLOURS)))


def draw_vector_layers(canvas: ViewCanvas, debug: DebugLayers, colours: dict[str, Colour]) -> None:
    """Draw the boxes, point sets and positioned texts that are named in `colours`."""
    for name, colour in colours.items():
        if box := debug.boxes.get(name):
            canvas.draw_box(box, colour, weight=1)
        points = debug.point_sets.get(name, [])
        for point in points[:: len(points) // MAX_DRAWN_POINTS + 1]:
            canvas.draw_dot(point, colour, 0.14)
        for box, label in debug.box_sets.get(name, []):
            draw_labelled_box(canvas, box, label, colour)
        text, position = debug.texts.get(name, ("", None))
        if text and position and canvas.camera.contains_pixel(position):
            _draw_text(canvas, position, text, colour, pivot=(0, 0))


def draw_labelled_box(canvas: ViewCanvas, box: Box, label: str, colour: Colour) -> None:
    """The label is above the box, because beside it, it could seem to name a neighbour."""
    canvas.draw_box(box, colour, weight=1)
    if label and box.compute_overlap(canvas.region) > 0:
        _draw_text(canvas, box[:2], label, colour, pivot=(0, 1))


def _draw_text(canvas: ViewCanvas, point: Point, text: str, colour: Colour, pivot: Point) -> None:
    """Shift the text to keep it inside the whole view."""
    imgui.push_font(None, imgui.get_style().font_size_base * LABEL_FONT_SCALE)
    size = np.add(tuple(imgui.calc_text_size(text)), (em(0.7), em(0.2)))
    low, high = canvas.to_screen(0, 0), canvas.to_screen(*canvas.full_region[2:])
    x, y = np.maximum(np.minimum(canvas.to_screen(*point) - size * pivot, high - size), low)
    if np.isfinite([x, y]).all():
        draw_label(canvas.draw_list, (x, y), text, _get_text_colour(colour), (0, 0))
    imgui.pop_font()


def _get_text_colour(colour: Colour) -> Colour:
    """Saturated blue or red text is hard to read on a dark label."""
    red, green, blue = (0.4 + 0.6 * value for value in colour[:3])
    return red, green, blue, colour[3]


def _truncate_text(text: str, max_length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


class LayerInsets:
    """Draws images, and texts without a position, down one side of a view."""

    def __init__(self, app: GuiContext) -> None:
        self._app = app
        self._render_targets: list[RenderTarget] = []
        self._side = 1  # 0 for the left edge, 1 for the right

    def draw_insets(
        self, canvas: ViewCanvas, debug: DebugLayers, colours: dict[str, Colour], box: Box | None
    ) -> None:
        """The insets move to the other side when `box`, the tracker's, comes near them."""
        rect = canvas.rect
        if box and abs((canvas.to_screen(*box.centre)[0] - rect.x) / rect.w - self._side) < 0.3:
            self._side = 1 - self._side
        side = self._side
        x, y = rect.x + em(0.35) + side * (rect.w - em(0.7)), rect.y + em(4.7)
        for name, colour in colours.items():
            text, position = debug.texts.get(name, ("", None))
            if text and not position:
                text = _truncate_text(f"{name}: {text}", MAX_INSET_LENGTH)
                draw_label(canvas.draw_list, (x, y), text, _get_text_colour(colour), (side, 0))
                y += em(1.4)
        max_size, top = min(em(6), rect.w / 5), y
        for index, name in enumerate(name for name in colours if name in debug.images):
            image, colour = debug.images[name], colours[name]
            w, h = np.multiply(image.shape[1::-1], max_size / max(image.shape[:2])).tolist()
            if y > top and y + em(4.5) + h > rect.y + rect.h:
                x, y = x + (1 - 2 * side) * em(7.5), top
            title = _truncate_text(name, MAX_TITLE_LENGTH)
            draw_label(canvas.draw_list, (x, y), title, _get_text_colour(colour), (side, 0))
            corner = canvas.from_screen(x - side * w, y + em(1.3))
            region = Box(*corner, w / canvas.scale[0], h / canvas.scale[1])
            canvas.draw_image(self._upload_image(index, image), region)
            canvas.draw_box(region, colour, weight=1)
            y += h + em(1.7)

    def release(self) -> None:
        for render_target in self._render_targets:
            render_target.release()

    def _upload_image(self, index: int, image: np.ndarray) -> RenderTarget:
        if index == len(self._render_targets):
            self._render_targets.append(RenderTarget())
        render_target = self._render_targets[index]
        if render_target.content_key is not image:
            rgba = cv2.cvtColor(image, cv2.COLOR_BGR2RGBA)
            self._app.texture_renderer.upload_pixels(render_target, rgba)
            render_target.content_key = image
        return render_target


def blend_heatmap(rgba: np.ndarray, levels: np.ndarray, box: Box | None, colour: Colour) -> None:
    """Blend into `rgba` on the CPU, because software OpenGL blends a second texture slowly."""
    height, width, _ = rgba.shape
    x, y, w, h = box or (0, 0, width, height)
    edges = np.nan_to_num([x, y, x + w, y + h]).clip(0, (width, height) * 2)
    left, top, right, bottom = edges.round().astype(int).tolist()
    if right <= left or bottom <= top:
        return
    region = rgba[top:bottom, left:right]
    if box or levels.shape != (height, width):
        transform = Box(x - left, y - top, w, h).get_warp_matrix(*levels.shape[::-1])
        size = right - left, bottom - top
        levels = cv2.warpAffine(levels, transform, size, borderMode=cv2.BORDER_REPLICATE)
    for row in range(0, len(region), BLEND_ROW_COUNT):
        level_rows = levels[row : row + BLEND_ROW_COUNT]
        pixel_rows = region[row : row + BLEND_ROW_COUNT]
        factors, offsets = (
            table.take(level_rows).view(np.uint8).reshape(pixel_rows.shape)
            for table in _build_blend_tables(colour)
        )
        cv2.add(cv2.multiply(pixel_rows, factors, scale=1 / 255), offsets, pixel_rows)


@cache
def _build_blend_tables(colour: Colour) -> list[np.ndarray]:
    """Return (factors, offsets) by level, as packed RGBA: output = pixel * factor + offset."""
    stops = np.linspace(0, 255, len(HEATMAP_ALPHAS))
    alphas = np.interp(range(256), stops, HEATMAP_ALPHAS)[:, None] * (1, 1, 1, 0)
    tables = 1 - alphas, alphas * colour
    return [(255 * table).round().astype(np.uint8).view(np.uint32) for table in tables]
