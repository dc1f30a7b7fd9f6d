"""Baselines that ignore the image."""


class StandStill:
    """Assumes a stationary target."""

    def start(self, view, box):
        self.direction = view.camera.to_direction(*box.centre)
        self.size = box.w, box.h

    def update(self, view):
        if (centre := view.camera.to_pixel(*self.direction)) is None:
            return None
        w, h = self.size
        return centre[0] - w / 2, centre[1] - h / 2, w, h


class Patrol:
    """Pans at a constant speed, ignoring the tracker output."""

    def __init__(self, degrees_per_second: float = 20.0):
        self.speed = degrees_per_second

    def start(self, view, box):
        self.pan, self.time = view.camera.pan, view.time

    def steer(self, view, box, confidence):
        return self.pan + self.speed * (view.time - self.time), view.camera.tilt
