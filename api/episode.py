"""An episode that the caller advances step by step."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from vptz import arguments
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import TrackerOutput, Velocity, View
from vptz.core.results.tables import POSE_COLUMNS, build_pose_rows, build_step_row
from vptz.core.runtime.output_validation import InvalidOutputError, validate_box, validate_command
from vptz.core.scenario import Scenario
from vptz.core.simulation import episode as core
from vptz.core.simulation.run import render_initial_mask
from vptz.core.simulation.run_metrics import Metrics, sample_poses
from vptz.core.simulation.settings import RunSettings
from vptz.core.simulation.stepper import EpisodeStepper
from vptz.view_sources import AnyViewSource


class Episode:
    """One run that the caller advances, with the clock and the scoring of `vptz evaluate`.

    Create it with `Scenario.episode`. Start a tracker on `first_view` and `first_box`, then call
    `step` once per view. Iterating over the episode yields each view until it is done.

    Attributes:
        first_box: The target's ground-truth box in `first_view`.
    """

    def __init__(
        self,
        scenario: Scenario,
        sequence: TargetSequence,
        settings: RunSettings,
        view_source: AnyViewSource,
    ) -> None:
        self._scenario, self._view_source = scenario, view_source
        self._default_processing_time = settings.processing_delay
        # With "measured", the clock charges the processing time that `step` reports.
        settings = replace(settings, processing_delay="measured")
        timestamps = scenario.frame_source.timestamps
        episode = core.Episode(sequence, timestamps, settings, None, scenario.sequences)
        self._stepper = EpisodeStepper(episode)
        self._view: View | None = None
        self.first_box = episode.initial_state.box

    @property
    def first_view(self) -> View:
        """The view that initializes the tracker, with the target's mask if there is one."""
        episode = self._stepper.episode
        return replace(self._render_view(episode.initial_state), mask=render_initial_mask(episode))

    @property
    def view(self) -> View:
        """The current view, which the next `step` reports on."""
        self._check_not_done()
        self._view = self._view or self._render_view(self._stepper.state)
        return self._view

    @property
    def done(self) -> bool:
        """Whether the sequence has ended."""
        return self._stepper.done

    def step(
        self,
        box: Sequence[float] | None,
        aim: Sequence[float] | Velocity | None = None,
        seconds: float | None = None,
    ) -> dict[str, Any]:
        """Report the tracker's output for the current view, and advance the clock and the camera.

        Args:
            box: The target's (x, y, w, h) in the view, in pixels, or None if it is lost.
            aim: The camera command, in degrees: (pan, tilt), (pan, tilt, fov), a `Velocity` on a
                streaming camera, or None to keep the previous command.
            seconds: This step's processing time. Default: the episode's `processing_delay`.

        Returns:
            The step's row of steps.csv, by column name.

        Raises:
            InputError: If an argument is invalid, or the episode is done.
        """
        self._check_not_done()
        processing_time = arguments.to_float(
            "seconds", self._default_processing_time if seconds is None else seconds
        )
        if not 0 <= processing_time < math.inf:
            raise InputError(f"`seconds` must be finite and at least 0, got {processing_time:g}")
        output = TrackerOutput(
            _convert_argument("box", box, validate_box, "(x, y, w, h)"),
            _convert_argument(
                "aim", aim, validate_command, "(pan, tilt), (pan, tilt, fov), a Velocity"
            ),
            processing_time,
        )
        step = self._stepper.apply_output(output)
        self._view = None
        return build_step_row(step)

    def rows(self) -> list[dict[str, Any]]:
        """Return the completed steps as rows of steps.csv."""
        return list(map(build_step_row, self._stepper.steps))

    def poses(self) -> list[dict[str, float]]:
        """Return the camera's true pose at every frame of the sequence, as rows of poses.csv.

        Before the episode is done, the poses assume that no further command follows.
        """
        rows = build_pose_rows(sample_poses(self._stepper.episode, self._stepper.steps))
        return [dict(zip(POSE_COLUMNS, row, strict=True)) for row in rows]

    def metrics(self) -> Metrics:
        """Return the run's metrics, named as in summary.csv.

        Before the episode is done, the live metrics assume that no further step follows.
        """
        return self._stepper.compute_metrics()

    def __iter__(self) -> Iterator[View]:
        while not self.done:
            step_count = len(self._stepper.steps)
            yield self.view
            if len(self._stepper.steps) == step_count:
                raise InputError("the episode did not advance; call episode.step(box) in the loop")

    def _render_view(self, state: core.EpisodeState) -> View:
        episode = self._stepper.episode
        image = self._view_source.render_view(self._scenario, episode.get_view_request(state))
        return View(image, episode.get_frame_time(state.frame), episode.get_reported_camera(state))

    def _check_not_done(self) -> None:
        if self.done:
            raise InputError("the episode is done; check episode.done before each step")


def _convert_argument(
    name: str, value: Any, validate: Callable[[Any], Any], expected_format: str
) -> Any:
    try:
        return validate(value)
    except InvalidOutputError:
        value_text = " ".join(repr(value).split())  # an array's repr can have several lines
        raise InputError(
            f"`{name}` must be {expected_format} or None, with finite numbers below 1e12; "
            f"got {value_text}"
        ) from None
