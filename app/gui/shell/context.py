"""The registry of panels, tools and actions, and the error handlers that isolate them."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from imgui_bundle import imgui

from vptz.app.gui.model.debug_controller import DebugController
from vptz.app.gui.model.session import Session
from vptz.app.gui.widgets.draw_area import TimelineRows
from vptz.app.gui.widgets.path_dialog import PathDialog
from vptz.app.gui.widgets.textures import TextureRenderer
from vptz.app.gui.widgets.view_canvas import ViewCanvas
from vptz.core.scenario import SourceSpec

LAUNCH_TIMEOUT = 1.0

DockName = Literal["centre", "top left", "left", "top right", "right", "bottom right", "bottom"]
MenuName = Literal["File", "View", "Camera", "Play", "Debug", "Annotate", "Help"]


@dataclass
class Panel:
    title: str
    dock: DockName
    draw_panel: Callable[[], None]
    visible: bool = True  # in the default layout
    requires_scenario: bool = True  # if False, it is also drawn while no scenario is open
    is_maximised: bool = False  # hides the other docks while it is the only centre panel in front
    is_in_front: bool = False  # whether its content was drawn in the latest GUI frame


@dataclass
class Action:
    """A command with its menu entry, shortcut and help line."""

    menu: MenuName
    label: str
    keys: str  # such as "Ctrl+Shift+S", or empty
    run: Callable[[], object]  # an InputError from it becomes a notification
    is_enabled: Callable[[], object] = lambda: True
    is_checked: Callable[[], bool] = lambda: False
    is_repeatable: bool = False  # while the key is held
    starts_group: bool = False
    tooltip_text: str = ""  # for its button


@dataclass
class GuiContext:
    session: Session
    debugger: DebugController
    texture_renderer: TextureRenderer = field(default_factory=TextureRenderer)
    path_dialog: PathDialog = field(default_factory=PathDialog)
    panels: list[Panel] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    # Draw over the view. Return True to consume the mouse input.
    tools: list[Callable[[ViewCanvas], bool]] = field(default_factory=list)
    # Add rows to the timeline.
    timeline_drawers: list[Callable[[TimelineRows], None]] = field(default_factory=list)
    # Open a source that is not a scenario, such as a result directory. Return True if handled.
    open_handlers: list[Callable[[SourceSpec], bool]] = field(default_factory=list)
    # Called outside any panel, to draw a popup or a floating window.
    popups: list[Callable[[], None]] = field(default_factory=list)
    # Called before each GUI frame and while idle. Return True to request a redraw.
    update_callbacks: list[Callable[[], bool]] = field(default_factory=list)
    # Called once, after the frame is drawn and while its pixels can be read.
    post_draw_callbacks: list[Callable[[], None]] = field(default_factory=list)
    # Return a hint for the status bar, or "".
    hint_providers: list[Callable[[], str]] = field(default_factory=list)
    close_callbacks: list[Callable[[], None]] = field(default_factory=list)
    internal_errors: dict[str, str] = field(default_factory=dict)  # summary: traceback
    is_help_requested: bool = False

    def open_source(self, source_spec: SourceSpec) -> None:
        with self.session.notifier.report_errors():
            if not any(handler(source_spec) for handler in self.open_handlers):
                self.session.open_source(source_spec)

    def open_at_launch(self, source_spec: SourceSpec, on_open: Callable[[], object]) -> None:
        """Raise if the source is rejected within LAUNCH_TIMEOUT, so that the command exits."""
        if not any(handler(source_spec) for handler in self.open_handlers):
            self.session.open_source(source_spec, on_open)
        for job in list(self.session.jobs):
            job.wait_for_progress(LAUNCH_TIMEOUT)
            if job.is_done:
                self.session.jobs.remove(job)
                job.dispatch_result()

    def run_action(self, action: Action) -> None:
        if action.is_enabled():
            with self.session.notifier.report_errors():
                action.run()

    def get_action(self, label: str) -> Action:
        return next(action for action in self.actions if action.label == label)


@contextmanager
def handle_errors(app: GuiContext) -> Iterator[None]:
    """Show any exception as a notification, so that unsaved work survives it.

    The traceback of an unexpected exception is printed once.
    """
    try:
        with app.session.notifier.report_errors():
            yield
    except Exception as error:
        summary = ascii(error)[:300]
        if summary not in app.internal_errors:
            app.internal_errors[summary] = traceback.format_exc()
            traceback.print_exc()
            app.session.notifier.show_error(
                f"Internal error: {summary}. The traceback is in the terminal."
            )


@contextmanager
def handle_draw_errors(app: GuiContext) -> Iterator[None]:
    """Like `handle_errors`, and also unwind imgui's stacks after an exception."""
    io, saved_state = imgui.get_io(), imgui.internal.ErrorRecoveryState()
    imgui.internal.error_recovery_store_state(saved_state)
    with handle_errors(app):
        try:
            yield
        except Exception:
            io.config_error_recovery_enable_assert = io.config_error_recovery_enable_tooltip = False
            imgui.internal.error_recovery_try_to_recover_state(saved_state)
            raise
