"""The debugger's actions, and the tool that draws a box to track from."""

from functools import partial

from imgui_bundle import imgui

from vptz.app.gui.model.run_export import format_evaluate_commands
from vptz.app.gui.shell.context import Action, GuiContext
from vptz.app.gui.shell.dialogs import show_save_runs_dialog
from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.view_canvas import BoxEditor, ViewCanvas
from vptz.core.errors import InputError


def register_debug_actions(app: GuiContext) -> None:
    session, debugger, runs = app.session, app.debugger, app.session.runs
    tool = _InitialBoxTool(app)

    def is_open() -> object:
        return session.scenario

    def has_runs() -> object:
        return runs.visible

    def is_showing_runs() -> bool:
        return session.player.is_showing_runs

    def toggle_free_view() -> None:
        session.player.is_free_view = not session.player.is_free_view

    def jump_to_failure() -> None:
        debugger.monitor.jump_to_first_failure()
        app.session.show_panel("Step")

    def select_next_run() -> None:
        visible_runs = runs.visible
        debugger.select_run(
            visible_runs[
                (visible_runs.index(runs.selected or visible_runs[0]) + 1) % len(visible_runs)
            ]
        )

    def copy_command() -> None:
        for run in runs.visible:
            if not session.has_saved_ground_truth(run):
                raise InputError(
                    f"run {run.letter} used unsaved annotation, which a command cannot read; "
                    "save the annotation and run the tracker again"
                )
        imgui.set_clipboard_text(lines := format_evaluate_commands(runs.visible))
        has_branch = any(run.history.outputs or run.history.corrections for run in runs.visible)
        note = " (a branch is run from the first frame)" if has_branch else ""
        session.notifier.show_info(f"Copied{note}: {'; '.join(lines.splitlines())}")

    def save_visible_runs() -> None:
        show_save_runs_dialog(app, runs.visible)

    def close_all_runs() -> None:
        session.request_close("Closing all runs", runs.remove_all)

    debug_action = partial(Action, "Debug")
    app.actions += [
        debug_action(
            "Run",
            "R",
            debugger.start_run,
            is_open,
            tooltip_text="Run from the start of the selected sequence",
        ),
        debug_action(
            "Run and compare",
            "Shift+R",
            partial(debugger.start_run, compare=True),
            is_open,
            tooltip_text="Run side by side with the visible runs",
        ),
        debug_action(
            "Track from a drawn box", "B", tool.toggle_active, is_open, lambda: tool.is_active
        ),
        debug_action(
            "Branch from this step",
            "Ctrl+B",
            debugger.create_branch,
            lambda: debugger.can_branch,
            tooltip_text="Continue from the displayed step with the current parameters",
            starts_group=True,
        ),
        debug_action(
            "Go to first failure",
            "J",
            jump_to_failure,
            is_showing_runs,
            tooltip_text="The first step with the target out of view or an overlap below 0.1",
        ),
        debug_action("Select next run", "Tab", select_next_run, has_runs, starts_group=True),
        debug_action(
            "Free view", "V", toggle_free_view, has_runs, lambda: not session.player.is_showing_runs
        ),
        debug_action("Close all runs", "", close_all_runs, lambda: runs.all),
        Action(
            "Camera",
            "Manual control",
            "M",
            debugger.toggle_manual_control,
            is_open,
            lambda: bool(session.player.manual_run),
            tooltip_text="Steer a scored run with the selected camera profile and delays",
        ),
        Action("File", "Save runs...", "Ctrl+Shift+S", save_visible_runs, has_runs),
        Action("File", "Copy evaluate command", "Ctrl+Shift+C", copy_command, has_runs),
    ]
    app.tools.append(tool.draw_overlay)
    app.update_callbacks.append(debugger.update)
    app.close_callbacks.append(debugger.selection.close)


class _InitialBoxTool:
    def __init__(self, app: GuiContext) -> None:
        self.session, self.debugger = app.session, app.debugger
        self._is_enabled = False
        self._editor = BoxEditor()

    @property
    def is_active(self) -> bool:
        self._is_enabled &= not self.session.player.is_showing_runs
        return self._is_enabled

    def toggle_active(self) -> None:
        self._is_enabled = not self.is_active
        self.session.player.pause_playback()
        self.session.player.is_free_view = True

    def draw_overlay(self, canvas: ViewCanvas) -> bool:
        if not self.is_active:
            return False
        canvas.draw_caption((0.5, 0), "Drag a box around the target. Esc cancels.", theme.WARNING)
        box = self._editor.edit_box(canvas, None, theme.WARNING, can_create=True)
        self._is_enabled = not (box or imgui.is_key_pressed(imgui.Key.escape))
        if box:
            with self.session.notifier.report_errors():
                self.debugger.track_box(canvas.camera, canvas.frame, box)
        return True
