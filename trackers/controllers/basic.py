"""Stateless controllers."""

from vptz.core.geometry import Box
from vptz.core.interfaces import PoseCommand, View


class Recenter:
    """Aims at the box centre; holds the pose while the target is lost (Chen et al. 2015)."""

    def start(self, view: View, box: Box) -> None:
        pass

    def steer(self, view: View, box: Box | None, confidence: float) -> PoseCommand | None:
        return None if box is None else view.camera.to_direction(*Box(*box).centre)


class Fixed:
    """Never moves the camera."""

    def start(self, view: View, box: Box) -> None:
        pass

    def steer(self, view: View, box: Box | None, confidence: float) -> PoseCommand | None:
        return None
