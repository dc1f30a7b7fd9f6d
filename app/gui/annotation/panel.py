"""The Annotate panel: the target's name and attributes, filling, and saving."""

import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.annotation.annotator import Annotator, DocumentController
from vptz.app.gui.annotation.view_tool import STATUS_COLOURS, STATUS_LABELS
from vptz.app.gui.shell.bindings import draw_button_row, draw_icon_buttons, format_shortcut
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons
from vptz.core.annotation.track import FrameStatus
from vptz.core.ground_truth import ATTRIBUTE_NAMES
from vptz.core.runtime.component_spec import ORACLE_NAME
from vptz.core.scenario import SourceSpec
from vptz.trackers import registry

ACTION_ICONS = {
    "Undo": icons.ICON_FA_ROTATE_LEFT,
    "Redo": icons.ICON_FA_ROTATE_RIGHT,
    "Previous key frame": icons.ICON_FA_ANGLE_LEFT,
    "Set key frame": icons.ICON_FA_DIAMOND,
    "Next key frame": icons.ICON_FA_ANGLE_RIGHT,
    "Mark range as absent": icons.ICON_FA_EYE_SLASH,
    "Delete at cursor": icons.ICON_FA_ERASER,
}
GESTURES = {
    "Drag": "draw or adjust the box",
    "Shift+drag": "redraw the box",
    "Click": "move the box",
    "Right-drag": "pan and tilt",
    "Shift+arrows": "move by 1 px",
    "Ctrl+arrows": "resize by 2 px",
    "N": "jump forward",
}


class AnnotationPanel:
    def __init__(self, app: GuiContext, annotator: Annotator) -> None:
        self.app, self.session, self.annotator = app, app.session, annotator

    def draw_panel(self) -> None:
        annotator, controller = self.annotator, self.annotator.controller
        if controller is None:
            return
        label = "Done" if annotator.is_active else "Edit"
        draw_button_row(
            self.app, {"Edit ground truth": label, "New target": "New", "Save": "Save"}, "Save"
        )
        imgui.begin_child("annotation")
        self._draw_save_state(controller)
        if annotator.is_active:
            with self.session.notifier.report_errors():
                self._draw_name_field(controller)
            self._draw_edit_controls()
            controls.draw_heading("Attributes")
            self._draw_attributes()
            _draw_gestures()
        else:
            controls.draw_hint("Draw boxes on key frames. The other frames are interpolated.")
        imgui.end_child()

    def _draw_save_state(self, controller: DocumentController) -> None:
        if unsaved := self.annotator.unsaved_editors:
            names = ", ".join(editor.track.name for editor in unsaved)
            controls.draw_text(theme.WARNING, f"Unsaved: {names}", wrap=True)
            destination = controller.document.destination or "a new scenario"
            controls.set_tooltip(
                f"Save writes to {destination}.\nUntil then, changes are autosaved."
            )
        elif path := controller.document.sidecar_file:
            if imgui.small_button(f"Open this video's scenario, {path.name}"):
                self.app.open_source(SourceSpec(str(path)))
        else:
            controls.draw_hint("No unsaved changes.")
        for index, editor in enumerate(controller.document.editors):
            is_empty = editor.sequence is None and (editor.undo_stack or editor.redo_stack)
            label = f"Edit {editor.track.name} (no boxes)###empty {index}"
            if is_empty and editor is not self.annotator.editor and imgui.small_button(label):
                self.session.player.is_free_view = True
                self.annotator.edit_target(editor)

    def _draw_name_field(self, controller: DocumentController) -> None:
        annotator, flags = self.annotator, imgui.InputTextFlags_.auto_select_all
        assert annotator.editor
        _, text = imgui.input_text(controls.draw_field_label("Name"), annotator.track.name, flags)
        if imgui.is_item_deactivated_after_edit():
            controller.document.rename_track(annotator.editor, text)
            annotator.publish_changes()

    def _draw_edit_controls(self) -> None:
        annotator, track = self.annotator, self.annotator.track
        draw_icon_buttons(self.app, ACTION_ICONS)
        imgui.new_line()
        for status in (
            FrameStatus.KEY,
            FrameStatus.INTERPOLATED,
            FrameStatus.TRACKED,
            FrameStatus.ABSENT,
        ):
            if (
                count := np.count_nonzero(track.statuses == status.value)
            ) or status == FrameStatus.KEY:
                _wrap_line(text := f"{STATUS_LABELS[status]}: {count:,}")
                controls.draw_text(STATUS_COLOURS[status], text)
                imgui.same_line()
        imgui.new_line()
        name = controls.draw_field_label("Jump interval", "The time by which N and Shift+N seek")
        if (
            seconds := controls.draw_number_input(name, annotator.jump_interval, "%.4g s")
        ) and seconds > 0:
            annotator.jump_interval = seconds
        names = [name for name in registry.list_tracker_names() if name != ORACLE_NAME]
        names += self.session.preferences.trackers
        annotator.tracker = (
            controls.draw_combo(controls.draw_field_label("Fill tracker"), annotator.tracker, names)
            or annotator.tracker
        )
        fill_label = "Stop" if annotator.fill else "Fill from here"
        draw_button_row(
            self.app, {"Start or stop fill": fill_label, "Fill between all key frames": "Fill all"}
        )

    def _draw_attributes(self) -> None:
        annotator, selected = self.annotator, self.annotator.track.attributes
        for attribute in dict.fromkeys([*ATTRIBUTE_NAMES, *selected]):
            _wrap_line(attribute)
            if (controls.draw_primary_button if attribute in selected else imgui.button)(
                f"{attribute}##attribute"
            ):
                annotator.set_attribute(attribute, attribute not in selected)
            controls.set_tooltip(ATTRIBUTE_NAMES.get(attribute, ""))
            imgui.same_line(spacing=em(0.25))
        _wrap_line("custom attribute")
        imgui.set_next_item_width(-1)
        flags = imgui.InputTextFlags_.enter_returns_true
        is_submitted, text = imgui.input_text_with_hint("##custom attribute", "custom", "", flags)
        for attribute in text.replace(",", " ").split() if is_submitted else ():
            if attribute.isprintable():
                annotator.set_attribute(
                    attribute.upper() if attribute.upper() in ATTRIBUTE_NAMES else attribute, True
                )


def _draw_gestures() -> None:
    imgui.spacing()
    imgui.push_style_var(imgui.StyleVar_.item_spacing, (0, 0))
    for gesture, effect in GESTURES.items():
        controls.draw_text(theme.ACCENT_TEXT, format_shortcut(gesture))
        imgui.same_line(em(controls.LABEL_WIDTH))
        controls.draw_hint(effect)
    imgui.pop_style_var()


def _wrap_line(text: str) -> None:
    """Start a new line if `text` does not fit on the current one."""
    required_width = imgui.calc_text_size(text).x + 2 * imgui.get_style().frame_padding.x
    if required_width > imgui.get_content_region_avail().x:
        imgui.new_line()
