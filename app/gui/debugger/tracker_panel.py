"""The Tracker panel: the components, parameters, camera and delays of the next run."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from imgui_bundle import imgui

from vptz.app.gui.model.components import (
    ComponentRole,
    ComponentSelection,
    find_component_class,
    format_component,
    get_source_file,
)
from vptz.app.gui.model.session import Session
from vptz.app.gui.shell.bindings import draw_button_row, format_shortcut
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons
from vptz.core.camera.profile import list_profile_names, load_profile
from vptz.core.errors import InputError
from vptz.core.runtime.parameters import Parameter
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunSettings
from vptz.trackers import registry

BUTTON_LABELS = {
    "Run": f"{icons.ICON_FA_PLAY}  Run",
    "Run and compare": "Compare",
    "Branch from this step": "Branch",
}

DEFAULT_LABEL, FROM_FILE_LABEL = "default", "From file..."
MAX_RECENT_TRACKERS = 8

_get_profile_names = cache(list_profile_names)

MAX_SLIDER_VALUE = 2**30  # the limit of imgui's sliders
LOG_SLIDER_THRESHOLD = 0.1  # a default in this lowest fraction of its range gets a log slider


def register_tracker_panel(app: GuiContext) -> None:
    panel = TrackerPanel(app)
    app.panels.append(Panel("Tracker", "left", panel.draw_panel))
    app.open_handlers.append(panel.open_python_file)


class TrackerPanel:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session, self.selection = app, app.session, app.debugger.selection
        self._tracker = ComponentField(app, "tracker")
        self._controller = ComponentField(app, "controller")

    def open_python_file(self, source_spec: SourceSpec) -> bool:
        """Select an opened or dropped .py file as the tracker."""
        if is_handled := bool(self.session.scenario) and source_spec.source.endswith(".py"):
            self._tracker.choose_file(Path(source_spec.source))
            self.app.session.show_panel("Tracker")
        return is_handled

    def draw_panel(self) -> None:
        draw_button_row(self.app, BUTTON_LABELS, primary="Run")
        imgui.begin_child("settings")
        self._tracker.draw_field()
        self._controller.draw_field()
        if self.selection.load_error:
            controls.draw_text(theme.ERROR, self.selection.load_error.message, wrap=True)
        if untrusted_specs := self.selection.untrusted_specs:
            names = " and ".join(spec.label for spec in untrusted_specs)
            controls.draw_text(theme.WARNING, f"The result file names {names}.", wrap=True)
            if imgui.button("Trust"):
                self.selection.mark_trusted()
            controls.set_tooltip("Allow that code to run on this machine. Replay does not need it.")
        controls.draw_heading("Camera")
        _draw_run_options(self.app)
        for role in ("tracker", "controller"):
            with self.session.notifier.report_errors():
                _draw_parameters(self.selection, role)
        imgui.end_child()


class ComponentField:
    def __init__(self, app: GuiContext, role: ComponentRole) -> None:
        self.app, self.role, self.selection = app, role, app.debugger.selection
        self._typed_text: str | None = None

    def draw_field(self) -> None:
        spec = self.selection.get_spec(self.role)
        tooltip_text = "A name, name(parameter=value) or file.py:Class"
        name = controls.draw_field_label(self.role.capitalize(), tooltip_text)
        imgui.set_next_item_width(-imgui.get_frame_height() - 1)
        label = format_component(spec) if spec else ""
        _, text = imgui.input_text_with_hint(
            name, DEFAULT_LABEL, label if self._typed_text is None else self._typed_text
        )
        if imgui.is_item_deactivated_after_edit():
            self._select_name(text)
        self._typed_text = text if imgui.is_item_active() else None
        if self._typed_text is None and imgui.calc_text_size(text).x > imgui.get_item_rect_size().x:
            controls.set_tooltip(text)
        imgui.same_line(spacing=1)
        flags = imgui.ComboFlags_.no_preview | imgui.ComboFlags_.height_large
        if imgui.begin_combo(f"##{self.role}s", "", flags):
            self._draw_name_list(label or DEFAULT_LABEL)
            imgui.end_combo()

    def choose_file(self, path: Path) -> None:
        self._select_name(find_component_class(path, self.role))

    def _draw_name_list(self, current: str) -> None:
        if self.role == "tracker":
            names = [*registry.list_tracker_names(), *self.app.session.preferences.trackers]
        else:
            names = [DEFAULT_LABEL, *registry.list_controller_names()]
        for name in names:
            if imgui.selectable(name, name == current)[0]:
                self._select_name("" if name == DEFAULT_LABEL else name)
        if imgui.selectable(FROM_FILE_LABEL, False)[0]:
            self.app.path_dialog.show_dialog(f"Select a {self.role} (.py)", self.choose_file)

    def _select_name(self, text: str) -> None:
        session = self.app.session
        with session.notifier.report_errors():
            self.selection.select_by_name(self.role, text)
            session.notifier.clear_latest()
            if self.role == "tracker" and get_source_file(tracker := self.selection.tracker):
                recent_trackers = dict.fromkeys([tracker.target, *session.preferences.trackers])
                session.preferences.trackers = list(recent_trackers)[:MAX_RECENT_TRACKERS]
                session.preferences.save_file()


def _draw_run_options(app: GuiContext) -> None:
    session = app.session
    settings = session.run_options.to_settings(session.projection)
    update_options = partial(_update_run_options, session)
    field_id = controls.draw_field_label("Profile", "The camera's speeds and limits")
    name = controls.draw_combo(
        field_id, settings.profile.name, [*_get_profile_names(), FROM_FILE_LABEL]
    )
    if name == FROM_FILE_LABEL:
        app.path_dialog.show_dialog(
            "Select a camera profile (.toml)", partial(_select_profile, session)
        )
    elif name:
        _select_profile(session, name)
    field_id = controls.draw_field_label("Initial fov", "Vertical field of view at the first step")
    if (fov := controls.draw_number_input(field_id, settings.fov, "%.4g°")) is not None:
        update_options(fov=fov)
    controls.draw_heading("Delays")
    if (profile := settings.profile).is_streaming:
        controls.draw_hint(
            f"Latency: video {1000 * profile.video_latency:.0f} ms, "
            f"command {1000 * profile.command_latency:.0f} ms"
        )
    field_id = controls.draw_field_label(
        "Communication",
        "Added to the video latency" if profile.is_streaming else "Communication delay per step",
    )
    if (delay := controls.draw_number_input(field_id, settings.comm_delay, "%.4g s")) is not None:
        update_options(comm_delay=delay)
    _draw_processing_delay(session, settings)
    if imgui.tree_node("Advanced"):
        imgui.tree_pop()
        _, size = imgui.input_int2(
            controls.draw_field_label("View size"), [settings.width, settings.height]
        )
        if imgui.is_item_deactivated_after_edit():
            update_options(size=tuple(size))
        changed, seed = imgui.input_int(controls.draw_field_label("Seed"), settings.seed, 0)
        if changed:
            update_options(seed=seed)
        if imgui.checkbox(controls.draw_field_label("Antialias"), settings.antialias)[0]:
            update_options(antialias=not settings.antialias)


def _draw_processing_delay(session: Session, settings: RunSettings) -> None:
    delay = settings.processing_delay
    field_id = controls.draw_field_label(
        "Processing", "Processing delay per step. A fixed value makes runs reproducible."
    )
    mode = "measured" if delay == "measured" else "fixed"
    if controls.draw_combo(field_id, mode, ["measured", "fixed"]) not in (None, mode):
        _update_run_options(session, processing_delay=0.0 if mode == "measured" else "measured")
    if delay != "measured":
        field_id = controls.draw_field_label("Fixed delay")
        if (seconds := controls.draw_number_input(field_id, delay, "%.4g s")) is not None:
            _update_run_options(session, processing_delay=seconds)


def _select_profile(session: Session, name: str | Path) -> None:
    profile, fov = load_profile(str(name)), session.run_options.fov
    low, high = profile.fov_limits
    _update_run_options(session, profile=profile, fov=fov and min(max(fov, low), high))


def _update_run_options(session: Session, **changes: Any) -> None:
    try:
        session.set_run_options(replace(session.run_options, **changes))
    except InputError as error:  # name the field, not the command-line option
        session.notifier.show_error(str(error).replace("`", ""))


def _draw_parameters(selection: ComponentSelection, role: ComponentRole) -> None:
    spec, parameters = selection.get_spec(role), selection.get_parameters(role)
    if not (spec and parameters):
        return
    controls.draw_heading(f"{role.capitalize()} parameters")
    for parameter in parameters:
        current = spec.arguments.get(parameter.name, parameter.default)
        name = controls.draw_field_label(parameter.name, parameter.doc)
        is_set = parameter.name in spec.arguments
        imgui.set_next_item_width(-em(2.3) if is_set else -1)
        value = _draw_parameter_editor(f"{name}##{role}", parameter, current)
        if is_set:
            imgui.same_line()
            if controls.draw_icon_button(icons.ICON_FA_ROTATE_LEFT, f"Reset {parameter.name}"):
                value = parameter.default
        if value != current:
            selection.set_argument(role, parameter, value)


def _draw_parameter_editor(name: str, parameter: Parameter, value: Any) -> Any:
    value_type, limits = parameter.kind or type(value), parameter.range
    if parameter.choices:
        options = {str(option): option for option in parameter.choices}
        selected = controls.draw_combo(name, str(value), list(options))
        return value if selected is None else options[selected]
    if (
        value is None
        or parameter.describe_violation(value)
        or value_type not in (bool, int, float, str)
    ):
        imgui.text_disabled("set as name(key=value)" if value is None else repr(value))
        return value
    if value_type is bool:
        return imgui.checkbox(name, value)[1]
    if value_type is str:
        _, text = imgui.input_text(name, value)
        return text if imgui.is_item_deactivated_after_edit() else value
    if limits and max(map(abs, limits)) < MAX_SLIDER_VALUE:
        (low, high), default = limits, parameter.default
        flags = imgui.SliderFlags_.always_clamp.value
        if isinstance(default, float) and 0 <= low <= default < low + LOG_SLIDER_THRESHOLD * (
            high - low
        ):
            flags |= imgui.SliderFlags_.logarithmic.value
        slider_value: float
        if value_type is int:
            changed, slider_value = imgui.slider_int(name, value, int(low), int(high), flags=flags)
        else:
            changed, slider_value = imgui.slider_float(name, value, low, high, "%.3g", flags)
            slider_value = float(f"{slider_value:.6g}")  # remove float32 rounding error
        controls.set_tooltip(format_shortcut("Ctrl+click to enter a value"))
        return slider_value if changed else value
    entered_value = controls.draw_number_input(name, value, "%.10g")
    return value if entered_value is None else value_type(entered_value)
