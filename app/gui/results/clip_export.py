"""Export the selected run as a video."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from imgui_bundle import imgui

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.model.run_export import create_record_builder
from vptz.app.gui.model.session import Session
from vptz.app.gui.shell.context import Action, GuiContext
from vptz.app.gui.shell.dialogs import is_new_key_press
from vptz.app.gui.widgets import controls
from vptz.app.gui.widgets.theme import em
from vptz.app.video_export.export import check_clip_path, export_clip
from vptz.core.limits import MAX_VIEW_SIDE
from vptz.core.progress import ProgressCallback

DIALOG_TITLE = "Export as MP4"
VIEW_SIZE_LABEL, CUSTOM_SIZE_LABEL = "view size", "custom"
PRESET_SIZES = {
    VIEW_SIZE_LABEL: None,
    **{f"{w}×{h}": (w, h) for w, h in ((1280, 720), (1920, 1080), (3840, 2160))},
}


@dataclass(frozen=True)
class ClipOptions:
    size: tuple[int, int] | None = None  # None for the run's view size
    has_overlays: bool = True


def register_clip_export(app: GuiContext) -> None:
    runs, dialog = app.session.runs, ExportDialog(app)

    def has_partial_run() -> object:
        return runs.selected and runs.selected.steps and runs.selected.pending_state

    action = partial(Action, "File")
    app.actions += [
        action(
            "Export run as MP4...",
            "Ctrl+E",
            partial(dialog.show_dialog, True),
            lambda: runs.selected,
        ),
        action(
            "Export computed steps as MP4...",
            "",
            partial(dialog.show_dialog, False),
            has_partial_run,
        ),
    ]
    app.popups.append(dialog.draw_dialog)


class ExportDialog:
    """Asks for the clip's options, and then for its path. It retains the options."""

    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._options, self._size_label = ClipOptions(), VIEW_SIZE_LABEL
        self._is_open_requested = self._run_to_end = False

    def show_dialog(self, run_to_end: bool) -> None:
        self.session.player.pause_playback()
        self._is_open_requested, self._run_to_end = True, run_to_end

    def draw_dialog(self) -> None:
        if self._is_open_requested:
            imgui.open_popup(DIALOG_TITLE)
        self._is_open_requested, run = False, self.session.runs.selected
        if not (run and controls.begin_dialog(DIALOG_TITLE)):
            return
        has_keyboard = not imgui.get_io().want_text_input
        self._draw_options(run)
        imgui.spacing()
        is_accepted = controls.draw_primary_button("Export...", em(9))
        is_accepted |= has_keyboard and is_new_key_press(imgui.Key.enter)
        imgui.same_line()
        is_cancelled = controls.draw_button("Cancel", em(9))
        if is_accepted or is_cancelled or is_new_key_press(imgui.Key.escape):
            imgui.close_current_popup()
        imgui.end_popup()
        if is_accepted:
            export = finish_and_export if self._run_to_end else export_run
            on_accept = partial(export, self.session, run, options=self._options)
            self.app.path_dialog.show_dialog(
                f"Export run {run.letter} as MP4", on_accept, "clip.mp4"
            )

    def _draw_options(self, run: DebugRun) -> None:
        field_id = controls.draw_field_label("Size", "The vertical field of view is unchanged")
        labels = [*PRESET_SIZES, CUSTOM_SIZE_LABEL]
        self._size_label = (
            controls.draw_combo(field_id, self._size_label, labels) or self._size_label
        )
        if self._size_label == CUSTOM_SIZE_LABEL:
            current = self._options.size or (
                run.episode.settings.width,
                run.episode.settings.height,
            )
            _, sides = imgui.input_int2(controls.draw_field_label("Width, height"), list(current))
            width, height = (min(max(side, 1), MAX_VIEW_SIDE) for side in sides)
            self._options = replace(self._options, size=(width, height))
        else:
            self._options = replace(self._options, size=PRESET_SIZES[self._size_label])
        field_id = controls.draw_field_label("Overlays", "Boxes, captions and a map")
        _, has_overlays = imgui.checkbox(field_id, self._options.has_overlays)
        self._options = replace(self._options, has_overlays=has_overlays)


def finish_and_export(session: Session, run: DebugRun, path: Path, options: ClipOptions) -> None:
    """Compute the remaining steps, export the run, and restore the clock's position."""
    check_clip_path(path, run.scenario)
    if run.is_manual or not run.pending_state:
        export_run(session, run, path, options)
        return
    original_time = session.player.clock.time

    def export_when_finished() -> float | None:
        if run.pending_state:
            return None
        export_run(session, run, path, options)
        return original_time

    session.player.is_free_view = False
    session.notifier.show_info(f"Running {run.letter} to its end before the export. Space cancels.")
    session.player.run_until(export_when_finished)


def export_run(session: Session, run: DebugRun, path: Path, options: ClipOptions) -> None:
    build_record = create_record_builder(run, session.player.renderer.name)

    def encode_clip(report_progress: ProgressCallback) -> str:
        return export_clip(
            build_record(),
            run.scenario,
            run.episode,
            path,
            report_progress,
            size=options.size,
            overlays=options.has_overlays,
        )

    session.notifier.clear_latest()
    session.start_job(f"Exporting {path.name}", encode_clip, session.notifier.show_info)
