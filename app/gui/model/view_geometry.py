"""Geometry of pointer input on a view: camera commands, drawn boxes and magnification."""

import math
from dataclasses import dataclass, replace

from vptz.core.geometry import Box, Camera, Point, Target
from vptz.core.interfaces import PoseCommand
from vptz.core.projections import Projection

ZOOM_PER_WHEEL_STEP = 1.15
MAGNIFICATION_PER_WHEEL_STEP = 1.25
MAX_MAGNIFICATION = 16.0


def get_drag_command(camera: Camera, start: Point, end: Point) -> PoseCommand:
    """Return the command that moves the image content at pixel `start` to pixel `end`."""

    # Angles from the optical axis are used because world directions spin the camera near a pole.
    def get_axis_angles(pixel: Point) -> Point:
        offsets = pixel[0] - camera.centre[0], pixel[1] - camera.centre[1]
        x, y = (math.degrees(math.atan(offset / camera.focal)) for offset in offsets)
        return x, y

    (start_x, start_y), (end_x, end_y) = get_axis_angles(start), get_axis_angles(end)
    pan_scale = max(math.cos(math.radians(camera.tilt)), min(0.5, camera.fov / 90))
    return camera.pan - (end_x - start_x) / pan_scale, camera.tilt + end_y - start_y


def get_zoomed_fov(fov: float, wheel_steps: float) -> float:
    half_height = math.tan(math.radians(fov) / 2) / ZOOM_PER_WHEEL_STEP**wheel_steps
    return 2 * math.degrees(math.atan(half_height))


def get_zoom_command(camera: Camera, fov: float, pixel: Point) -> PoseCommand:
    """Return the command that zooms to `fov` and keeps the content at `pixel` in position."""
    zoomed_camera = replace(camera, fov=fov)
    displaced_pixel = zoomed_camera.project_vector(camera.compute_ray(*pixel)) or pixel
    return *get_drag_command(zoomed_camera, displaced_pixel, pixel), fov


def get_offset_command(camera: Camera, right: float, up: float) -> PoseCommand:
    """Return the command that pans by `right` and tilts by `up`, in fractions of the fov."""
    return camera.pan + right * camera.fov, camera.tilt + up * camera.fov


def convert_box_to_record(
    camera: Camera, box: Box, projection: Projection
) -> tuple[float, ...] | None:
    """Convert a box in `camera` to a row of `Sequence.records`. None if it is too wide."""
    target = Target.from_box(camera, box)
    if projection.is_flat:
        source_box = target.project_box(projection.default_camera)
        return source_box and tuple(source_box)
    centred_camera = Camera(*target.direction)
    centred_box = target.project_box(centred_camera)
    if centred_box is None:
        return None
    width, height = (
        2 * math.degrees(math.atan(side / 2 / centred_camera.focal)) for side in centred_box[2:]
    )
    return centred_camera.pan, centred_camera.tilt, width, height


@dataclass
class Magnifier:
    """Digital zoom into the pixels that a tracker received. It does not move any camera."""

    magnification: float = 1.0
    centre: Point = 0.5, 0.5  # in normalised view coordinates

    def get_viewport(self, camera: Camera, cell: Box, base_width: float) -> tuple[Box, Box]:
        """Return the screen rectangle within `cell`, and the region of the view that it shows.

        `base_width` is the view's width on screen at magnification 1.
        """
        scale = self.magnification * min(base_width / camera.width, cell.h / camera.height)
        w, h = min(cell.w / scale, camera.width), min(cell.h / scale, camera.height)
        x, y = self.centre[0] * camera.width - w / 2, self.centre[1] * camera.height - h / 2
        region = Box(min(max(x, 0), camera.width - w), min(max(y, 0), camera.height - h), w, h)
        rect = Box.around(cell.centre, w * scale, h * scale)
        return Box(*(float(max(round(value), 1)) for value in rect)), region

    def zoom_at(self, wheel_steps: float, camera: Camera, region: Box, pixel: Point) -> None:
        """Change the magnification and keep `pixel` at its screen position."""
        previous = self.magnification
        requested = previous * MAGNIFICATION_PER_WHEEL_STEP**wheel_steps
        self.magnification = round(min(max(requested, 1), MAX_MAGNIFICATION), 6)
        fraction, (x, y) = 1 - previous / self.magnification, region.centre
        self.translate_region(camera, region, (pixel[0] - x) * fraction, (pixel[1] - y) * fraction)

    def translate_region(self, camera: Camera, region: Box, right: float, down: float) -> None:
        x, y = region.centre
        self.centre = (x + right) / camera.width, (y + down) / camera.height
