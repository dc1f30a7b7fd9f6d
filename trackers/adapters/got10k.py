"""Trackers written for the got10k toolkit."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from PIL import Image

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.component_spec import load_target
from vptz.core.runtime.seeding import call_factory
from vptz.trackers.common.stabiliser import Stabilise, StabilisedAdapter


class Got10k(StabilisedAdapter):
    """Adapts a class with got10k's init(image, box) and update(image), forwarding parameters."""

    def __init__(
        self,
        target: str | Callable[..., Any],
        stabilise: Stabilise = False,
        images: Annotated[Literal["pil", "numpy"], "type of the RGB images it receives"] = "pil",
        **arguments: Any,
    ) -> None:
        super().__init__(stabilise=stabilise)
        self._uses_arrays = images == "numpy"
        factory = load_target(target) if isinstance(target, str) else target
        label = f"got10k:{target}"
        if callable(factory):
            self._tracker = call_factory(label, factory, arguments)
        if not (callable(factory) and hasattr(self._tracker, "init")):
            raise InputError(
                f"{label} has no init method; if it has start and update, leave out got10k:"
            )

    @staticmethod
    def preload(target: str) -> None:
        load_target(target)

    def init_tracker(self, view: View, box: Box) -> None:
        self._tracker.init(self._convert_image(view), np.array(box, float))

    def update_tracker(self, view: View) -> list[float] | None:
        output = self._tracker.update(self._convert_image(view))
        if output is None:
            return None
        # The toolkit accepts any value that broadcasts to an array row; NaN means no box.
        box = np.asarray(output, float).ravel()
        return None if np.isnan(box).any() else box.tolist()

    def _convert_image(self, view: View) -> Any:
        rgb = cv2.cvtColor(view.image, cv2.COLOR_BGR2RGB)
        return rgb if self._uses_arrays else Image.fromarray(rgb)
