"""A tracker that detects the red target of `support.synthetic_video`."""

import numpy as np


def find_red(bgr):
    rows, columns = np.nonzero(bgr[..., 2] > bgr[..., 0].astype(int) + 80)
    if not len(rows):
        return None
    return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


class Red:
    def __init__(self, grow=0.0):
        self.grow = grow

    def start(self, view, box):
        pass

    def update(self, view):
        box = find_red(view.image)
        return box and (*box[:2], box[2] + self.grow, box[3])
