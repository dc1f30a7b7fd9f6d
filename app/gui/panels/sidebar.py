"""The Scenario panel (sequences and source notes) and the Camera panel (pose and presets)."""

import math
from dataclasses import replace
from functools import partial
from itertools import count

from imgui_bundle import imgui

from vptz.app.gui.model.session import Session
from vptz.app.gui.shell.bindings import draw_action_checkbox, is_keyboard_captured
from vptz.app.gui.shell.context import Action, GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons
from vptz.core.ground_truth import ATTRIBUTE_NAMES
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.text_format import format_as_options

PRESET_KEYS = "123456789"


def register_scenario_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Scenario", "top left", partial(_draw_scenario_panel, app.session)))


def _draw_scenario_panel(session: Session) -> None:
    _draw_scenario_selector(session)
    scenario = session.scenario
    assert scenario
    frame_source, clock = scenario.frame_source, session.player.clock
    frame_count = clock.last_frame + 1
    length = (
        f"{frame_count:,} frames, {frame_count / clock.duration:.4g} fps"
        if frame_count > 1
        else "one image"
    )
    projection_label = (
        "360°" if scenario.projection == EQUIRECTANGULAR else scenario.projection.name
    )
    controls.draw_hint(f"{frame_source.width}×{frame_source.height} {projection_label}, {length}")
    controls.set_tooltip(str(frame_source.path))
    if not scenario.sequences:
        controls.draw_hint("No ground truth. Draw an initial box (B), or annotate (A).")
        _draw_projection_fields(session)
    for index, sequence in enumerate(scenario.sequences):
        label = f"{controls.escape_label(sequence.name)}##{index}"
        if imgui.selectable(label, sequence is session.sequence)[0]:
            session.select_sequence(sequence)
        attributes = " ".join(sequence.attributes)
        frames = (
            f"{len(sequence.frames):,} boxes on frames {sequence.first_frame}–{sequence.last_frame}"
        )
        attribute_names = (ATTRIBUTE_NAMES.get(code, code) for code in sequence.attributes)
        controls.set_tooltip(f"{frames}\n{', '.join(attribute_names)}".strip())
        free_width = imgui.get_content_region_avail().x - imgui.calc_text_size(attributes).x
        if free_width > imgui.calc_text_size(sequence.name).x + theme.em():
            imgui.same_line(imgui.get_cursor_pos_x() + free_width)
            imgui.text_disabled(attributes)
    for note in scenario.notes:
        controls.draw_hint(format_as_options(note))
    for problem in session.collection.problems:
        controls.draw_text(theme.WARNING, format_as_options(problem), wrap=True)


def _draw_scenario_selector(session: Session) -> None:
    assert session.scenario
    names = [scenario.name for scenario in session.collection.scenarios]
    if len(names) < 2:
        imgui.text(session.scenario.name)
        return
    imgui.set_next_item_width(-1)
    name = controls.draw_combo("##scenario", session.scenario.name, names)
    if name and name != session.scenario.name:
        scenario = session.collection.select_scenario(name)
        session.request_close(f"Opening {name}", partial(session.select_scenario, scenario))


def _draw_projection_fields(session: Session) -> None:
    """A video without a scenario file does not state its projection."""
    assert session.scenario
    source_spec, projection = session.scenario.source_spec, session.projection
    is_bare = source_spec.source == str(session.scenario.frame_source.path)
    if not is_bare or projection.get_parameters():  # File > Projection has the other options
        return
    projections = {"360°": "equirectangular", "flat": "flat"}
    field_id = controls.draw_field_label(
        "Projection", "Equirectangular 360° video, or flat (perspective) video"
    )
    if projection_label := controls.draw_combo(
        field_id, "flat" if projection.is_flat else "360°", list(projections)
    ):
        session.open_source(
            replace(source_spec, projection=projections[projection_label], hfov=None)
        )
    if projection.is_flat:
        field_id = controls.draw_field_label(
            "Source hfov", "Horizontal field of view of the recording camera"
        )
        if (
            hfov := controls.draw_number_input(field_id, projection.default_camera.hfov, "%.4g°")
        ) is not None:
            session.open_source(replace(source_spec, projection="flat", hfov=hfov))


def register_camera_panel(app: GuiContext) -> None:
    panel = CameraPanel(app)
    app.panels.append(Panel("Camera", "left", panel.draw_panel))
    is_open = lambda: app.session.scenario  # noqa: E731
    app.actions.append(Action("Camera", "Save preset", "P", panel.save_preset, is_open))
    app.popups.append(partial(_handle_preset_keys, app.session))


class CameraPanel:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._preset_name = ""

    def draw_panel(self) -> None:
        self._draw_pose_fields()
        for label in ("Follow target", "Manual control"):
            draw_action_checkbox(self.app, label)
        self._draw_presets()

    def save_preset(self) -> None:
        camera, presets = self.session.camera, self.session.presets
        default_name = next(
            name for number in count(1) if (name := f"Preset {number}") not in presets
        )
        name, self._preset_name = self._preset_name.strip() or default_name, ""
        self.session.set_presets(presets | {name: (camera.pan, camera.tilt, camera.fov)})

    def _draw_pose_fields(self) -> None:
        camera, profile = self.session.camera, self.session.run_options.profile
        pose = [camera.pan, camera.tilt, camera.fov]
        limits = profile.pan_limits or (-180, 180), profile.tilt_limits, profile.fov_limits
        for index, label in enumerate(("Pan", "Tilt", "Field of view")):
            name = controls.draw_field_label(label)
            imgui.set_next_item_width(-em(4.6))
            flags = imgui.SliderFlags_.logarithmic if index == 2 else 0
            low, high = limits[index]
            is_dragged, value = imgui.slider_float(name, pose[index], low, high, "", flags)
            imgui.same_line()
            imgui.set_next_item_width(-1)
            is_edited, value = imgui.input_double(f"{name} value", value, format="%.2f")
            if (is_dragged or is_edited) and math.isfinite(value):
                self.session.move_camera((*pose[:index], value, *pose[index + 1 :]))

    def _draw_presets(self) -> None:
        session = self.session
        controls.draw_heading("Presets")
        imgui.set_next_item_width(-em(3.6))
        flags = imgui.InputTextFlags_.enter_returns_true
        is_submitted, self._preset_name = imgui.input_text_with_hint(
            "##preset", "name", self._preset_name, flags
        )
        imgui.same_line()
        if imgui.button("Save##preset", (-1, 0)) or is_submitted:
            self.save_preset()
        for index, (name, pose) in enumerate(session.presets.items()):
            imgui.push_id(index)
            if controls.draw_icon_button(icons.ICON_FA_XMARK, "Delete preset"):
                session.set_presets(
                    {key: other_pose for key, other_pose in session.presets.items() if key != name}
                )
            imgui.same_line()
            if imgui.menu_item(controls.escape_label(name), PRESET_KEYS[index : index + 1], False)[
                0
            ]:
                session.move_camera(pose)
            imgui.pop_id()
        if not session.presets:
            controls.draw_hint("Presets are stored per video. Keys 1 to 9 recall them.")


def _handle_preset_keys(session: Session) -> None:
    if not is_keyboard_captured():
        for digit, pose in zip(PRESET_KEYS, session.presets.values(), strict=False):
            if imgui.is_key_pressed(imgui.Key[f"_{digit}"], False):
                session.move_camera(pose)
