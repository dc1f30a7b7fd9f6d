"""The view of a stored run that a custom metric receives."""

from functools import cached_property
from typing import Any

import numpy as np

from vptz.core.results.record import RunRecord
from vptz.core.results.schema import serialize_object
from vptz.core.results.tables import POSE_COLUMNS, STEP_COLUMNS, build_step_row, build_summary_row


class MissingPosesError(Exception):
    """The run was stored by version 0.4.0 or earlier."""


class RunData:
    """One finished run, as the argument of a custom metric.

    `pandas.DataFrame(run.steps)` and `pandas.DataFrame(run.poses)` convert its tables.
    """

    def __init__(self, record: RunRecord) -> None:
        self._record = record

    @cached_property
    def steps(self) -> dict[str, np.ndarray]:
        """The columns of steps.csv, as float arrays with one entry per step. Empty cells are NaN.

        `now` is the time of each step, in seconds.
        """
        rows = [build_step_row(step) for step in self._record.steps]
        return {name: np.array([row[name] for row in rows], float) for name in STEP_COLUMNS}

    @cached_property
    def poses(self) -> dict[str, np.ndarray]:
        """The camera's true `pan`, `tilt` and `fov` at every `frame`, and its timestamp `time`.

        Each is a float array. Unlike in poses.csv, pan is continuous across 180 degrees. The
        arrays cover the whole sequence, even if the run failed. Runs stored by version 0.4.0 have
        no poses, so a metric that reads them has no value there.
        """
        if self._record.poses is None:
            raise MissingPosesError
        return dict(zip(POSE_COLUMNS, self._record.poses.T.copy(), strict=True))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The run's settings, by name.

        The keys are `fov` (at the start), `width`, `height`, `comm_delay`, `processing_delay`,
        `antialias`, `seed`, and `camera`, a dict with the keys of the camera profile.
        """
        settings = self._record.metadata.spec.settings
        names = "fov", "width", "height", "comm_delay", "processing_delay", "antialias", "seed"
        camera = serialize_object(settings.profile, "profile")
        return {name: getattr(settings, name) for name in names} | {"camera": camera}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The run's row of summary.csv, with its names, its `status` and the built-in metrics."""
        return build_summary_row(self._record.metadata)
