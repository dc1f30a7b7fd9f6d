"""The runs that share the playback clock, and the text that describes and distinguishes them."""

import math

from vptz.app.gui.model.debug_run import DRAWN_BOX_INPUT, DebugRun, LiveRun
from vptz.core.metrics import EPSILON

MAX_VISIBLE_RUNS = 4
MAX_RETAINED_RUNS = 8


class RunList:
    def __init__(self) -> None:
        self.all: list[DebugRun] = []
        self.selected: DebugRun | None = None

    @property
    def visible(self) -> list[DebugRun]:
        return [run for run in self.all if run.is_visible]

    @property
    def live(self) -> list[LiveRun]:
        return [run for run in self.all if isinstance(run, LiveRun)]

    @property
    def visible_live(self) -> list[LiveRun]:
        return [run for run in self.live if run.is_visible]

    @property
    def time_range(self) -> tuple[float, float]:
        runs = self.visible
        return min(run.start_time for run in runs), max(run.end_time for run in runs)

    @property
    def computed_until(self) -> float:
        """The latest time up to which every visible run has been computed."""
        states = filter(None, (run.pending_state for run in self.visible))
        return min((state.now for state in states), default=math.inf) - 1000 * EPSILON

    def add_run(self, run: DebugRun, compare: bool) -> None:
        """Add and select `run`. Unless `compare` is true, the other runs are hidden."""
        for other in self.all:
            other.is_visible &= compare
        for other in self.live:
            has_same_target = other.episode.sequence is run.episode.sequence
            if has_same_target and other.describe_user_input() == DRAWN_BOX_INPUT:
                other.saved_step_count = math.inf  # the new run holds the same drawn box
        self._append_run(run)
        self.show_run(run)

    def replace_run(self, old: DebugRun, new: LiveRun) -> None:
        """Give `new` the position, letter and colour of `old`, which is stopped and hidden."""
        selected = new if self.selected is old else self.selected
        new.saved_step_count = -1 if old.has_unsaved_input else math.inf
        if isinstance(old, LiveRun):
            old.successor = new
        self._append_run(new)
        index = self.all.index(old)
        self.all[index], self.all[-1] = new, old
        old.slot, new.slot = new.slot, old.slot
        old.is_visible, self.selected = False, selected
        old.stop_tracker()

    def show_run(self, run: DebugRun) -> None:
        run.is_visible = True
        if len(self.visible) > MAX_VISIBLE_RUNS:
            oldest = next(other for other in self.visible if other not in (run, self.selected))
            oldest.is_visible = False
        self.selected = run

    def hide_run(self, run: DebugRun) -> None:
        run.is_visible = False
        if run is self.selected:
            self.selected = next(reversed(self.visible), None)

    def remove_run(self, run: DebugRun) -> None:
        self.hide_run(run)
        run.stop_tracker()
        self.all.remove(run)

    def remove_all(self) -> None:
        for run in list(self.all):
            self.remove_run(run)

    def poll(self) -> bool:
        """Process the replies of all trackers. Return whether there were any."""
        return sum(run.poll() for run in self.live) > 0

    def get_due_runs(self, time: float) -> list[LiveRun]:
        """Return visible runs with a step pending by `time`, in frame order to avoid seeks."""
        due_runs = [
            run
            for run in self.visible_live
            if run.pending_state and run.pending_state.now <= time + EPSILON
        ]
        return sorted(due_runs, key=lambda run: run.simulation.state.frame)

    def _append_run(self, run: DebugRun) -> None:
        """Evict hidden runs above MAX_RETAINED_RUNS. Those with unsaved input are only stopped."""
        hidden = [other for other in self.all if not other.is_visible]
        hidden.sort(key=lambda other: (other.has_unsaved_input, not other.is_outdated))
        for other in hidden[: max(len(self.all) + 1 - MAX_RETAINED_RUNS, 0)]:
            if not other.has_unsaved_input:
                self.remove_run(other)
            elif len(other.steps) > len(other.history.outputs):  # it has reached the user's input
                other.stop_tracker()
        run.slot = min(set(range(len(self.all) + 1)) - {other.slot for other in self.all})
        self.all.append(run)


def describe_run(run: DebugRun) -> str:
    settings = ", ".join(_format_settings(run))
    return "\n".join(filter(None, [f"{run.tracker_label}: {settings}", run.note]))


def describe_differences(run: DebugRun, others: list[DebugRun]) -> str:
    """List the settings in which `run` differs from `others`, excluding the tracker."""
    columns = zip(_format_settings(run), *map(_format_settings, others), strict=True)
    differences = [value for value, *other_values in columns if set(other_values) - {value}]
    if run.is_outdated:
        differences.append("outdated code")
    if run.history.branch_step is not None:
        differences.append(f"branch at step {run.history.branch_step}")
    return ", ".join(differences)


def get_delay_title(run: DebugRun) -> str:
    return "latency" if run.motion else "delays"


def describe_first_failure(run: DebugRun) -> str:
    assert run.first_failure
    step_index, cause, detail, _ = run.first_failure
    position = f"step {step_index}, frame {run.steps[step_index].frame}"
    return f"Run {run.letter} first fails at {position}: {cause}; {detail}."


def describe_no_failure(run: DebugRun) -> str:
    if run.series.get_mean("tf", len(run.steps)) is None:
        return f"Run {run.letter} has no ground truth, so failures cannot be detected."
    frame, last_frame = run.steps[-1].frame, run.episode.last_frame
    if frame == last_frame:
        return f"Run {run.letter} has no tracking failure."
    # Frames during a long final move, such as the reverse path from a pan limit, are not scored.
    position = f"frame {frame} of {last_frame}"
    return f"Run {run.letter} has no tracking failure up to its last view, at {position}."


def _format_settings(run: DebugRun) -> list[str]:
    settings = run.episode.settings
    delay = settings.processing_delay
    return [
        run.episode.sequence.name,
        f"{run.controller_label} controller",
        f"{settings.profile.name} camera",
        f"fov {settings.fov:.4g}°",
        f"{settings.width}×{settings.height}",
        f"communication delay {settings.comm_delay:g} s",
        "measured processing delay" if delay == "measured" else f"processing delay {delay:g} s",
        f"seed {settings.seed}",
    ]
