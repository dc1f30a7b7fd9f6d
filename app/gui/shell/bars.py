"""The menu bar and the status bar."""

from typing import get_args

from imgui_bundle import imgui

from vptz.app.gui.model.jobs import BackgroundJob
from vptz.app.gui.model.session import Session
from vptz.app.gui.shell.bindings import format_shortcut
from vptz.app.gui.shell.context import GuiContext, MenuName
from vptz.app.gui.shell.dialogs import request_quit
from vptz.app.gui.shell.layout import get_panel_window
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons


def draw_menu_bar(app: GuiContext) -> None:
    for menu in get_args(MenuName):
        actions = [action for action in app.actions if action.menu == menu]
        if not (actions and imgui.begin_menu(menu)):
            continue
        if menu == "View":
            _draw_panel_toggles(app)
        for action in actions:
            if action.starts_group:
                imgui.separator()
            state = action.is_checked(), bool(action.is_enabled())
            if imgui.menu_item(action.label, format_shortcut(action.keys), *state)[0]:
                app.run_action(action)
            if action.label == "Open directory...":
                _draw_recent_menu(app)
        if menu == "File":
            imgui.separator()
            if imgui.menu_item("Quit", "", False)[0]:
                request_quit(app)
        imgui.end_menu()


def _draw_panel_toggles(app: GuiContext) -> None:
    for panel in app.panels:
        window = get_panel_window(panel.title)
        clicked, window.is_visible = imgui.menu_item(panel.title, "", window.is_visible)
        panel.is_in_front &= window.is_visible
        if clicked and window.is_visible:
            app.session.show_panel(panel.title)
    imgui.separator()


def _draw_recent_menu(app: GuiContext) -> None:
    recent = app.session.preferences.recent
    if imgui.begin_menu("Open recent", bool(recent)):
        for source_spec in recent:
            if imgui.menu_item(controls.escape_label(source_spec.source), "", False)[0]:
                app.open_source(source_spec)
        imgui.end_menu()


def draw_status_bar(app: GuiContext) -> None:
    session = app.session
    imgui.align_text_to_frame_padding()
    for job in session.jobs:
        if job.is_visible:
            draw_job_progress(job, em(12))
            imgui.same_line()
            imgui.text(job.text)
            imgui.same_line(spacing=em(2))
    if notification := session.notifier.latest:
        if controls.draw_icon_button(icons.ICON_FA_XMARK, "Dismiss"):
            session.notifier.clear_latest()
        imgui.same_line()
        controls.draw_text(theme.ERROR if notification.is_error else theme.TEXT, notification.text)
        controls.set_tooltip(notification.text)
    elif not any(job.is_visible for job in session.jobs):
        hints = filter(None, (get_hint() for get_hint in app.hint_providers))
        hint = next(hints, _get_default_hint(session))
        imgui.text_disabled(f"{hint} F1: shortcuts.".strip())


def _get_default_hint(session: Session) -> str:
    if session.player.manual_run and not session.player.is_running:
        return "Move the camera or press Space to start the clock."
    if session.player.has_velocity_control:
        return "Hold an arrow key, = or -, or use a gamepad. Shift: faster. M: end manual control."
    if session.player.manual_run:
        return "Click, drag, arrow keys or a gamepad: steer. M: end manual control."
    if session.player.is_showing_runs and session.player.is_running:
        return "Space: pause. J: first failure. Wheel: magnify."
    if session.player.is_showing_runs:
        return "Comma, period: step. To branch, drag the box, or edit a parameter and press Branch."
    if session.scenario is None:
        return ""
    next_action = "R: run the tracker" if session.sequence else "B: draw a box. A: annotate"
    return f"Drag: pan and tilt. Wheel: zoom. Click: centre. {next_action}."


def draw_job_progress(job: BackgroundJob, width: float) -> None:
    imgui.push_id(str(id(job)))
    if imgui.button("Cancel"):
        job.request_cancel()
    imgui.same_line()
    # A negative fraction draws an indeterminate bar.
    fraction = -imgui.get_time() if job.fraction is None else job.fraction
    imgui.progress_bar(fraction, (width, 0))
    imgui.pop_id()
