"""A tracker that returns the ground truth, to test a controller alone."""

from typing import Annotated

import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.parameters import Range


class Oracle:
    """Returns the ground truth with noise, to test a controller alone. It is never ranked."""

    def __init__(
        self,
        noise: Annotated[
            float, "standard deviation of the pan and tilt errors, in degrees", Range(0, 20)
        ] = 0.0,
        dropout: Annotated[float, "probability of reporting the target lost", Range(0, 1)] = 0.0,
        seed: int = 0,
    ) -> None:
        self._noise, self._dropout, self._seed = noise, dropout, seed

    def start(self, view: View, box: Box) -> None:
        self._generator = np.random.default_rng(self._seed)

    def update(self, view: View) -> Box | None:
        raise InputError("only the tracker named oracle receives ground truth; use that name")

    def perturb_box(self, view: View, true_box: Box | None) -> Box | None:
        """Called in place of `update`. `true_box` is None if it is unknown or behind the camera."""
        pan_error, tilt_error = self._generator.normal(0, self._noise, 2).tolist()
        if self._generator.random() < self._dropout or true_box is None:
            return None
        if not self._noise:
            return true_box
        pan, tilt = view.camera.to_direction(*true_box.centre)
        centre = view.camera.to_pixel(pan + pan_error, tilt + tilt_error)
        return centre and Box.around(centre, true_box.w, true_box.h)
