"""Ground-truth boxes and difficulty attributes, computed from the scene geometry."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tomlkit

from vptz.core.geometry import Camera, compute_angle, compute_direction, compute_unit_vector
from vptz.core.synthetic.animation import BodyPose
from vptz.core.synthetic.body_mesh import Bone
from vptz.core.synthetic.scene_renderer import (
    SceneRenderer,
    get_bounding_region,
    project_to_panorama,
)
from vptz.core.synthetic.schema import SceneSpec, SequenceSpec
from vptz.core.synthetic.world import SyntheticWorld

PROBE_COUNT = 40  # target vertices sampled for occlusion and luminance
EDGE_MAP_WIDTH = 1024
# Occluded fraction of the target in the first frame of a sequence: preferred and maximum.
PREFERRED_START_OCCLUSION, MAX_START_OCCLUSION = 0.05, 0.3
_ORIENTATION_BONES = {"body": Bone.HIPS, "torso": Bone.CHEST, "head": Bone.HEAD, "item": Bone.ITEM}


class TargetMeasurement(NamedTuple):
    pan: float
    tilt: float
    width: float
    height: float
    occlusion: float  # occluded fraction of the target
    luminance: float
    view_angle: float  # degrees between the target's front and the line of sight
    clutter: float  # edge pixel fraction of the background, within twice the box
    distractor_angle: float  # degrees to the nearest target of the same appearance


def compute_angular_box(rays: np.ndarray) -> tuple[float, float, float, float]:
    """Return (pan, tilt, width, height) in degrees of the tightest centred box around `rays`."""
    centre_ray = rays.mean(axis=0)
    for _ in range(12):
        direction = compute_direction(centre_ray.tolist())
        axes = np.array(Camera(*direction).axes)
        camera_rays = axes @ rays.T
        projected = camera_rays[:2] / camera_rays[2]
        low, high = projected.min(axis=1), projected.max(axis=1)
        centre_ray = np.append((low + high) / 2, 1) @ axes
        if abs(low + high).max() < 1e-5:
            break
    width, height = np.degrees(2 * np.arctan((high - low) / 2))
    return *direction, width, height


def is_occluded_by_capsules(rays: np.ndarray, capsules: np.ndarray) -> np.ndarray:
    """Return, for each point in `rays`, whether a capsule lies between it and the origin."""
    lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    directions = rays / lengths
    start, axis = capsules[:, 0, :3], capsules[:, 1, :3] - capsules[:, 0, :3]
    start_depth, axis_depth = directions @ start.T, directions @ axis.T
    # The squared distance from the line of sight is a + 2 b t + c t², at t along the capsule.
    a = (start * start).sum(axis=1) - start_depth**2
    b = (start * axis).sum(axis=1) - start_depth * axis_depth
    c = (axis * axis).sum(axis=1) - axis_depth**2
    t = np.clip(-b / (c + 1e-9), 0, 1)
    depth = start_depth + t * axis_depth
    intersects = a + t * (2 * b + c * t) < capsules[:, 0, 3] ** 2
    return (intersects & (depth > 0) & (depth < lengths)).any(axis=1)


class TargetMeasurer:
    def __init__(self, world: SyntheticWorld, renderer: SceneRenderer) -> None:
        self._world, self._renderer = world, renderer
        grey = cv2.cvtColor(renderer.background.image, cv2.COLOR_RGBA2GRAY)
        downscaled = cv2.resize(
            grey, (EDGE_MAP_WIDTH, EDGE_MAP_WIDTH // 2), interpolation=cv2.INTER_AREA
        )
        self._edges = cv2.Canny(downscaled, 60, 120) > 0

    def measure_targets(
        self, frame_index: int, poses: list[BodyPose]
    ) -> dict[int, TargetMeasurement]:
        """Measure the sequences that contain `frame_index`; the keys are sequence indices."""
        scene = self._world.scene
        return {
            index: self._measure_target(sequence, poses)
            for index, sequence in enumerate(scene.effective_sequences)
            if frame_index in scene.get_frame_range(sequence)
        }

    def _measure_target(self, sequence: SequenceSpec, poses: list[BodyPose]) -> TargetMeasurement:
        index, part = self._world.scene.get_person_index(sequence.person), sequence.part
        camera_position = self._renderer.camera_position
        points = self._get_target_points(index, part, poses)
        rays = (points - camera_position).astype(float)
        probes = points[np.linspace(0, len(points) - 1, PROBE_COUNT).astype(int)]
        line_of_sight = rays.mean(axis=0)
        front = poses[index].bones[_ORIENTATION_BONES[part], :, 2]
        distractor_angle = math.inf
        for other in self._find_distractors(index, part):
            ray = self._get_target_points(other, part, poses).mean(axis=0) - camera_position
            angle = compute_angle(line_of_sight.tolist(), ray.tolist())
            distractor_angle = min(distractor_angle, angle)
        return TargetMeasurement(
            *compute_angular_box(rays),
            occlusion=self._compute_occlusion(probes - camera_position, poses, index, part),
            luminance=self._renderer.lighting.compute_mean_luminance(probes),
            view_angle=compute_angle(front.tolist(), (-line_of_sight).tolist()),
            clutter=self._compute_clutter(line_of_sight + 2 * (rays - line_of_sight)),
            distractor_angle=distractor_angle,
        )

    def _get_target_points(self, index: int, part: str, poses: list[BodyPose]) -> np.ndarray:
        return poses[index].points[self._world.actors[index].target_masks[part]]

    def _find_distractors(self, index: int, part: str) -> list[int]:
        people = self._world.scene.people
        if part == "head":
            appearances: list[object] = ["head"] * len(people)
        elif part == "item":
            appearances = [(person.carries, person.item_colour) for person in people]
        else:
            appearances = [self._world.get_outfit_source(person).name for person in people]
        return [
            other
            for other, appearance in enumerate(appearances)
            if other != index and appearance == appearances[index]
        ]

    def _compute_occlusion(
        self, rays: np.ndarray, poses: list[BodyPose], index: int, part: str
    ) -> float:
        distances = self._renderer.background.distances
        height, width = distances.shape
        x, y = (np.floor(pixel).astype(int) for pixel in project_to_panorama(rays, width))
        prop_distances = distances[y.clip(0, height - 1), x % width]
        behind_props = prop_distances < np.linalg.norm(rays, axis=1) - 0.1
        # A person can occlude their own item, and the item (the last capsule) can occlude them.
        if part == "item":
            own_capsules = poses[index].capsules[:-1]
        elif self._world.scene.people[index].carries:
            own_capsules = poses[index].capsules[-1:]
        else:
            own_capsules = poses[index].capsules[:0]
        other_capsules = [pose.capsules for pose in poses[:index] + poses[index + 1 :]]
        capsules = np.concatenate([own_capsules, *other_capsules])
        capsules = capsules - np.append(self._renderer.camera_position, np.zeros(1))
        return float(np.mean(behind_props | is_occluded_by_capsules(rays, capsules)))

    def _compute_clutter(self, rays: np.ndarray) -> float:
        sides = get_bounding_region(rays, EDGE_MAP_WIDTH).split_at_seam(EDGE_MAP_WIDTH)
        return float(np.hstack([self._edges[slices] for slices, _ in sides]).mean())


def compute_attributes(
    measurements: list[TargetMeasurement], part: str, scene: SceneSpec
) -> list[str]:
    """Return the attribute codes of Chen et al. (2015) that apply, as docs/suite.md defines."""
    columns = np.array(measurements).T
    pan, tilt, width, height, occlusion, luminance, view_angle, clutter, distractor_angle = columns
    rays = list(map(compute_unit_vector, pan, tilt))
    speed = np.array(list(map(compute_angle, rays, rays[1:]))) * scene.fps
    pixel_width, pixel_height = 2 * Camera().focal * np.tan(np.radians([width, height]) / 2)
    rules = {
        "MB": speed.max() * scene.shutter >= 0.25,
        "SC": height.max() >= 1.5 * height.min(),
        "OPR": np.ptp(view_angle) >= 60,
        "FM": speed.max() >= 60,
        "CB": clutter.mean() >= 0.18,
        "IV": luminance.max() >= 1.75 * luminance.min(),
        "LR": np.median(pixel_width * pixel_height) < 400,
        "OCC": occlusion.max() >= 0.5,
        "DIS": distractor_angle.min() <= 10,
        "AO": part == "body",
    }
    return [name for name, applies in rules.items() if applies]


def write_annotations(
    scene: SceneSpec,
    frame_measurements: list[dict[int, TargetMeasurement]],
    directory: Path,
    header_comment: str,
) -> list[str]:
    """Write the CSV files and scenario.toml. Return the sequences omitted for occlusion."""
    entries, omitted_names = [], []
    for index, sequence in enumerate(scene.effective_sequences):
        name, frames = scene.get_sequence_name(sequence), scene.get_frame_range(sequence)
        measurements = [frame_measurements[frame][index] for frame in frames]
        start = find_start_frame([measurement.occlusion for measurement in measurements])
        if start is None:
            omitted_names.append(name)
            continue
        rows = [
            f"{frame},{box.pan:.4f},{box.tilt:.4f},{box.width:.4f},{box.height:.4f}\n"
            for frame, box in zip(frames[start:], measurements[start:], strict=True)
        ]
        text = "frame,pan,tilt,width,height\n" + "".join(rows)
        (directory / f"{name}.csv").write_bytes(text.encode())
        attributes = compute_attributes(measurements[start:], sequence.part, scene)
        entries.append({"name": name, "truth": f"{name}.csv", "attributes": attributes})
    text = tomlkit.dumps({"video": "video.mp4", "sequences": entries})
    (directory / "scenario.toml").write_bytes(f"# {header_comment}\n{text}".encode())
    return omitted_names


def find_start_frame(occlusion: list[float]) -> int | None:
    """Return the first unoccluded frame, else the least occluded one, else None if too occluded.

    Only the first three quarters of the sequence are searched.
    """
    threshold = max(PREFERRED_START_OCCLUSION, min(occlusion[: len(occlusion) * 3 // 4]))
    if threshold > MAX_START_OCCLUSION:
        return None
    return next(frame for frame, fraction in enumerate(occlusion) if fraction <= threshold)
