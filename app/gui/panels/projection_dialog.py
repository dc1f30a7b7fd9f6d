"""The Projection dialog: the layout, lens and orientation of the footage, with a live preview."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.projection_editor import ProjectionEditor
from vptz.app.gui.shell.context import Action, GuiContext
from vptz.app.gui.shell.dialogs import is_new_key_press
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import DrawArea, fit_rect
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import em
from vptz.app.minimap import create_map_image
from vptz.core.datasets.projection_options import LENS_FOV_RANGE, OPTIONS_BY_PROJECTION
from vptz.core.errors import ProjectionError
from vptz.core.geometry import Box
from vptz.core.projections import EQUIRECTANGULAR, LensPanorama, Projection
from vptz.core.projections.fisheye import PITCHES_BY_MOUNT
from vptz.core.scenario import SourceSpec
from vptz.core.video.frame_source import Frame
from vptz.core.video.tags import EYES_BY_STEREO

TITLE = "Projection"
AS_TAGGED = "as tagged"
PREVIEW_WIDTH, PREVIEW_HEIGHT = 27, 13.5  # em
IMAGE_WIDTH = 512  # pixels
_ANGLES = np.linspace(0, math.tau, 97)
UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# For each numeric option: its label, its tooltip, its change per dragged pixel, and its range.
NUMBER_FIELDS = {
    "lens_fov": ("Lens fov", "Degrees across the lens circle", 0.1, *LENS_FOV_RANGE),
    "lens_centre": ("Lens centre", "The x and y of each lens circle, in pixels", 0.5, 0, 1e5),
    "lens_radius": ("Lens radius", "In pixels", 0.5, 1, 1e5),
    "coverage": ("Coverage", "The minimum and maximum pan, then tilt, in degrees", 0.2, -360, 540),
    "orientation": ("Orientation", "Yaw, pitch and roll, in degrees", 0.1, -360, 360),
}


def register_projection_dialog(app: GuiContext) -> None:
    dialog = ProjectionDialog(app)
    app.session.on_projection_error = dialog.show_suggestion
    app.actions.append(
        Action("File", "Projection...", "", dialog.edit_scenario, lambda: app.session.scenario)
    )
    app.popups.append(dialog.draw_dialog)


class ProjectionDialog:
    def __init__(self, app: GuiContext) -> None:
        self.app = app
        self.editor: ProjectionEditor | None = None
        self._message = ""
        self._source_image, self._result_image = RenderTarget(), RenderTarget()

    def edit_scenario(self) -> None:
        scenario = self.app.session.scenario
        assert scenario
        self.editor = ProjectionEditor(self.app.session, scenario.source_spec, scenario.name)
        self._message = "Ground truth is in directions, so it does not move with these settings."

    def show_suggestion(
        self, source_spec: SourceSpec, error: ProjectionError, on_open: Callable[[], object]
    ) -> None:
        suggested_spec = replace(source_spec, **error.options)
        self.editor = ProjectionEditor(self.app.session, suggested_spec, on_open=on_open)
        self._message = (
            f"{Path(source_spec.source).name} is not a plain 360° panorama. "
            "Check the suggested settings."
        )

    def draw_dialog(self) -> None:
        if (editor := self.editor) is None:
            return
        if not imgui.is_popup_open(TITLE):
            imgui.open_popup(TITLE)
        if not controls.begin_dialog(TITLE, closable=False):
            return
        controls.draw_hint(self._message)
        self._draw_previews(editor)
        _draw_layout_fields(editor)
        if editor.scenario and editor.scenario.projection.name == editor.source_spec.projection:
            _draw_option_fields(editor)
        if editor.error:
            controls.draw_text(theme.ERROR, editor.error, wrap=True)
        else:
            controls.draw_hint("Drag a number, or double-click it to type.")
        imgui.begin_disabled(not editor.is_ready)
        should_apply = controls.draw_primary_button("Apply", em(7))
        imgui.same_line()
        should_save = controls.draw_button("Save to scenario file", em(13))
        imgui.end_disabled()
        imgui.same_line()
        should_cancel = controls.draw_button("Cancel", em(7)) or is_new_key_press(imgui.Key.escape)
        if should_apply or should_save or should_cancel:
            imgui.close_current_popup()
            editor.close()
            self.editor = None
        imgui.end_popup()
        if should_apply or should_save:
            (editor.save_options if should_save else editor.apply_options)()

    def _draw_previews(self, editor: ProjectionEditor) -> None:
        origin, width, height = imgui.get_cursor_screen_pos(), em(PREVIEW_WIDTH), em(PREVIEW_HEIGHT)
        if editor.scenario and (frame := editor.frame):
            projection = editor.scenario.projection
            aspect = frame.size[0] * editor.scenario.frame_source.tags.pixel_aspect / frame.size[1]
            source = DrawArea("source", fit_rect(Box(origin.x, origin.y, width, height), aspect))
            with source.clip_drawing():
                self._draw_image(source, self._source_image, frame, EQUIRECTANGULAR)
                if isinstance(projection, LensPanorama):
                    for circle in np.reshape(projection.circles, (-1, 4)):
                        points = circle[:2] + circle[2:] * UNIT_CIRCLE
                        source.draw_polyline(points, theme.GROUND_TRUTH, 1.5)
                source.draw_caption((0, 1), "frame")
            bounds = Box(origin.x + width + em(0.5), origin.y, width, height)
            result = DrawArea("result", fit_rect(bounds, aspect if projection.is_flat else 2))
            with result.clip_drawing():
                self._draw_image(result, self._result_image, frame, projection)
                if not projection.is_flat:
                    result.draw_polyline([(0, 0.5), (1, 0.5)], theme.apply_alpha(theme.WHITE, 0.6))
                result.draw_caption((0, 1), "result")
        imgui.set_cursor_screen_pos(origin)
        imgui.dummy((2 * width + em(0.5), height))

    def _draw_image(
        self, area: DrawArea, target: RenderTarget, frame: Frame, projection: Projection
    ) -> None:
        """Remap on the CPU, because each change of a projection would compile a new shader."""
        if target.content_key != (frame, projection):
            size = IMAGE_WIDTH, max(round(IMAGE_WIDTH * min(area.rect.h / area.rect.w, 1)), 1)
            rgba = cv2.cvtColor(create_map_image(frame, projection, size), cv2.COLOR_RGB2RGBA)
            self.app.texture_renderer.upload_pixels(target, rgba)
            target.content_key = frame, projection
        area.draw_image(target)


def _draw_layout_fields(editor: ProjectionEditor) -> None:
    projection, stereo = (
        editor.source_spec.projection or "equirectangular",
        editor.source_spec.stereo,
    )
    field_id = controls.draw_field_label("Projection")
    if choice := controls.draw_combo(field_id, projection, list(OPTIONS_BY_PROJECTION)):
        editor.set_layout(choice, stereo)
    field_id = controls.draw_field_label("Stereo", "The left eye is used")
    if choice := controls.draw_combo(field_id, stereo or AS_TAGGED, [AS_TAGGED, *EYES_BY_STEREO]):
        editor.set_layout(projection, None if choice == AS_TAGGED else choice)


def _draw_option_fields(editor: ProjectionEditor) -> None:
    if mount := editor.source_spec.mount:
        field_id = controls.draw_field_label("Mount")
        if choice := controls.draw_combo(field_id, mount, list(PITCHES_BY_MOUNT)):
            editor.set_option("mount", choice)
    for name, (label, tooltip_text, speed, minimum, maximum) in NUMBER_FIELDS.items():
        if (value := getattr(editor.source_spec, name)) is None:
            continue
        numbers = np.ravel(value).tolist()
        field_id = controls.draw_field_label(label, tooltip_text)
        width = (imgui.get_content_region_avail().x + em(0.3)) / len(numbers) - em(0.3)
        for index, number in enumerate(numbers):
            if index:
                imgui.same_line(spacing=em(0.3))
            imgui.set_next_item_width(width)
            is_changed, number = imgui.drag_float(
                f"{field_id} {index}", number, speed, minimum, maximum, "%.1f"
            )
            if is_changed:
                numbers[index] = round(number, 3)
                editor.set_option(name, numbers[0] if name == "lens_fov" else tuple(numbers))
