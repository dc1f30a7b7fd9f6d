"""The Annotate menu, and the registration of the annotation feature."""

import os
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from vptz.app.gui.annotation.annotator import (
    PANEL_TITLE,
    Annotator,
    find_frame_at_offset,
    find_furthest_from_key_frame,
    find_next_key_frame,
)
from vptz.app.gui.annotation.panel import AnnotationPanel
from vptz.app.gui.annotation.view_tool import AnnotationTool, draw_track_row
from vptz.app.gui.shell.context import Action, GuiContext, Panel
from vptz.core.annotation.track import FrameStatus

# macOS labels the Backspace key "delete".
DELETE_KEY = "Backspace" if sys.platform == "darwin" else "Delete"
STATUS_HINT = "Drag: set a key frame. N: jump forward. T: fill with a tracker. A: stop editing."


def register_annotation(app: GuiContext) -> None:
    annotator = Annotator(app.session)
    app.actions += [
        *_create_mode_actions(app, annotator),
        *_create_edit_actions(annotator),
        *_create_navigation_actions(annotator),
    ]
    app.actions += _create_save_actions(app, annotator)
    app.panels.append(
        Panel(PANEL_TITLE, "left", AnnotationPanel(app, annotator).draw_panel, visible=False)
    )
    app.tools.append(AnnotationTool(app, annotator).draw_overlay)
    app.timeline_drawers.append(partial(draw_track_row, annotator))
    app.update_callbacks.append(annotator.update)
    app.hint_providers.append(lambda: STATUS_HINT * annotator.is_active)
    app.close_callbacks.append(partial(_close_annotator, annotator))


def _close_annotator(annotator: Annotator) -> None:
    annotator.close()
    if (controller := annotator.controller) and controller.document.unsaved:
        source = controller.scenario.source_spec.source
        print(f"vptz: unsaved annotation; open {source} to recover it", file=sys.stderr)


def _create_mode_actions(app: GuiContext, annotator: Annotator) -> list[Action]:
    def toggle_editing() -> None:
        (annotator.end_editing if annotator.is_active else annotator.begin_editing)()

    def can_begin() -> object:
        return annotator.controller and not annotator.fill

    return [
        Action(
            "Annotate",
            "Edit ground truth",
            "A",
            toggle_editing,
            can_begin,
            lambda: annotator.is_active,
        ),
        Action(
            "Annotate", "New target", "Shift+A", partial(annotator.begin_editing, True), can_begin
        ),
    ]


def _create_edit_actions(annotator: Annotator) -> list[Action]:
    def create_action(
        label: str,
        keys: str,
        run: Callable[[], object],
        condition: Callable[[], object] = lambda: True,
        **options: bool,
    ) -> Action:
        def is_enabled() -> object:
            return annotator.is_active and not annotator.fill and condition()

        return Action("Annotate", label, keys, run, is_enabled, **options)  # type: ignore[arg-type]

    def has_box() -> int:
        return len(annotator.track.anchors)

    def can_set_key_frame() -> object:
        return has_box() and annotator.track.stored_statuses[annotator.frame] != FrameStatus.KEY

    def set_key_frame() -> None:
        annotator.set_key_frame(
            annotator.frame, annotator.track.interpolate_records(np.array([annotator.frame]))[0]
        )

    def toggle_fill() -> None:
        (annotator.stop_fill if annotator.fill else annotator.start_fill)()

    def can_fill() -> object:
        return annotator.fill or (annotator.is_active and has_box())

    def remove_target() -> None:
        annotator.apply_change(
            annotator.track.clear_span(0, annotator.session.player.clock.last_frame)
        )

    def cancel_selection() -> None:
        annotator.selection_start = None

    def get_history_reader(name: str) -> Callable[[], object]:
        return lambda: getattr(annotator.editor, name)

    return [
        create_action(
            "Undo",
            "Ctrl+Z",
            annotator.undo_edit,
            get_history_reader("undo_stack"),
            starts_group=True,
        ),
        create_action(
            "Redo", "Ctrl+Shift+Z", annotator.redo_edit, get_history_reader("redo_stack")
        ),
        create_action("Set key frame", "K", set_key_frame, can_set_key_frame, starts_group=True),
        create_action("Mark range as absent", "X", annotator.mark_absent),
        create_action(
            "Cancel selection",
            "Esc",
            cancel_selection,
            lambda: annotator.selection_start is not None,
        ),
        create_action("Delete at cursor", DELETE_KEY, annotator.delete_at_cursor),
        create_action("Delete target", "", remove_target, has_box),
        Action("Annotate", "Start or stop fill", "T", toggle_fill, can_fill, starts_group=True),
        create_action(
            "Fill between all key frames", "Shift+T", partial(annotator.start_fill, True), has_box
        ),
    ]


def _create_navigation_actions(annotator: Annotator) -> list[Action]:
    def jump_by_interval(direction: int) -> None:
        seconds = direction * annotator.jump_interval
        annotator.seek_to_frame(find_frame_at_offset(annotator.track, annotator.frame, seconds))

    def seek_to_key_frame(direction: int) -> None:
        annotator.seek_to_frame(find_next_key_frame(annotator.track, annotator.frame, direction))

    def seek_to_furthest() -> None:
        annotator.seek_to_frame(find_furthest_from_key_frame(annotator.track))

    create_action = partial(Action, "Annotate", is_enabled=lambda: annotator.is_active)
    return [
        create_action("Jump forward", "N", partial(jump_by_interval, 1), starts_group=True),
        create_action("Jump back", "Shift+N", partial(jump_by_interval, -1)),
        create_action(
            "Next key frame", "PageDown", partial(seek_to_key_frame, 1), is_repeatable=True
        ),
        create_action(
            "Previous key frame", "PageUp", partial(seek_to_key_frame, -1), is_repeatable=True
        ),
        create_action("Furthest from any key frame", "U", seek_to_furthest),
    ]


def _create_save_actions(app: GuiContext, annotator: Annotator) -> list[Action]:
    def save_annotation() -> None:
        path = annotator.document.destination
        if path and os.access(path.parent, os.W_OK):
            annotator.save_document(path)
        else:
            save_as()

    def save_as() -> None:
        controller = annotator.controller
        assert controller
        title, name = "Save as a scenario directory", f"{controller.scenario.name}-annotated"
        app.path_dialog.show_dialog(title, annotator.save_document, name, is_directory=True)

    def discard_edits() -> None:
        annotator.discard_edits()
        app.session.notifier.show_info(
            "Changes discarded. Undo restores them while this scenario is open."
        )

    def can_save_as() -> object:
        return (
            annotator.controller
            and not annotator.controller.is_saving
            and annotator.controller.scenario.sequences
        )

    def has_unsaved_edits() -> object:
        return (
            annotator.controller
            and not annotator.controller.is_saving
            and annotator.unsaved_editors
        )

    return [
        Action("Annotate", "Save", "Ctrl+S", save_annotation, has_unsaved_edits, starts_group=True),
        Action("Annotate", "Save as...", "", save_as, can_save_as),
        Action("Annotate", "Discard changes", "", discard_edits, has_unsaved_edits),
    ]
