"""A camera view on screen, with mouse steering and box editing."""

from imgui_bundle import imgui

from vptz.app.gui.model.session import Session
from vptz.app.gui.model.view_geometry import get_drag_command, get_zoom_command, get_zoomed_fov
from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.draw_area import DrawArea
from vptz.app.gui.widgets.theme import Colour, em
from vptz.core.geometry import Box, Camera, Point

MIN_BOX_SIDE = 2.0  # pixels


class ViewCanvas(DrawArea):
    """A draw area in the camera's pixel coordinates. `frame` is the displayed frame index."""

    def __init__(
        self, name: str, rect: Box, camera: Camera, frame: int, region: Box | None = None
    ) -> None:
        self.full_region = Box(0, 0, camera.width, camera.height)
        super().__init__(name, rect, region or self.full_region)
        self.camera, self.frame = camera, frame


class BoxEditor:
    """Drag inside a box to move it, or its sides and corners to resize it."""

    def __init__(self) -> None:
        self.preview_box: Box | None = None  # set during a drag
        self._canvas_name = ""
        self._start = Box(0, 0, 0, 0), (0.0, 0.0)
        self._moving_sides: tuple[bool, ...] = ()  # whether the left, top, right and bottom move
        self.has_mouse = False

    def edit_box(
        self, canvas: ViewCanvas, box: Box | None, colour: Colour, can_create: bool = False
    ) -> Box | None:
        """Return the box when a drag ends. With `can_create`, a drag outside `box` creates one."""
        sides = _find_hovered_sides(canvas, box) if box and canvas.is_hovered else None
        if canvas.is_pressed:
            self.preview_box = None
        if canvas.is_pressed and (sides or can_create):
            self.preview_box = box if box and sides else Box(*canvas.mouse, 0, 0)
            self._canvas_name, self._start = canvas.name, (self.preview_box, canvas.mouse)
            self._moving_sides = sides or (False, False, True, True)
        is_dragging = self.preview_box is not None and self._canvas_name == canvas.name
        self.has_mouse = is_dragging or (
            not canvas.is_held and canvas.is_hovered and bool(sides or can_create)
        )
        if is_dragging:
            self.preview_box = self._get_dragged_box(canvas.mouse)
            canvas.draw_box(self.preview_box, colour)
        if (displayed_box := self.preview_box if is_dragging else box) and self.has_mouse:
            imgui.set_mouse_cursor(_get_mouse_cursor(self._moving_sides if is_dragging else sides))
            for corner in displayed_box.corners:
                canvas.draw_dot(corner, theme.WHITE, 0.25)
        if not is_dragging or canvas.is_held:
            return None
        result, self.preview_box = self.preview_box, None
        return (
            result if result and not canvas.is_clicked and min(result[2:]) >= MIN_BOX_SIDE else None
        )

    def _get_dragged_box(self, mouse: Point) -> Box:
        (x, y, w, h), (x0, y0) = self._start
        offsets = (mouse[0] - x0, mouse[1] - y0) * 2
        edges = zip((x, y, x + w, y + h), offsets, self._moving_sides, strict=True)
        left, top, right, bottom = (edge + offset * is_moving for edge, offset, is_moving in edges)
        return Box(min(left, right), min(top, bottom), abs(right - left), abs(bottom - top))


def _find_hovered_sides(canvas: ViewCanvas, box: Box) -> tuple[bool, ...] | None:
    (x, y), tolerance = canvas.mouse, em(0.45) / canvas.scale[0]
    insets = x - box.x, y - box.y, box.x + box.w - x, box.y + box.h - y
    if min(insets) < -tolerance:
        return None
    # A small box keeps a draggable centre.
    inner_margins = min(tolerance, box.w / 4), min(tolerance, box.h / 4)
    sides = tuple(inset < limit for inset, limit in zip(insets, inner_margins * 2, strict=True))
    return sides if any(sides) else (True,) * 4


def _get_mouse_cursor(sides: tuple[bool, ...] | None) -> int:
    cursors = imgui.MouseCursor_
    if sides is None:
        return cursors.arrow
    left, top, right, bottom = sides
    if all(sides):
        return cursors.resize_all
    if (left or right) and (top or bottom):
        return cursors.resize_nwse if left == top else cursors.resize_nesw
    return cursors.resize_ew if left or right else cursors.resize_ns


def handle_camera_input(session: Session, canvas: ViewCanvas, use_buttons: bool = True) -> None:
    camera = session.camera
    if canvas.wheel:
        requested_pose = camera.pan, camera.tilt, get_zoomed_fov(camera.fov, canvas.wheel)
        fov = session.run_options.profile.clamp_pose(camera, requested_pose).fov
        keeps_direction = session.is_following_target or session.player.manual_run
        session.move_camera(
            requested_pose if keeps_direction else get_zoom_command(camera, fov, canvas.mouse)
        )
    elif use_buttons and canvas.is_dragged:
        session.move_camera(get_drag_command(camera, canvas.previous_mouse, canvas.mouse))
    elif use_buttons and canvas.is_clicked:
        session.move_camera(canvas.camera.to_direction(*canvas.mouse))


def format_pose(camera: Camera) -> str:
    return f"pan {camera.pan:z.1f}°   tilt {camera.tilt:z.1f}°   fov {camera.fov:.1f}°"
