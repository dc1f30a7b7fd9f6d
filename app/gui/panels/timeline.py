"""The Timeline panel: playback controls, the time axis and each sequence's frame ranges."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.playback import PLAYBACK_SPEEDS
from vptz.app.gui.shell.bindings import draw_icon_buttons
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import TimelineRow, TimelineRows, get_available_rect
from vptz.app.gui.widgets.theme import em, icons
from vptz.core.ground_truth import TargetSequence

SPEEDS_BY_LABEL = {
    "max" if speed == math.inf else f"{speed:g}×": speed for speed in PLAYBACK_SPEEDS
}
MIN_VISIBLE_DURATION = 0.25  # seconds
# Keys are weak because each annotation edit creates a new sequence.
_FRAME_RANGES: WeakKeyDictionary[TargetSequence, np.ndarray] = WeakKeyDictionary()


def _get_frame_ranges(sequence: TargetSequence) -> np.ndarray:
    """Return the first and last frame of each contiguous annotated range."""
    if sequence not in _FRAME_RANGES:
        frames = sequence.frames
        gaps = np.flatnonzero(np.diff(frames) > 1)
        first_frames, last_frames = frames[np.r_[0, gaps + 1]], frames[np.r_[gaps, -1]]
        _FRAME_RANGES[sequence] = np.column_stack([first_frames, last_frames])
    return _FRAME_RANGES[sequence]


def register_timeline_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Timeline", "bottom", TimelinePanel(app).draw_panel))


class TimelinePanel:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._start, self._visible_duration = 0.0, math.inf
        self._previous_time, self._clock = 0.0, app.session.player.clock

    def draw_panel(self) -> None:
        self._draw_playback_controls()
        clock = self.session.player.clock
        self._update_visible_range()
        width = get_available_rect().w - imgui.get_style().scrollbar_size
        timeline = TimelineRows(
            clock, self._start, self._start + min(self._visible_duration, self._duration), width
        )
        imgui.push_style_var(imgui.StyleVar_.item_spacing, (0, em(0.1)))
        ruler = timeline.add_row("")
        self._draw_ruler(ruler)
        imgui.begin_child("rows")
        for draw_rows in self.app.timeline_drawers:
            draw_rows(timeline)
        self._draw_sequence_rows(timeline)
        self._draw_cursor(ruler, imgui.get_window_pos().y, imgui.get_window_height())
        imgui.end_child()
        imgui.pop_style_var()
        self._draw_cursor(ruler, ruler.rect.y, ruler.rect.h + em(0.1))
        for row in timeline.rows:
            self._handle_row_input(row)

    @property
    def _duration(self) -> float:
        return self.session.player.end_time or 1.0

    def _draw_playback_controls(self) -> None:
        app, clock = self.app, self.session.player.clock
        actions = {
            "Go to start": icons.ICON_FA_BACKWARD_FAST,
            "Step back": icons.ICON_FA_BACKWARD_STEP,
            "Play or pause": icons.ICON_FA_PAUSE
            if app.session.player.is_running
            else icons.ICON_FA_PLAY,
            "Step forward": icons.ICON_FA_FORWARD_STEP,
            "Go to end": icons.ICON_FA_FORWARD_FAST,
            "Loop": icons.ICON_FA_REPEAT,
        }
        draw_icon_buttons(app, actions, primary="Play or pause")
        imgui.set_next_item_width(em(4.6))
        current = next(name for name, speed in SPEEDS_BY_LABEL.items() if speed == clock.speed)
        if name := controls.draw_combo("##speed", current, list(SPEEDS_BY_LABEL)):
            clock.speed = SPEEDS_BY_LABEL[name]
        imgui.same_line(spacing=em(1))
        imgui.text_disabled("frame")
        imgui.same_line()
        imgui.set_next_item_width(em(4))
        changed, frame = imgui.input_int("##frame", clock.frame, 0)
        if changed:
            self.session.player.seek_to_frame(frame)
        imgui.same_line()
        imgui.text_disabled(f"of {clock.last_frame}")
        imgui.same_line(spacing=em(1))
        imgui.text(f"{clock.time:.3f} s")

    def _update_visible_range(self) -> None:
        """Keep the cursor in the visible range, and reset the zoom when a source is opened."""
        if self._clock is not self.session.player.clock:
            self._clock, self._visible_duration = self.session.player.clock, math.inf
        time, duration = self.session.player.clock.time, min(self._visible_duration, self._duration)
        if time != self._previous_time and not self._start <= time <= self._start + duration:
            self._start = time - duration / 10
        self._previous_time, self._start = time, min(max(self._start, 0), self._duration - duration)

    def _draw_ruler(self, row: TimelineRow) -> None:
        min_spacing = em(4) / row.scale[0]
        decade = 10 ** math.floor(math.log10(min_spacing))
        spacing = next(
            decade * factor for factor in (1, 2, 5, 10) if decade * factor >= min_spacing
        )
        row.draw_bar(row.start, row.end, theme.FIELD, 0, 1)
        with row.clip_drawing():
            for tick in range(math.floor(row.start / spacing), math.ceil(row.end / spacing)):
                x, y = row.to_screen(tick * spacing, 0)
                row.draw_bar(tick * spacing, tick * spacing, theme.MUTED, 0.4, 1)
                row.draw_list.add_text(
                    (x + em(0.3), y), theme.pack_colour(theme.MUTED), f"{tick * spacing:g} s"
                )

    def _draw_sequence_rows(self, timeline: TimelineRows) -> None:
        session, clock = self.session, self.session.player.clock
        assert session.scenario
        for sequence in session.scenario.sequences:
            is_selected = sequence is session.sequence
            row = timeline.add_row(
                sequence.name, theme.GROUND_TRUTH if is_selected else theme.MUTED
            )
            if row.is_label_clicked:
                session.select_sequence(sequence)
            if imgui.is_item_visible():
                colour = (
                    theme.apply_alpha(theme.GROUND_TRUTH, 0.8) if is_selected else theme.HOVERED
                )
                row.draw_frame_ranges(
                    clock.frame_boundaries, _get_frame_ranges(sequence), colour, 0.2
                )

    def _draw_cursor(self, ruler: TimelineRow, top: float, height: float) -> None:
        clock = self.session.player.clock
        for time, colour in ((clock.target_time, theme.MUTED), (clock.time, theme.WHITE)):
            if ruler.start <= time <= ruler.end and (colour == theme.WHITE or not clock.is_playing):
                x, packed_colour = ruler.to_screen(time, 0)[0], theme.pack_colour(colour)
                imgui.get_window_draw_list().add_line(
                    (x, top), (x, top + height), packed_colour, em(0.12)
                )

    def _handle_row_input(self, row: TimelineRow) -> None:
        time = row.mouse[0]
        if row.is_pressed or row.is_dragged:
            self.session.player.pause_playback()
            self.session.player.seek_to_time(min(max(time, row.start), row.end))
        elif row.wheel:
            previous_duration = row.end - row.start
            duration = max(previous_duration / 1.3**row.wheel, MIN_VISIBLE_DURATION)
            self._start = time - (time - row.start) * duration / previous_duration
            self._visible_duration = duration if duration < self._duration else math.inf
