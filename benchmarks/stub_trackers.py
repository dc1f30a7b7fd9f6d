"""Trackers with a known processing time."""

import cv2


class ConstantBox:
    """Returns the first box moved right by `offset` pixels, so the camera pans at every step."""

    def __init__(self, offset: float = 1.3) -> None:
        self.offset = offset

    def start(self, view, box):
        self.box = box[0] + self.offset, box[1] + 0.01, box[2], box[3]

    def update(self, view):
        return self.box


class ConstantLoad(ConstantBox):
    """Also runs a template match of a few milliseconds at every step."""

    def update(self, view):
        grey = cv2.cvtColor(view.image, cv2.COLOR_BGR2GRAY)
        cv2.matchTemplate(grey, grey[200:280, 290:350], cv2.TM_CCOEFF_NORMED)
        return self.box
