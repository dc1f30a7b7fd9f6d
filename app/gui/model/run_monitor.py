"""Pause playback at breakpoints, tracking failures and tracker errors, and report the cause."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

from vptz.app.gui.model.debug_run import DebugRun, LiveRun
from vptz.app.gui.model.run_list import describe_first_failure, describe_no_failure
from vptz.app.gui.model.session import Session
from vptz.core.metrics import EPSILON
from vptz.core.simulation.episode import Step
from vptz.core.simulation.run_metrics import compute_run_metrics


@dataclass
class Breakpoints:
    on_out_of_view: bool = False
    on_low_overlap: bool = False
    min_overlap: float = 0.3
    on_lost: bool = False
    on_frame: bool = False
    frame: int = 0
    on_exception: bool = True

    def find_first_hit(self, run: DebugRun, start: float, end: float) -> tuple[float, str] | None:
        """Return the time and reason of the first hit after `start` and up to `end`.

        Conditions are edge-triggered, so resuming playback continues past a hit.
        """
        last_index = min(run.get_step_index(end), len(run.steps) - 1)
        for index in range(run.get_step_index(start) + 1, last_index + 1):
            step = run.steps[index]
            previous_reasons = self._get_reasons(run.steps[index - 1]) if index else []
            for reason in self._get_reasons(step):
                if reason not in previous_reasons:
                    return step.now, reason
        return None

    def _get_reasons(self, step: Step) -> list[str]:
        score = step.score
        conditions = {
            "the target is out of view": self.on_out_of_view and score and not score.in_view,
            f"the overlap is below {self.min_overlap:.2f}": (
                self.on_low_overlap and score and score.overlap < self.min_overlap
            ),
            "the tracker reports the target lost": self.on_lost and step.lost,
            f"frame {self.frame} is reached": self.on_frame and step.frame >= self.frame,
        }
        return [reason for reason, is_met in conditions.items() if is_met]


class RunMonitor:
    def __init__(self, session: Session, select_run: Callable[[DebugRun], None]) -> None:
        self.session, self._select_run = session, select_run
        self.breakpoints = Breakpoints()
        self._reported_runs: WeakSet[DebugRun] = WeakSet()
        self._scored_runs: WeakSet[DebugRun] = WeakSet()

    def update(self) -> None:
        """Check the interval that was just played, and score the runs that have ended."""
        player = self.session.player
        interval, player.played_interval = player.played_interval, None
        if not player.is_showing_runs:
            return
        if interval:
            self._check_breakpoints(*interval)
        for run in self.session.runs.visible:
            self._report_error(run, interval)
            if (
                isinstance(run, LiveRun)
                and run.simulation.is_finished
                and run not in self._scored_runs
            ):
                self._start_scoring(run)

    def jump_to_first_failure(self) -> None:
        """Compute the selected run until it fails. If it does not, try the other visible runs."""
        session, selected = self.session, self.session.runs.selected
        assert selected

        def get_failure_time() -> float | None:
            for run in dict.fromkeys([selected, *session.runs.visible]):
                if run.first_failure and run.is_cause_final:
                    session.notifier.show_info(describe_first_failure(run))
                    self._ensure_selected(run)
                    return run.steps[run.first_failure.step].now
                if run.error:
                    self._ensure_selected(run)
                    return run.end_time
                if run.pending_state:
                    return None
            session.notifier.show_info(describe_no_failure(selected))
            return selected.end_time

        session.player.run_until(get_failure_time)

    def _start_scoring(self, run: LiveRun) -> None:
        self._scored_runs.add(run)
        self.session.start_job(
            "Scoring",
            lambda _: compute_run_metrics(run.episode, run.steps, run.simulation.failed_at),
            partial(setattr, run, "summary"),
        )

    def _check_breakpoints(self, start: float, end: float) -> None:
        hits = [
            (hit, run)
            for run in self.session.runs.visible
            if (hit := self.breakpoints.find_first_hit(run, start, end))
        ]
        if hits:
            (time, reason), run = min(hits, key=lambda entry: entry[0])
            self._pause_at(run, time)
            view = run.get_view_at(time)
            position = f"step {view.step_index}, frame {view.frame}"
            self.session.notifier.show_info(f"Breakpoint in {run.letter} at {position}: {reason}.")

    def _report_error(self, run: DebugRun, interval: tuple[float, float] | None) -> None:
        state, session, clock = run.error_state, self.session, self.session.player.clock
        if not (run.error and state and state.now <= clock.time + EPSILON):
            return
        if run not in self._reported_runs or (interval and interval[0] + EPSILON < state.now):
            self._reported_runs.add(run)
            session.notifier.show_error(f"Run {run.letter} failed: {run.error.message}")
            if self.breakpoints.on_exception and clock.is_playing:
                self._pause_at(run, state.now)

    def _pause_at(self, run: DebugRun, time: float) -> None:
        self.session.player.pause_playback()
        self.session.player.seek_to_time(time)
        self._ensure_selected(run)

    def _ensure_selected(self, run: DebugRun) -> None:
        # Selecting the selected run again would overwrite the options entered for the next run.
        if run is not self.session.runs.selected and run.is_visible:
            self._select_run(run)
