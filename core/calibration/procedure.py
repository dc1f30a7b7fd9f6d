"""The sequence of measurements of `vptz calibrate`."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vptz.core.calibration import lens, zoom
from vptz.core.calibration.lens import LensGeometry, Still
from vptz.core.calibration.motors import AxisDynamics, measure_axis, measure_zoom_time
from vptz.core.calibration.repetition import refine_latency
from vptz.core.calibration.rig import (
    AXIS_NAMES,
    MAX_RATES,
    PAN,
    TILT,
    ZOOM,
    CameraRig,
    DropoutError,
    is_at_position,
)
from vptz.core.calibration.video_latency import ImageMotion, measure_image_motion
from vptz.core.camera.device import AxisRates
from vptz.core.camera.profile import FOV_LIMITS, CameraProfile
from vptz.core.driving.connection import CameraConnection
from vptz.core.errors import InputError
from vptz.core.progress import ProgressCallback, ignore_progress

PROBE_DISTANCE = 10.0  # nominal units; a move whose image motion gives the first scale
STEP_FRACTION = 0.3  # of the image, between neighbouring stills
LATENCY_MOVE_COUNT, LATENCY_MOVE_TIME = 3, 0.6
LATENCY_MARGIN = 0.15  # seconds; a still waits this much longer than the video latency
ZOOM_STEP_COUNT = 8
ZOOM_DIRECTION_COUNT = 3
MAX_ZOOM_NONLINEARITY = 0.15  # in ln(fov)


class Calibration(NamedTuple):
    profile: CameraProfile
    notes: list[str]


def calibrate_camera(
    connection: CameraConnection, on_progress: ProgressCallback = ignore_progress
) -> Calibration:
    """Measure a camera whose device has NOMINAL_PROFILE, and return it to its initial position."""
    rig = CameraRig(connection)
    initial_position = rig.retry_on_dropout(rig.read_position)
    try:
        calibration = _Procedure(rig, initial_position, on_progress).measure_camera()
    except BaseException as error:
        if problem := _restore_position(rig, initial_position):
            if isinstance(error, InputError):
                raise InputError(f"{error}; also, {problem}") from None
            error.add_note(problem)
        raise
    on_progress("Returning to the initial position", 0.97)
    if problem := _restore_position(rig, initial_position):
        calibration.notes.append(problem)
    return calibration


def _restore_position(rig: CameraRig, position: np.ndarray) -> str:
    """Return a description of the failure, or an empty string."""

    def move_back() -> None:
        rig.stop_motors()
        if not is_at_position(rig.move_to(position).positions[-1], position):
            raise DropoutError("it stopped elsewhere")

    try:
        rig.retry_on_dropout(move_back)
    except InputError:
        return "the camera could not be returned to its initial position"
    return ""


class _Procedure:
    def __init__(self, rig: CameraRig, position: np.ndarray, on_progress: ProgressCallback) -> None:
        self._rig, self._on_progress = rig, on_progress
        self._centre = np.array([position[PAN], position[TILT], 0.0])
        self._axes: list[AxisDynamics] = []
        self._notes: list[str] = []

    def measure_camera(self) -> Calibration:
        rig, report = self._rig, self._on_progress
        report("Checking the image", 0.0)
        image = self._capture_still(self._centre).image
        lens.check_texture(image)
        for axis in (PAN, TILT):
            report(f"Measuring the {AXIS_NAMES[axis]} motor", 0.03 + 0.2 * axis)
            self._axes.append(measure_axis(rig, axis))
            self._move_to(self._centre)
        pan, tilt = self._axes
        command_latency = refine_latency(
            "command", pan.latencies + tilt.latencies, pan.measure_latency
        )
        report("Measuring the video latency", 0.42)
        steps = self._measure_steps(image.shape[0] / image.shape[1])
        measure_latency = partial(self._measure_video_latency, steps[TILT])
        latencies = [measure_latency() for _ in range(LATENCY_MOVE_COUNT)]
        rig.video_latency = max(*latencies, 0.0) + LATENCY_MARGIN
        report("Measuring the field of view", 0.57)
        stills = self._capture_stills(steps)
        has_steps = not rig.connection.is_normalised
        geometry = lens.fit_geometry(stills, (has_steps or not self._axes[PAN].limits, has_steps))
        report("Measuring the zoom", 0.72)
        zoom_time = rig.retry_on_dropout(partial(measure_zoom_time, rig))
        min_fov = geometry.camera.fov
        if zoom_time is None:
            self._notes.append("the camera does not zoom, or does not report its zoom")
        else:
            min_fov = self._measure_min_fov(geometry, stills[0])
        # A stream that was late only at one of the two times makes the measurements disagree.
        report("Verifying the video latency", 0.94)
        latencies += [measure_latency() for _ in range(LATENCY_MOVE_COUNT)]
        if (video_latency := refine_latency("video", latencies, measure_latency)) < -0.02:
            self._notes.append(f"the status is {-video_latency:.2f} s later than the video")
        try:
            profile = self._build_profile(
                geometry, min_fov, zoom_time or 0.0, video_latency, command_latency
            )
        except ValueError as error:
            raise InputError(f"a measurement is implausible ({error}); calibrate again") from None
        return Calibration(profile, [*rig.connection.list_notes(), *self._notes])

    def _move_to(self, position: np.ndarray) -> None:
        self._rig.retry_on_dropout(partial(self._rig.move_to, position))

    def _capture_still(self, position: np.ndarray) -> Still:
        def move_and_capture() -> Still:
            self._rig.move_to(position)
            return Still(self._rig.read_position(), self._rig.capture_image())

        return self._rig.retry_on_dropout(move_and_capture)

    def _offset_centre(self, pan: float, tilt: float) -> np.ndarray:
        """Return the position at that offset from the initial direction, within the limits."""
        position = self._centre + np.array([pan, tilt, 0.0])
        for axis, dynamics in enumerate(self._axes):
            if dynamics.limits:
                position[axis] = np.clip(position[axis], *dynamics.limits)
        return position

    def _measure_move(self, axis: int, distance: float, is_returning: bool = False) -> ImageMotion:
        """Move between the initial direction and one at `distance`, on the side that has room."""
        offset = distance * np.eye(2)[axis]
        ends = self._offset_centre(*offset), self._offset_centre(*-offset)
        far_end = max(ends, key=lambda end: round(abs(end[axis] - self._centre[axis]), 3))
        start, end = (far_end, self._centre) if is_returning else (self._centre, far_end)
        fraction = self._axes[axis].find_fraction(distance / LATENCY_MOVE_TIME)
        speed = AxisRates(MAX_RATES[PAN] * fraction, MAX_RATES[TILT] * fraction)

        def move_and_measure() -> ImageMotion:
            self._rig.move_to(start)
            return measure_image_motion(self._rig, end, speed)

        return self._rig.retry_on_dropout(move_and_measure)

    def _measure_video_latency(self, tilt_step: float) -> float:
        position = self._rig.retry_on_dropout(self._rig.read_position)
        is_returning = not is_at_position(position, self._centre)
        return self._measure_move(TILT, tilt_step, is_returning).latency

    def _measure_steps(self, aspect: float) -> np.ndarray:
        """Return the pan and tilt steps between stills."""
        # A tilt moves the image in any direction of view; a pan near the zenith only rotates it.
        probe = self._measure_move(TILT, PROBE_DISTANCE)
        self._rig.video_latency = max(probe.latency, 0.0) + LATENCY_MARGIN
        tilt_step = STEP_FRACTION * aspect / probe.shift_per_unit
        try:
            pan_step = STEP_FRACTION / self._measure_move(PAN, PROBE_DISTANCE).shift_per_unit
        except InputError as error:
            raise InputError(f"{error}; or point it closer to the horizon") from None
        return np.array([min(pan_step, 45.0), tilt_step])

    def _capture_stills(self, steps: np.ndarray) -> list[Still]:
        offsets = [(0, 0), (1, 0), (1, 1), (0, 1), (-1, 0), (-1, -1), (0, -1)]
        return [self._capture_still(self._offset_centre(*steps * offset)) for offset in offsets]

    def _measure_min_fov(self, geometry: LensGeometry, reference: Still) -> float:
        """Zoom in steps on a detailed part of `reference`; on others if the steps disagree."""
        camera = geometry.get_camera(reference.position)
        rates = np.full((ZOOM_DIRECTION_COUNT, ZOOM_STEP_COUNT), np.nan)
        zooms = np.linspace(0, 1, ZOOM_STEP_COUNT + 1)
        for index, point in enumerate(zoom.list_detail_points(reference.image, len(rates))):
            pan, tilt = camera.to_direction(*point)
            position = self._offset_centre(
                math.remainder(pan - camera.pan, 360) / geometry.pan_scale,
                (tilt - camera.tilt) / geometry.tilt_scale,
            )
            # Consecutive directions start at opposite ends of the zoom range.
            order = 1 if index % 2 else -1
            stills = [
                self._capture_still(np.r_[position[:ZOOM], value]) for value in zooms[::order]
            ]
            for step, (wide, narrow) in enumerate(pairwise(stills[::order])):
                interval = narrow.position[ZOOM] - wide.position[ZOOM]
                if interval > 0 and (scale := zoom.measure_magnification(wide.image, narrow.image)):
                    rates[index, step] = math.log(scale) / interval
            self._on_progress("Measuring the zoom", 0.85 + 0.04 * index)
            if (curve := zoom.fit_zoom_curve(rates, camera.fov)) and curve.is_linear:
                break
        if curve is None:
            raise InputError(f"the zoomed images have too little detail; {lens.TEXTURE_HINT}")
        if curve.missing_count:
            self._notes.append(
                f"{curve.missing_count} of {ZOOM_STEP_COUNT} zoom steps had too little detail, so "
                "the narrowest field of view is an estimate"
            )
        log_fovs = np.log(curve.fovs)
        deviation = np.abs(log_fovs - np.interp(zooms, (0, 1), log_fovs[[0, -1]])).max()
        if deviation > MAX_ZOOM_NONLINEARITY:
            self._notes.append(
                "the zoom position is not linear in ln(fov); between its ends, `vptz drive` "
                f"misjudges the field of view by up to {math.expm1(deviation):.0%}"
            )
        return min(max(math.exp(log_fovs[-1]), FOV_LIMITS[0]), camera.fov)

    def _build_profile(
        self,
        geometry: LensGeometry,
        min_fov: float,
        zoom_time: float,
        video_latency: float,
        command_latency: float,
    ) -> CameraProfile:
        pan, tilt = self._axes
        scales = geometry.pan_scale, geometry.tilt_scale
        for name, dynamics, scale in zip(AXIS_NAMES, self._axes, scales, strict=False):
            if scale < 0 or dynamics.is_mirrored:
                self._notes.append(f"the {name} axis is mirrored; `vptz drive` compensates")
            if not self._rig.connection.is_normalised and abs(scale) != 1:
                self._notes.append(
                    f"a {name} step is {abs(scale):.2f} times VISCA's usual 1/14.4 degree, so "
                    "`vptz drive` misjudges this camera's angles"
                )
        if self._rig.connection.is_normalised:
            # The limits define the protocol's units, so they are those of -1 and 1.
            pan_ends, tilt_ends = pan.limits and (-180.0, 180.0), (-90.0, 90.0)
        else:
            pan_ends, tilt_ends = pan.limits, tilt.limits or (-90.0, 90.0)
            if abs(geometry.tilt_scale) == 1:
                geometry = geometry._replace(tilt_offset=0.0)
        pan_steps, tilt_steps = (
            tuple(speed * abs(scale) for speed in dynamics.speed_steps)
            for dynamics, scale in zip(self._axes, scales, strict=True)
        )
        if self._rig.connection.is_normalised and (pan_steps or tilt_steps):
            pan_steps = tilt_steps = ()
            self._notes.append("the speed is not proportional to the commanded velocity")
        return CameraProfile(
            "calibrated",
            timing="streaming",
            pan_speed=pan.speed * abs(scales[PAN]),
            tilt_speed=tilt.speed * abs(scales[TILT]),
            pan_acceleration=pan.acceleration * abs(scales[PAN]),
            tilt_acceleration=tilt.acceleration * abs(scales[TILT]),
            pan_limits=pan_ends and _convert_limits(pan_ends, scales[PAN], 0.0, 180.0),
            tilt_limits=_convert_limits(tilt_ends, scales[TILT], geometry.tilt_offset, 90.0),
            fov_limits=(min_fov, geometry.camera.fov),
            zoom_time=zoom_time,
            video_latency=max(video_latency, 0.0),
            command_latency=max(command_latency, 0.0),
            pan_speed_steps=pan_steps,
            tilt_speed_steps=tilt_steps,
        )


def _convert_limits(
    positions: tuple[float, float], scale: float, offset: float, max_angle: float
) -> tuple[float, float]:
    low, high = np.sort(np.multiply(positions, scale) + offset).clip(-max_angle, max_angle).tolist()
    return low, high
