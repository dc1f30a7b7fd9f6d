"""Assemble the GUI from its features, and apply the options of `vptz view` at launch."""

from collections.abc import Sequence
from dataclasses import dataclass

from vptz.app.gui.annotation.actions import register_annotation
from vptz.app.gui.debugger.actions import register_debug_actions
from vptz.app.gui.debugger.inspector import (
    register_breakpoints_panel,
    register_runs_panel,
    register_step_panel,
)
from vptz.app.gui.debugger.plots import register_plots_panel
from vptz.app.gui.debugger.steering_input import register_steering_input
from vptz.app.gui.debugger.timeline_rows import register_run_timeline_rows
from vptz.app.gui.debugger.tracker_panel import register_tracker_panel
from vptz.app.gui.model.components import parse_component
from vptz.app.gui.model.debug_controller import DebugController
from vptz.app.gui.model.run_list import MAX_VISIBLE_RUNS
from vptz.app.gui.model.session import Session
from vptz.app.gui.panels.overview import register_map_panel, register_sphere_panel
from vptz.app.gui.panels.projection_dialog import register_projection_dialog
from vptz.app.gui.panels.sidebar import register_camera_panel, register_scenario_panel
from vptz.app.gui.panels.timeline import register_timeline_panel
from vptz.app.gui.panels.view import register_view_panel
from vptz.app.gui.results.clip_export import register_clip_export
from vptz.app.gui.results.table import register_results_panel
from vptz.app.gui.shell.actions import register_common_actions
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.shell.dialogs import register_help_dialog, register_unsaved_runs_dialog
from vptz.core.errors import InputError
from vptz.core.evaluation.selection import select_sequences
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.simulation.settings import RunOptions, check_controller_timing
from vptz.trackers.registry import parse_tracker_specs

# The order determines the order of menu entries, and of tabs within a dock.
FEATURES = [
    register_common_actions,
    register_projection_dialog,
    register_debug_actions,
    register_steering_input,
    register_clip_export,
    register_view_panel,
    register_results_panel,
    register_scenario_panel,
    register_runs_panel,
    register_tracker_panel,
    register_camera_panel,
    register_annotation,
    register_map_panel,
    register_sphere_panel,
    register_step_panel,
    register_plots_panel,
    register_breakpoints_panel,
    register_timeline_panel,
    register_run_timeline_rows,
    register_help_dialog,
    register_unsaved_runs_dialog,
]


def build_app() -> GuiContext:
    session = Session()
    app = GuiContext(session, DebugController(session))
    for register_feature in FEATURES:
        register_feature(app)
    return app


@dataclass
class LaunchOptions:
    """The runs to start when the source has opened."""

    trackers: list[ComponentSpec]
    controller: ComponentSpec | None
    sequence_name: str | None
    run_options: RunOptions

    @classmethod
    def parse_arguments(
        cls,
        trackers: Sequence[str],
        controller: str | None,
        sequence_name: str | None,
        run_options: RunOptions,
    ) -> "LaunchOptions":
        """Validate the names and options, so that errors are raised before the window opens."""
        specs = [spec for text in trackers for spec in parse_tracker_specs(text)]
        if len(specs) > MAX_VISIBLE_RUNS:
            raise InputError(
                f"the window shows at most {MAX_VISIBLE_RUNS} runs, got {len(specs)}; "
                "name fewer trackers, or use `vptz evaluate`"
            )
        run_options.to_settings(EQUIRECTANGULAR)
        controller_spec = parse_component("controller", controller) if controller else None
        check_controller_timing(controller_spec, run_options.profile)
        return cls(specs, controller_spec, sequence_name, run_options)

    def apply_options(self, debugger: DebugController) -> None:
        session = debugger.session
        sequence = session.sequence
        if self.sequence_name:
            scenarios = session.collection.scenarios
            scenario, (sequence, *_) = select_sequences(scenarios, [self.sequence_name], [])[0]
            session.select_scenario(scenario)
        session.set_run_options(self.run_options)
        session.reset_camera()
        session.select_sequence(sequence)
        debugger.selection.set_spec("controller", self.controller)
        for tracker in self.trackers:
            debugger.selection.set_spec("tracker", tracker)
            if sequence:
                debugger.start_run(compare=True)
            else:
                session.notifier.show_info(
                    "This source has no ground truth. Press B to draw the initial box."
                )
