"""Edit the target's box on the view, and draw its track on the timeline."""

from functools import partial

import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.annotation.annotator import Annotator
from vptz.app.gui.annotation.box_geometry import apply_box_edit, move_record_to_pixel
from vptz.app.gui.model.view_geometry import get_drag_command
from vptz.app.gui.shell.bindings import is_keyboard_captured
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.draw_area import TimelineRow, TimelineRows
from vptz.app.gui.widgets.theme import em
from vptz.app.gui.widgets.view_canvas import MIN_BOX_SIDE, BoxEditor, ViewCanvas
from vptz.core.annotation.track import FrameStatus
from vptz.core.geometry import Box

STATUS_LABELS = {
    FrameStatus.KEY: "key frame",
    FrameStatus.INTERPOLATED: "interpolated",
    FrameStatus.TRACKED: "tracked",
    FrameStatus.ABSENT: "absent",
    FrameStatus.UNSET: "no box",
}
STATUS_COLOURS = {
    FrameStatus.KEY: theme.WARNING,
    FrameStatus.INTERPOLATED: theme.GROUND_TRUTH,
    FrameStatus.TRACKED: theme.ACCENT_TEXT,
    FrameStatus.ABSENT: theme.ERROR,
    FrameStatus.UNSET: theme.MUTED,
}

ARROW_DIRECTIONS = {
    "left_arrow": (-1, 0),
    "right_arrow": (1, 0),
    "up_arrow": (0, -1),
    "down_arrow": (0, 1),
}


def draw_track_row(annotator: Annotator, timeline: TimelineRows) -> None:
    if not annotator.is_active:
        return
    track, row = annotator.track, timeline.add_row("key frames", theme.WARNING, 1.4)
    draw_ranges = partial(row.draw_frame_ranges, timeline.clock.frame_boundaries)
    for status in (
        FrameStatus.INTERPOLATED,
        FrameStatus.TRACKED,
        FrameStatus.ABSENT,
        FrameStatus.KEY,
    ):
        draw_ranges(track.list_spans(status), theme.apply_alpha(STATUS_COLOURS[status], 0.8), 0.15)
    if annotator.fill and (frame_results := annotator.fill.frame_results):
        draw_ranges(
            np.array([[frame_results[0].frame, frame_results[-1].frame]]),
            STATUS_COLOURS[FrameStatus.TRACKED],
            0.3,
        )
    if (start := annotator.selection_start) is not None:
        draw_ranges(np.sort([[start, annotator.frame]]), theme.apply_alpha(theme.WHITE, 0.35), 0.5)
    _draw_key_frame_markers(row, track.timestamps[track.key_frames])


def _draw_key_frame_markers(row: TimelineRow, times: np.ndarray) -> None:
    """Omit markers that would overlap both neighbours; the bar represents those."""
    gaps = np.diff(times, prepend=-np.inf, append=np.inf) * row.scale[0]
    for time in times[(np.maximum(gaps[:-1], gaps[1:]) > em(0.8)) & (times >= row.start)]:
        if time > row.end:
            break
        row.draw_marker(time, STATUS_COLOURS[FrameStatus.KEY], 0.42)


class AnnotationTool:
    def __init__(self, app: GuiContext, annotator: Annotator) -> None:
        self.app, self.session, self.annotator = app, app.session, annotator
        self._editor = BoxEditor()

    def draw_overlay(self, canvas: ViewCanvas) -> bool:
        annotator = self.annotator
        if not annotator.is_active or self.app.get_action("Track from a drawn box").is_checked():
            return False
        record = annotator.get_record(canvas.frame)
        status = FrameStatus(annotator.track.statuses[canvas.frame])
        box = (
            None
            if record is None
            else self.session.projection.create_target(record.tolist()).project_box(canvas.camera)
        )
        if annotator.fill and annotator.fill.get_record(canvas.frame) is not None:
            status = FrameStatus.TRACKED
        if box:
            has_box = status >= FrameStatus.INTERPOLATED
            canvas.draw_box(
                box,
                STATUS_COLOURS[status] if has_box else theme.apply_alpha(theme.WHITE, 0.4),
                weight=2,
            )
        canvas.draw_caption(
            (1, 0), f"frame {canvas.frame}: {STATUS_LABELS[status]}", STATUS_COLOURS[status]
        )
        if hint := self._get_hint():
            canvas.draw_caption((1, 0), hint, theme.WARNING, row=1)
        if canvas.is_hovered and imgui.is_mouse_dragging(1):
            self.session.move_camera(
                get_drag_command(canvas.camera, canvas.previous_mouse, canvas.mouse)
            )
        if not annotator.fill:
            with self.session.notifier.report_errors():
                self._handle_input(canvas, record, box)
        return True

    def _get_hint(self) -> str:
        if self.annotator.fill:
            return "T: stop the fill"
        if (start := self.annotator.selection_start) is not None:
            return f"Selection from frame {start}. X: absent. Delete: clear. Esc: cancel."
        if not len(self.annotator.track.anchors):
            return "Drag a box around the target. Right-drag pans and tilts."
        return ""

    def _handle_input(self, canvas: ViewCanvas, record: np.ndarray | None, box: Box | None) -> None:
        annotator, camera, projection = self.annotator, canvas.camera, self.session.projection
        if canvas.is_pressed:
            annotator.seek_to_frame(canvas.frame)
        editable_box = None if imgui.get_io().key_shift else box
        if edited_box := self._editor.edit_box(canvas, editable_box, theme.WHITE, can_create=True):
            annotator.set_key_frame(
                canvas.frame, apply_box_edit(camera, record, edited_box, projection)
            )
        elif canvas.is_clicked and record is not None:
            annotator.set_key_frame(
                canvas.frame, move_record_to_pixel(camera, canvas.mouse, record, projection)
            )
        elif canvas.is_clicked:
            self.session.move_camera(camera.to_direction(*canvas.mouse))
        elif box and canvas.frame == annotator.frame and (adjusted_box := _apply_arrow_keys(box)):
            annotator.set_key_frame(
                canvas.frame,
                apply_box_edit(camera, record, adjusted_box, projection),
                is_key_adjustment=True,
            )


def _apply_arrow_keys(box: Box) -> Box | None:
    """Shift+arrow moves `box` by one view pixel, and Ctrl+arrow resizes it."""
    io, (x, y) = imgui.get_io(), box.centre
    if is_keyboard_captured():
        return None
    for key, (right, down) in ARROW_DIRECTIONS.items():
        if imgui.is_key_pressed(imgui.Key[key]) and io.key_shift:
            return Box.around((x + right, y + down), box.w, box.h)
        if imgui.is_key_pressed(imgui.Key[key]) and io.key_ctrl:
            w, h = (max(side, MIN_BOX_SIDE) for side in (box.w + 2 * right, box.h - 2 * down))
            return Box.around((x, y), w, h)
    return None
