"""The ground truth of every target, as seen by one camera."""

from typing import Literal, NamedTuple

from vptz.core.geometry import Box, Camera, Direction
from vptz.core.ground_truth import TargetSequence


class TargetBox(NamedTuple):
    """One target's ground truth in one view.

    Attributes:
        name: The sequence's name.
        category: Its class, such as a CVAT label; empty if the ground truth names none.
        status: "in-view" if any part of the box is in the image, else "out-of-view"; "absent" if
            the ground truth states that the target is not visible in this frame; "unannotated" if
            it states nothing.
        box: The box that runs are scored against, which may extend past the image. None without an
            annotation, or if a corner of the target is behind the camera.
        clipped_box: The part of `box` that is in the image, or None.
        direction: The (pan, tilt) of the target's centre, or None without an annotation.
    """

    name: str
    category: str
    status: Literal["in-view", "out-of-view", "absent", "unannotated"]
    box: Box | None = None
    clipped_box: Box | None = None
    direction: Direction | None = None

    @property
    def visible_fraction(self) -> float:
        """The fraction of the area of `box` that is in the image."""
        return self.clipped_box.area / self.box.area if self.box and self.clipped_box else 0.0


def project_target(sequence: TargetSequence, frame: int, camera: Camera) -> TargetBox:
    name, category = sequence.name, sequence.category
    if (target := sequence.get_target(frame)) is None:
        return TargetBox(name, category, "absent" if sequence.is_absent(frame) else "unannotated")
    box = target.project_box(camera)
    clipped_box = _clip_box(box, camera) if box else None
    is_in_view = clipped_box is not None
    if box is None:
        pixels = map(camera.project_vector, (target.centre, *target.corners))
        is_in_view = any(map(camera.contains_pixel, pixels))
    return TargetBox(
        name,
        category,
        "in-view" if is_in_view else "out-of-view",
        box,
        clipped_box,
        target.direction,
    )


def _clip_box(box: Box, camera: Camera) -> Box | None:
    left, top = max(box.x, 0.0), max(box.y, 0.0)
    right, bottom = min(box.x + box.w, camera.width), min(box.y + box.h, camera.height)
    return Box(left, top, right - left, bottom - top) if left < right and top < bottom else None
