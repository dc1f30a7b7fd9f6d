"""Modal dialogs: the list of shortcuts, and confirmation before unsaved runs are closed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

from imgui_bundle import hello_imgui, imgui

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.model.run_export import save_runs
from vptz.app.gui.shell.bindings import format_shortcut
from vptz.app.gui.shell.context import Action, GuiContext, MenuName
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em

HELP_TITLE = "Keyboard and mouse"
MOUSE_GESTURES = [
    ("Drag", "Pan and tilt"),
    ("Wheel", "Zoom"),
    ("Click", "Centre the camera"),
    ("Click the map", "Point the camera"),
    ("Drag the sphere", "Orbit"),
    ("Wheel on a run", "Magnify"),
    ("Drag a run's box", "Branch with that box"),
    ("Wheel on the timeline", "Zoom the time axis"),
    ("Drop a file", "Open"),
]
HELP_COLUMN_COUNT = 3

UNSAVED_RUNS_TITLE = "Unsaved runs"
MAX_LISTED_RUNS = 8


def register_help_dialog(app: GuiContext) -> None:
    app.actions.append(
        Action("Help", HELP_TITLE, "F1", lambda: setattr(app, "is_help_requested", True))
    )
    app.popups.append(partial(_draw_help_dialog, app))


def _draw_help_dialog(app: GuiContext) -> None:
    just_opened, app.is_help_requested = app.is_help_requested, False
    if just_opened:
        imgui.open_popup(HELP_TITLE)
    if not controls.begin_dialog(HELP_TITLE):
        return
    sections = {"Mouse": MOUSE_GESTURES}
    for menu in get_args(MenuName):
        rows = [
            (format_shortcut(action.keys), action.label)
            for action in app.actions
            if action.menu == menu and action.keys
        ]
        sections |= {menu: rows} if rows else {}
    for index, column in enumerate(_partition_sections(sections)):
        if index:
            imgui.same_line(spacing=em(2))
        _draw_help_column({title: sections[title] for title in column})
    controls.draw_hint("Keys 1 to 9 recall camera presets.")
    if not just_opened and any(map(imgui.is_key_pressed, (imgui.Key.f1, imgui.Key.escape))):
        imgui.close_current_popup()
    imgui.end_popup()


def _partition_sections(sections: dict[str, list[tuple[str, str]]]) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in range(HELP_COLUMN_COUNT)]
    for title in sorted(sections, key=lambda title: -len(sections[title])):
        min(columns, key=lambda column: sum(len(sections[other]) + 2 for other in column)).append(
            title
        )
    return columns


def _draw_help_column(sections: dict[str, list[tuple[str, str]]]) -> None:
    width = max(imgui.calc_text_size(key).x for rows in sections.values() for key, _ in rows)
    imgui.begin_group()
    for title, rows in sections.items():
        imgui.text_disabled(title.upper())
        for key, label in rows:
            controls.draw_text(theme.ACCENT_TEXT, key)
            imgui.same_line(width + em(0.8))
            imgui.text(label.removesuffix("..."))
        imgui.dummy((0, em(0.4)))
    imgui.end_group()


def register_unsaved_runs_dialog(app: GuiContext) -> None:
    app.popups.append(partial(_draw_unsaved_runs_dialog, app))


def request_quit(app: GuiContext) -> None:
    params = hello_imgui.get_runner_params()
    app.session.request_close("Quitting", partial(setattr, params, "app_shall_exit", True))


def show_save_runs_dialog(
    app: GuiContext, runs: Sequence[DebugRun], on_saved: Callable[[], object] = lambda: None
) -> None:
    save = partial(save_runs, app.session, runs, on_saved=on_saved)
    app.path_dialog.show_dialog(
        "Save runs to a result directory", save, "results", is_directory=True
    )


def _draw_unsaved_runs_dialog(app: GuiContext) -> None:
    close_request = app.session.close_request
    if close_request is None:
        return
    if not imgui.is_popup_open(UNSAVED_RUNS_TITLE):
        imgui.open_popup(UNSAVED_RUNS_TITLE)
    if not controls.begin_dialog(UNSAVED_RUNS_TITLE, closable=False):
        return
    imgui.text(f"{close_request.operation} would discard manual input in these runs:")
    for run in close_request.runs[:MAX_LISTED_RUNS]:
        controls.draw_text(theme.get_run_colour(run.slot), run.name)
        imgui.same_line()
        imgui.text_disabled(run.describe_user_input())
    if unlisted_runs := close_request.runs[MAX_LISTED_RUNS:]:
        imgui.text_disabled(f"and {len(unlisted_runs)} more")
    imgui.spacing()
    should_save = controls.draw_primary_button("Save...", em(7)) or is_new_key_press(
        imgui.Key.enter
    )
    imgui.same_line()
    should_discard = imgui.button("Discard", (em(7), 0))
    imgui.same_line()
    if (
        imgui.button("Cancel", (em(7), 0))
        or is_new_key_press(imgui.Key.escape)
        or should_save
        or should_discard
    ):
        imgui.close_current_popup()
        app.session.close_request = None
    imgui.end_popup()
    if should_save:
        show_save_runs_dialog(app, close_request.runs, close_request.on_confirm)
    elif should_discard:
        close_request.on_confirm()


def is_new_key_press(key: imgui.Key) -> bool:
    """Ignore the key press that opened the dialog."""
    return imgui.is_key_pressed(key, False) and not imgui.is_window_appearing()
