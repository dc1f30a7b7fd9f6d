"""A float64 reference implementation of docs/conventions.md. It imports nothing from vptz."""

import math

import numpy as np

AXIS_SPEED = 300  # of the paper's camera, in degrees per second
EPSILON = 1e-9


def make_rotation_matrix(pan, tilt):
    """Return the rotation from camera to world, with x right, y down and z forward."""
    cos_pan, sin_pan = math.cos(math.radians(pan)), math.sin(math.radians(pan))
    cos_tilt, sin_tilt = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    pan_matrix = [[cos_pan, 0, sin_pan], [0, 1, 0], [-sin_pan, 0, cos_pan]]
    tilt_matrix = [[1, 0, 0], [0, cos_tilt, -sin_tilt], [0, sin_tilt, cos_tilt]]
    return np.array(pan_matrix) @ np.array(tilt_matrix)


class Pinhole:
    """A pinhole camera. A `record` is a target's (pan, tilt, width, height) in degrees."""

    def __init__(self, pan, tilt, fov=90, width=640, height=480):
        self.pan, self.tilt, self.width, self.height = pan, tilt, width, height
        self.focal = height / 2 / math.tan(math.radians(fov) / 2)
        self.rotation = make_rotation_matrix(pan, tilt)

    def unproject_pixel(self, x, y):
        x, y = np.broadcast_arrays(x - self.width / 2, y - self.height / 2)
        ray = np.stack([x, y, np.full(x.shape, self.focal)], -1) @ self.rotation.T
        pan = np.degrees(np.arctan2(ray[..., 0], ray[..., 2]))
        tilt = np.degrees(np.arctan2(-ray[..., 1], np.hypot(ray[..., 0], ray[..., 2])))
        return pan, tilt

    def project_ray(self, ray):
        x, y, z = self.rotation.T @ ray
        if z <= 1e-12:
            return None
        return self.width / 2 + self.focal * x / z, self.height / 2 + self.focal * y / z

    def project_centre(self, record):
        return self.project_ray(make_rotation_matrix(*record[:2])[:, 2])

    def is_in_view(self, record):
        centre = self.project_centre(record)
        return centre is not None and 0 <= centre[0] < self.width and 0 <= centre[1] < self.height

    def project_box(self, record):
        """Return the larger box spanned by the midpoints of the projected rectangle's edges."""
        u, v = (math.tan(math.radians(span) / 2) for span in record[2:])
        rotation = make_rotation_matrix(*record[:2])
        corners = [self.project_ray(rotation @ (x, y, 1)) for y in (-v, v) for x in (-u, u)]
        if None in corners:
            return None
        grid = np.reshape(corners, (2, 2, 2))
        left_right, top_bottom = grid.mean(axis=0), grid.mean(axis=1)
        boxes = [
            (min(a[:, 0]), min(b[:, 1]), np.ptp(a[:, 0]), np.ptp(b[:, 1]))
            for a, b in ((left_right, top_bottom), (top_bottom, left_right))
        ]
        return max(boxes, key=lambda box: box[2] * box[3])

    def render_view(self, panorama):
        """Sample `panorama` bilinearly; columns wrap and rows clamp."""
        height, width = panorama.shape[:2]
        x, y = np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5)
        pan, tilt = self.unproject_pixel(x, y)
        u, v = (pan / 360 + 0.5) * width - 0.5, (0.5 - tilt / 180) * height - 0.5
        left, top = np.floor(u).astype(int), np.floor(v).astype(int)
        return sum(
            ((1 - abs(u - column)) * (1 - abs(v - row)))[..., None]
            * panorama[np.clip(row, 0, height - 1), column % width]
            for row in (top, top + 1)
            for column in (left, left + 1)
        )


def compute_iou(a, b):
    if b is None:
        return 0.0
    low, high = np.maximum(a[:2], b[:2]), np.minimum(np.add(a[:2], a[2:]), np.add(b[:2], b[2:]))
    intersection = np.prod(np.maximum(high - low, 0))
    return intersection / (a[2] * a[3] + b[2] * b[3] - intersection)


def simulate_episode(ground_truth, timestamps, outputs, processing_delay, comm_delay):
    """Return the step rows and live metrics of a run with the paper's camera and `recenter`.

    `ground_truth` maps frame indices to records. `outputs` has a box or None for each step.
    """
    first_frame, last_frame = min(ground_truth), max(ground_truth)
    timestamps = [*timestamps, 2 * timestamps[-1] - timestamps[-2], math.inf]
    camera = Pinhole(*ground_truth[first_frame][:2])
    box = camera.project_box(ground_truth[first_frame])
    view_log, output_log, rows = [(-math.inf, camera)], [(-math.inf, camera, box)], []
    frame, now, total_delay = first_frame, timestamps[first_frame], comm_delay
    for output in outputs:
        now = max(now + total_delay, timestamps[frame + 1])
        frame = max(index for index, time in enumerate(timestamps) if time <= now + EPSILON)
        if frame > last_frame:
            break
        box = output or box
        box_centre = box[0] + box[2] / 2, box[1] + box[3] / 2
        next_camera = camera
        if output:
            next_camera = Pinhole(*map(float, camera.unproject_pixel(*box_centre)))
        pan_distance = abs((next_camera.pan - camera.pan + 180) % 360 - 180)
        motion_delay = (pan_distance + abs(next_camera.tilt - camera.tilt)) / AXIS_SPEED
        row = {"frame": frame, "now": now, "pan": camera.pan, "tilt": camera.tilt}
        row |= {"lost": int(not output), "motion_delay": motion_delay}
        row |= dict(zip("xywh", box, strict=True))
        row |= dict.fromkeys(("in_view", "overlap", "cle", "tce"))
        if record := ground_truth.get(frame):
            row["in_view"] = int(camera.is_in_view(record))
            row["overlap"] = compute_iou(box, camera.project_box(record))
            if row["in_view"]:
                true_centre = camera.project_centre(record)
                row["cle"] = math.dist(box_centre, true_centre)
                row["tce"] = math.dist((320, 240), true_centre)
        rows.append(row)
        view_log.append((now, camera))
        output_log.append((now + processing_delay, camera, box))
        camera, total_delay = next_camera, processing_delay + comm_delay + motion_delay
    return rows, _compute_live_metrics(ground_truth, timestamps, view_log, output_log)


def _compute_live_metrics(ground_truth, timestamps, view_log, output_log):
    overlaps, out_of_view = [], []
    for frame in sorted(ground_truth)[1:]:
        time, record = timestamps[frame] + EPSILON, ground_truth[frame]
        _, output_camera, box = [entry for entry in output_log if entry[0] <= time][-1]
        overlaps.append(compute_iou(box, output_camera.project_box(record)))
        _, view_camera = [entry for entry in view_log if entry[0] <= time][-1]
        out_of_view.append(not view_camera.is_in_view(record))
    return {"live_overlap": np.mean(overlaps), "live_tf": np.mean(out_of_view)}
