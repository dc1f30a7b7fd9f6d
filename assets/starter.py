"""A vptz tracker that searches for the target's template near its previous position."""

from typing import Annotated

import cv2
import numpy as np

from vptz import Box, Range, View  # for annotations and sliders; a tracker needs no import of vptz

TEMPLATE_SIZE = 32  # pixels; the target is resampled to this width and height


class Mine:
    """Matches a template by normalised correlation."""

    # Set parameters with --tracker 'file.py:Class(search=3)', or with the sliders in the window.
    def __init__(
        self,
        search: Annotated[float, "search area size / target size", Range(1.5, 6)] = 3.0,
        rate: Annotated[float, "template learning rate", Range(0, 1)] = 0.1,
        threshold: Annotated[float, "minimum match score", Range(0, 1)] = 0.45,
    ) -> None:
        self.search, self.rate, self.threshold = search, rate, threshold

    def start(self, view: View, box: Box) -> None:
        """`box` is the target's (x, y, w, h) in `view.image`, a BGR array."""
        # The camera rotates and zooms, so store a direction and an angular size, not pixels.
        self.direction = view.camera.to_direction(*box.centre)
        self.size = box.w / view.camera.focal, box.h / view.camera.focal
        self.template = extract_patch(view.image, box, TEMPLATE_SIZE)
        self.confidence = 1.0  # optional; controllers and the debugger read it

    def update(self, view: View) -> Box | None:
        """Return the target's (x, y, w, h), or None if it is lost."""
        centre = view.camera.to_pixel(*self.direction)
        if centre is None:  # behind the camera
            return None
        w, h = (side * view.camera.focal for side in self.size)
        margin = round((self.search - 1) * TEMPLATE_SIZE / 2)
        patch_size = TEMPLATE_SIZE + 2 * margin
        search_size = w * patch_size / TEMPLATE_SIZE, h * patch_size / TEMPLATE_SIZE
        search_area = Box.around(centre, *search_size)
        patch = extract_patch(view.image, search_area, patch_size)
        scores = cv2.matchTemplate(patch, self.template, cv2.TM_CCOEFF_NORMED)
        _, self.confidence, _, (column, row) = cv2.minMaxLoc(scores)

        # Debug layers are drawn in the debugger; elsewhere these calls do nothing.
        view.debug.box("search area", search_area)
        score_area = Box.around(centre, search_area.w - w, search_area.h - h)
        view.debug.heatmap("match score", scores, score_area)
        if self.confidence < self.threshold:
            return None

        dx, dy = column * w / TEMPLATE_SIZE, row * h / TEMPLATE_SIZE
        box = Box(search_area.x + dx, search_area.y + dy, w, h)
        self.direction = view.camera.to_direction(*box.centre)
        self.template += self.rate * (extract_patch(view.image, box, TEMPLATE_SIZE) - self.template)
        return box


def extract_patch(image: np.ndarray, box: Box, size: int) -> np.ndarray:
    """Resample `box` to `size` x `size` pixels. It may be subpixel or extend past the image."""
    dx, dy = box.w / size, box.h / size
    to_image = np.array([[dx, 0, box.x + (dx - 1) / 2], [0, dy, box.y + (dy - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(image, to_image, (size, size), None, flags, cv2.BORDER_REPLICATE)
    return patch.astype(np.float32)
