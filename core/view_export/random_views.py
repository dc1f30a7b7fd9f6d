"""Seeded sampling of frames, poses, zooms and motion blur."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, Target, compute_angle, wrap_pan
from vptz.core.projections import Panorama
from vptz.core.simulation.settings import create_camera
from vptz.core.view_export.labelled_frames import (
    TRAIN,
    VALIDATION,
    LabelledFrames,
    MotionBlur,
    PlannedView,
)
from vptz.core.view_export.settings import ExportSettings
from vptz.core.view_export.target_boxes import TargetBox

PANORAMA_FOV_RANGE = 30.0, 90.0
MAX_FLAT_ZOOM = 2.5
MAX_ATTEMPTS = 40
MAX_NEGATIVE_FAILURES = 5  # after these, the targets are assumed to fill the footage
MAX_TARGET_OFFSET = 0.45  # of the view's size, from its centre
MIN_VISIBLE_FRACTION = 0.25
BLURRED_SHARE = 0.5
DECIMALS = 3  # of a pose, so that views.csv reproduces it


def iter_random_views(
    sources: list[LabelledFrames], settings: ExportSettings
) -> Iterator[PlannedView]:
    rng = np.random.default_rng(settings.seed)
    samplers = [_PoseSampler(source, settings, rng) for source in sources]
    pools = _build_frame_pools(sources, settings)
    validation_count = round(settings.count * settings.get_validation_share())
    validation_count = min(validation_count, settings.count - 1) if len(pools[VALIDATION]) else 0
    for split, count in (TRAIN, settings.count - validation_count), (VALIDATION, validation_count):
        pool = pools[split]
        positive_pool = pool[pool[:, 2] > 0]
        positive_count = round(count * settings.positive_share) if len(positive_pool) else 0
        failure_count = 0  # consecutive views that should have had no target
        for view_index in range(count):
            is_crowded = failure_count >= MAX_NEGATIVE_FAILURES and len(positive_pool) > 0
            is_positive = view_index < positive_count or is_crowded
            rows = positive_pool if is_positive else pool
            view = _sample_view(samplers, split, rows, is_positive, rng)
            if not is_positive:
                failure_count = failure_count + 1 if view.labels else 0
            yield view


def _build_frame_pools(
    sources: list[LabelledFrames], settings: ExportSettings
) -> dict[str, np.ndarray]:
    """Return, by split, rows of scenario index, frame, and whether the frame has a target."""
    pools: dict[str, list[np.ndarray]] = {TRAIN: [], VALIDATION: []}
    for index, source in enumerate(sources):
        is_usable = source.is_complete | (source.has_target & settings.allow_unannotated)
        splits = source.split_frames(np.flatnonzero(is_usable), settings.get_validation_share())
        for split, frames in splits.items():
            columns = np.full(len(frames), index), frames, source.has_target[frames]
            pools[split].append(np.column_stack(columns))
    return {split: np.vstack(arrays) for split, arrays in pools.items()}


def _sample_view(
    samplers: list["_PoseSampler"],
    split: str,
    rows: np.ndarray,
    is_positive: bool,
    rng: np.random.Generator,
) -> PlannedView:
    """If no attempt matches `is_positive`, as in a crowd, return the last valid one."""
    view = None
    for _ in range(MAX_ATTEMPTS):
        scenario_index, frame, _ = rows[rng.integers(len(rows))].tolist()
        sampler = samplers[scenario_index]
        camera = sampler.sample_camera(frame if is_positive else None)
        if camera and (labels := sampler.source.compute_labels(frame, camera)) is not None:
            view = PlannedView(scenario_index, split, frame, camera, sampler.sample_blur(), labels)
            if bool(labels) == is_positive and not any(map(_is_barely_visible, labels)):
                break
    if view is None:
        raise InputError(
            f"{sampler.source.scenario.name}: none of {MAX_ATTEMPTS} random views is in the "
            "footage and has a box for each target; narrow `fov`, or give `poses`"
        )
    return view


def _is_barely_visible(label: TargetBox) -> bool:
    """So small a part of a box may show only background."""
    return label.visible_fraction < MIN_VISIBLE_FRACTION


class _PoseSampler:
    def __init__(
        self, source: LabelledFrames, settings: ExportSettings, rng: np.random.Generator
    ) -> None:
        self.source, self._rng, self._max_blur = source, rng, settings.blur
        self._projection = source.scenario.projection
        self._camera = create_camera(self._projection, 0, 0, None, settings.size)
        default_range = PANORAMA_FOV_RANGE
        if plane := self._projection.flat_camera:
            fitting_camera = Camera.from_hfov(self._camera.width, self._camera.height, plane.hfov)
            max_fov = min(plane.fov, fitting_camera.fov)
            default_range = max_fov / MAX_FLAT_ZOOM, max_fov
        self._fov_range = settings.fov or default_range

    def sample_blur(self) -> MotionBlur:
        """The draws do not depend on `blur`, so that it does not change the poses."""
        chance, length, angle = self._rng.random(3).tolist()
        length = round(length * self._max_blur, 1) if chance < BLURRED_SHARE else 0.0
        return MotionBlur(length, round(angle * 180, 1)) if length else MotionBlur()

    def sample_camera(self, frame: int | None) -> Camera | None:
        """Aim near a target of `frame`, or anywhere at a target's tilt; None if off the footage."""
        rng, (min_fov, max_fov) = self._rng, self._fov_range
        sequences = (
            self.source.sequences if frame is None else self.source.list_present_sequences(frame)
        )
        sequence = sequences[int(rng.integers(len(sequences)))]
        row = sequence.frames.searchsorted(frame) if frame is not None else None
        target = sequence.get_target_by_index(
            int(rng.integers(len(sequence.frames)) if row is None else row)
        )
        pan, tilt = target.direction
        if frame is None:
            plane = self._projection.flat_camera
            pan = rng.uniform(-0.5, 0.5) * (plane.hfov if plane else 360)
        else:
            min_fov = min(max(min_fov, _measure_diagonal(target)), max_fov)
        fov = round(math.exp(rng.uniform(math.log(min_fov), math.log(max_fov))), DECIMALS)
        camera = replace(self._camera, pan=pan, tilt=tilt, fov=fov)
        x, y = (0.5 + rng.uniform(-MAX_TARGET_OFFSET, MAX_TARGET_OFFSET, 2)).tolist()
        pan, tilt = camera.to_direction(x * camera.width, y * camera.height)
        return self._fit_to_footage(camera, pan, tilt)

    def _fit_to_footage(self, camera: Camera, pan: float, tilt: float) -> Camera | None:
        def create_scaled_camera(scale: float) -> Camera:
            angles = wrap_pan(round(pan * scale, DECIMALS)), round(tilt * scale, DECIMALS)
            return Camera(*angles, camera.fov, camera.width, camera.height)

        projection, frame_source = self._projection, self.source.scenario.frame_source
        if isinstance(projection, Panorama):
            camera = create_scaled_camera(1)
            ray = projection.rotation @ np.array(camera.axes[2])[:, None]
            point = projection.project_to_frame(ray, (frame_source.width, frame_source.height))
            return camera if np.isfinite(point).all() else None
        cameras = map(create_scaled_camera, np.linspace(1, 0, 21).tolist())
        return next(filter(self._is_inside_plane, cameras), create_scaled_camera(0))

    def _is_inside_plane(self, camera: Camera) -> bool:
        plane, corners = self._projection.default_camera, Box(0, 0, camera.width, camera.height)
        rays = (camera.compute_ray(*corner) for corner in corners.corners)
        return all(plane.contains_pixel(plane.project_vector(ray)) for ray in rays)


def _measure_diagonal(target: Target) -> float:
    return compute_angle(target.corners[0], target.corners[2])
