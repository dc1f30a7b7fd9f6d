"""View stabilisation for trackers whose internal state cannot be compensated for camera motion."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from vptz.core.geometry import Box, Point
from vptz.core.interfaces import DebugLayers, View
from vptz.trackers.common.egomotion import Egomotion

_DEAD_ZONE = 0.1  # target offset that the stabilised camera ignores, in view heights
_GAIN = 0.2  # fraction of the offset beyond the dead zone that it corrects per step

Stabilise = Annotated[bool, "warp each view to cancel the camera's pan, tilt and zoom"]


@dataclass(kw_only=True)
class StabilisedAdapter(ABC):
    """The base class of adapters, which implement `init_tracker` and `update_tracker`.

    With `stabilise`, each view is warped into a stabilised camera that keeps the initial zoom and
    follows the target slowly, so that the target stays inside its image. Views are passed through
    unchanged until the real camera moves.
    """

    stabilise: Stabilise = False

    @abstractmethod
    def init_tracker(self, view: View, box: Box) -> None: ...

    @abstractmethod
    def update_tracker(self, view: View) -> Sequence[float] | None: ...

    def start(self, view: View, box: Box) -> None:
        self._stabilised_camera = view.camera
        self.init_tracker(view, Box(*box))

    def update(self, view: View) -> Sequence[float] | None:
        camera = self._stabilised_camera
        if not self.stabilise or view.camera == camera:
            return self.update_tracker(view)
        image = Egomotion(view.camera, camera).warp_image(view.image)
        # The other layers would be in the stabilised camera's pixels, so they are not forwarded.
        debug = DebugLayers(
            view.debug.enabled, numbers=view.debug.numbers, images=view.debug.images
        )
        output = self.update_tracker(View(image, view.time, camera, debug=debug))
        if output is None:
            return None
        box = Box(*map(float, output))
        self._move_camera_towards(box.centre)
        to_view = Egomotion(camera, view.camera)
        centre = to_view.transform_point(camera.centre)
        view.debug.points("stabilised view centre", filter(None, [centre]))
        return to_view.transform_box(box)

    def _move_camera_towards(self, target: Point) -> None:
        camera = self._stabilised_camera
        distance = math.dist(target, camera.centre)
        if (excess := distance - _DEAD_ZONE * camera.height) > 0:
            fraction = _GAIN * excess / distance
            aim = (c + fraction * (t - c) for c, t in zip(camera.centre, target, strict=True))
            pan, tilt = camera.to_direction(*aim)
            self._stabilised_camera = replace(camera, pan=pan, tilt=tilt)
