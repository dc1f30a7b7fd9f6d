"""The mutable state of an episode that its caller advances."""

from vptz.core.interfaces import TrackerOutput
from vptz.core.simulation.episode import Episode, Step
from vptz.core.simulation.run_metrics import Metrics, compute_run_metrics


class EpisodeStepper:
    """Holds the current state and the completed steps. It renders nothing, so it can be copied."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.state = episode.get_state_after_start()
        self.steps: list[Step] = []

    @property
    def done(self) -> bool:
        return self.episode.is_over(self.state)

    def apply_output(self, output: TrackerOutput) -> Step:
        """Apply the tracker's output for the current view, and return the scored step."""
        step, self.state = self.episode.compute_step(self.state, output)
        self.steps.append(step)
        return step

    def compute_metrics(self) -> Metrics:
        return compute_run_metrics(self.episode, self.steps)
