"""Interactive panel regions with their own coordinates, and their layout: grids and timelines."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.playback import PlaybackClock
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import Colour, em
from vptz.core.geometry import Box, Point

UNIT_BOX = Box(0, 0, 1, 1)

ROW_LABEL_WIDTH = 8.0  # em


def get_available_rect() -> Box:
    """Return the unused part of the current panel, in screen coordinates."""
    (x, y), (w, h) = imgui.get_cursor_screen_pos(), imgui.get_content_region_avail()
    return Box(x, y, max(w, 1), max(h, 1))


def fit_rect(bounds: Box, aspect: float) -> Box:
    """Return the largest box with `aspect` centred in `bounds`, rounded to pixels."""
    w = max(min(bounds.w, bounds.h * aspect), 1)
    return Box(*(float(max(round(v), 1)) for v in Box.around(bounds.centre, w, w / aspect)))


class DrawArea:
    """Maps `region`, in its own coordinates, to `rect` on screen, and captures the mouse there."""

    def __init__(self, name: str, rect: Box, region: Box = UNIT_BOX) -> None:
        self.name, self.rect, self.region = name, rect, region
        self.scale = rect.w / region.w, rect.h / region.h
        self._origin = rect.x - region.x * self.scale[0], rect.y - region.y * self.scale[1]
        self.draw_list = imgui.get_window_draw_list()
        imgui.set_cursor_screen_pos(rect[:2])
        imgui.set_next_item_allow_overlap()
        imgui.invisible_button(name, rect[2:])
        imgui.set_item_key_owner(imgui.Key.mouse_wheel_y)
        io = imgui.get_io()
        self.is_hovered, self.is_held = imgui.is_item_hovered(), imgui.is_item_active()
        self.is_pressed, self.is_released = imgui.is_item_activated(), imgui.is_item_deactivated()
        self.is_dragged = self.is_held and imgui.is_mouse_dragging(0)
        self.is_clicked = self.is_released and not any(imgui.get_mouse_drag_delta(0))
        self.wheel = io.mouse_wheel if self.is_hovered else 0.0
        self.mouse = self.from_screen(*io.mouse_pos)
        self.previous_mouse = self.from_screen(*(io.mouse_pos - io.mouse_delta))

    def to_screen(self, x: float, y: float) -> Point:
        return self._origin[0] + x * self.scale[0], self._origin[1] + y * self.scale[1]

    def from_screen(self, x: float, y: float) -> Point:
        return (x - self._origin[0]) / self.scale[0], (y - self._origin[1]) / self.scale[1]

    @contextmanager
    def clip_drawing(self) -> Iterator[None]:
        self.draw_list.push_clip_rect(self.rect[:2], self.rect.corners[2], True)
        yield
        self.draw_list.pop_clip_rect()

    def draw_image(self, render_target: RenderTarget, box: Box | None = None) -> None:
        if texture := render_target.texture:
            corners = (
                self._get_screen_corners(box) if box else (self.rect[:2], self.rect.corners[2])
            )
            self.draw_list.add_image(imgui.ImTextureRef(texture.glo), *corners)

    def draw_polyline(
        self, points: np.ndarray | list[Point], colour: Colour, weight: float = 1.0
    ) -> None:
        screen_points = np.asarray(points) * self.scale + self._origin
        self.draw_list.add_polyline(
            screen_points.tolist(),
            theme.pack_colour(colour),
            thickness=_get_line_width(weight),
            flags=0,
        )

    def draw_box(self, box: Box, colour: Colour, label: str = "", weight: float = 1.5) -> None:
        """Draw a box with a dark border, for contrast on any image."""
        top_left, bottom_right = self._get_screen_corners(box)
        border_colour = theme.pack_colour(theme.BLACK, 0.45 * colour[3])
        self.draw_list.add_rect(
            top_left, bottom_right, border_colour, thickness=_get_line_width(weight + 1.5)
        )
        self.draw_list.add_rect(
            top_left, bottom_right, theme.pack_colour(colour), thickness=_get_line_width(weight)
        )
        if label:
            # A label above the box could hide a face.
            position = bottom_right[0] + em(0.3), top_left[1]
            draw_label(self.draw_list, position, label, colour, (0, 0))

    def draw_arrow(self, start: Point, end: Point, colour: Colour) -> None:
        """Draw an arrow with a dark border. Its head shrinks to fit a short one."""
        tail, tip = np.array(self.to_screen(*start)), np.array(self.to_screen(*end))
        if (length := math.dist(tail, tip)) < 1:
            return
        dx, dy = (tip - tail) * min(em(0.6) / length, 0.5)
        base, normal = tip - np.array([dx, dy]), np.array([-dy, dx]) / 2
        head = [base + normal, tip, base - normal]
        for line_colour, weight in ((theme.apply_alpha(theme.BLACK, 0.45), 3.5), (colour, 2)):
            for points in ([tail, tip], head):
                self.draw_polyline([self.from_screen(*p) for p in points], line_colour, weight)

    def draw_dot(self, point: Point, colour: Colour, radius: float = 0.2) -> None:
        self.draw_list.add_circle_filled(
            self.to_screen(*point), em(radius), theme.pack_colour(colour)
        )

    def draw_crosshair(self, point: Point, colour: Colour, radius: float = 0.6) -> None:
        (x, y), packed_colour = self.to_screen(*point), theme.pack_colour(colour)
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            inner, outer = ((x + dx * em(r), y + dy * em(r)) for r in (radius / 3, radius))
            self.draw_list.add_line(inner, outer, packed_colour, _get_line_width(1))

    def draw_caption(
        self, corner: Point, text: str, colour: Colour = theme.TEXT, row: int = 0
    ) -> None:
        """Draw a label inside a corner or edge: (0, 0) is top left, (1, 1) is bottom right."""
        (u, v), (x, y, w, h), margin = corner, self.rect, em(0.35)
        row_offset = em(1.4) * row * (1 if v < 1 else -1)
        position = x + margin + u * (w - 2 * margin), y + margin + v * (h - 2 * margin) + row_offset
        draw_label(self.draw_list, position, text, colour, corner)

    def _get_screen_corners(self, box: Box) -> tuple[Point, Point]:
        return self.to_screen(box.x, box.y), self.to_screen(box.x + box.w, box.y + box.h)


def draw_label(
    draw_list: imgui.ImDrawList, position: Point, text: str, colour: Colour, pivot: Point
) -> None:
    """Draw text on a dark background. `pivot` is the point of the label placed at `position`."""
    size, padding = imgui.calc_text_size(text), (em(0.35), em(0.1))
    w, h = size.x + 2 * padding[0], size.y + 2 * padding[1]
    x, y = round(position[0] - pivot[0] * w), round(position[1] - pivot[1] * h)
    background_colour = theme.pack_colour(theme.BACKGROUND, 0.75 * colour[3])
    draw_list.add_rect_filled((x, y), (x + w, y + h), background_colour, em(0.2))
    draw_list.add_text((x + padding[0], y + padding[1]), theme.pack_colour(colour), text)


def _get_line_width(weight: float) -> float:
    return weight * em() / theme.FONT_SIZE


def compute_grid_layout(
    bounds: Box, count: int, aspect: float, gap: float, magnification: float
) -> tuple[list[Box], float]:
    """Return the cells and the width of an unmagnified view.

    The column count maximises the view size. Magnified views expand into the unused space.
    """

    def get_cell_width(column_count: int) -> float:
        rows = math.ceil(count / column_count)
        return min((bounds.w + gap) / column_count - gap, ((bounds.h + gap) / rows - gap) * aspect)

    column_count = max(range(count, 0, -1), key=get_cell_width)
    width, rows = max(get_cell_width(column_count), 1), math.ceil(count / column_count)
    w = max(min(width * magnification, (bounds.w + gap) / column_count - gap), 1)
    h = max(min(width / aspect * magnification, (bounds.h + gap) / rows - gap), 1)
    left, top, _, _ = Box.around(
        bounds.centre, column_count * (w + gap) - gap, rows * (h + gap) - gap
    )
    cell_indices = (divmod(index, column_count) for index in range(count))
    return [Box(left + i * (w + gap), top + j * (h + gap), w, h) for j, i in cell_indices], width


class TimelineRow(DrawArea):
    """x is in seconds, and y runs from 0 to 1 down the row."""

    def __init__(self, name: str, rect: Box, start: float, end: float) -> None:
        self.start, self.end = start, end
        super().__init__(name, rect, Box(start, 0, end - start, 1))
        self.is_label_clicked = False

    def draw_bar(self, start: float, end: float, colour: Colour, top: float, bottom: float) -> None:
        """Draw a bar at least one pixel wide, so that it stays visible when zoomed out."""
        if end >= self.start and start <= self.end:
            left, upper = self.to_screen(max(start, self.start), top)
            right, lower = self.to_screen(min(end, self.end), bottom)
            packed_colour = theme.pack_colour(colour)
            self.draw_list.add_rect_filled(
                (left, upper), (max(right, left + 1), lower), packed_colour
            )

    def draw_frame_ranges(
        self, frame_boundaries: np.ndarray, frames: np.ndarray, colour: Colour, half_height: float
    ) -> None:
        """Draw a bar for each (first, last) pair in `frames`, merging gaps under one pixel."""
        starts, ends = frame_boundaries[frames[:, 0]], frame_boundaries[frames[:, 1] + 1]
        is_visible = (ends >= self.start) & (starts <= self.end)
        starts, ends = starts[is_visible], ends[is_visible]
        if len(starts):
            has_gap = (starts[1:] - ends[:-1]) * self.scale[0] >= 1
            starts, ends = starts[np.r_[True, has_gap]], ends[np.r_[has_gap, True]]
            for start, end in zip(starts, ends, strict=True):
                self.draw_bar(start, end, colour, 0.5 - half_height, 0.5 + half_height)

    def draw_marker(self, time: float, colour: Colour, radius: float = 0.35) -> None:
        """Draw a diamond at `time`."""
        if self.start <= time <= self.end:
            self.draw_list.add_ngon_filled(
                self.to_screen(time, 0.5), em(radius), theme.pack_colour(colour), 4
            )


class TimelineRows:
    """Timeline rows that share one time axis. Dragging on any row seeks."""

    def __init__(self, clock: PlaybackClock, start: float, end: float, width: float) -> None:
        self.clock, self.start, self.end, self.width = clock, start, end, width
        self.rows: list[TimelineRow] = []

    def add_row(
        self, name: str, colour: Colour = theme.MUTED, height: float = 1.15, selected: bool = False
    ) -> TimelineRow:
        x, y, _, _ = get_available_rect()
        imgui.push_id(len(self.rows))
        imgui.push_style_color(imgui.Col_.text, colour)
        imgui.push_clip_rect((x, y), (x + em(ROW_LABEL_WIDTH - 0.4), y + em(height)), True)
        size = em(ROW_LABEL_WIDTH - 0.4), em(height)
        clicked, _ = imgui.selectable(f"{controls.escape_label(name)}##name", selected, size=size)
        imgui.pop_clip_rect()
        imgui.pop_style_color()
        rect = Box(x + em(ROW_LABEL_WIDTH), y, max(self.width - em(ROW_LABEL_WIDTH), 1), em(height))
        row = TimelineRow(f"{name} row", rect, self.start, self.end)
        imgui.pop_id()
        row.is_label_clicked = clicked
        self.rows.append(row)
        return row
