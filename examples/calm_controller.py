"""A controller with a dead zone, which minimises camera movement.

vptz evaluate demo --tracker pursuit --controller examples/calm_controller.py:Calm
"""

import math


class Calm:
    """Recentres when the target's offset reaches `dead_zone`, a fraction of the view height."""

    def __init__(self, dead_zone: float = 0.15, min_confidence: float = 0.3):
        self.dead_zone, self.min_confidence = dead_zone, min_confidence

    def start(self, view, box):
        pass

    def steer(self, view, box, confidence):
        if box is None or confidence < self.min_confidence:
            return None
        camera = view.camera
        if math.dist(box.centre, camera.centre) < self.dead_zone * camera.height:
            return None
        return camera.to_direction(*box.centre)
