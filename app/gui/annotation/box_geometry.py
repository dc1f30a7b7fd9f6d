"""Convert between ground-truth records and boxes on screen."""

from collections.abc import Iterator

import numpy as np

from vptz.app.gui.model.view_geometry import convert_box_to_record
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, Point
from vptz.core.projections import Projection

MAX_ITERATIONS = 4


def move_record_to_pixel(
    camera: Camera, pixel: Point, record: np.ndarray, projection: Projection
) -> np.ndarray:
    """Centre the record on `pixel`, keeping its angular or source size, not its screen size."""
    if not projection.is_flat:
        return np.r_[camera.to_direction(*pixel), record[2:]]
    if (centre := projection.default_camera.project_vector(camera.compute_ray(*pixel))) is None:
        raise InputError("the point is outside the source frame; click on the target")
    return np.array(Box.around(centre, *record[2:]))


def apply_box_edit(
    camera: Camera, record: np.ndarray | None, box: Box, projection: Projection
) -> np.ndarray:
    """Return the record after its box was moved, resized or redrawn on screen."""
    if record is not None:
        target = projection.create_target(record.tolist())
        displayed_box, centre = target.project_box(camera), camera.project_vector(target.centre)
        if displayed_box and centre and np.allclose(displayed_box[2:], box[2:]):
            pixel = centre[0] + box.x - displayed_box.x, centre[1] + box.y - displayed_box.y
            return move_record_to_pixel(camera, pixel, record, projection)
    return _fit_record_to_box(camera, box, projection)


def _fit_record_to_box(camera: Camera, box: Box, projection: Projection) -> np.ndarray:
    """Return the record whose projection in `camera` best matches `box`.

    Off the optical axis, a direct conversion is skewed and would shrink the box on each drag.
    """
    fits = [*_iter_fits(camera, box, projection, False), *_iter_fits(camera, box, projection, True)]
    if not fits:
        raise InputError("the box extends behind the camera; centre the target and draw it again")
    return np.array(max(fits)[1])


def _iter_fits(
    camera: Camera, box: Box, projection: Projection, swap_axes: bool
) -> Iterator[tuple[float, tuple[float, ...]]]:
    """Yield (overlap with `box`, record) for each step of a fixed-point iteration.

    Where the target is rolled by about 45° in the view, the projection swaps width and height.
    """
    candidate = box
    for _ in range(MAX_ITERATIONS):
        record = convert_box_to_record(camera, candidate, projection)
        projected = projection.create_target(record).project_box(camera) if record else None
        if not (record and projected and projected.area):
            return
        yield projected.compute_overlap(box), record
        x, y = np.add(candidate.centre, box.centre) - projected.centre
        scales = box.w / projected.w, box.h / projected.h
        x_scale, y_scale = scales[::-1] if swap_axes else scales
        candidate = Box.around((x, y), candidate.w * x_scale, candidate.h * y_scale)
