"""Procedural gait and linear blend skinning: from a trajectory to a posed mesh."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from vptz.core.synthetic.body_mesh import (
    BALL_CENTRE,
    BONE_COUNT,
    CAPSULES,
    ITEM_CAPSULES,
    MIRROR_OFFSET,
    Bone,
    build_mesh,
)
from vptz.core.synthetic.schema import PersonSpec

PITCH, YAW, ROLL = (1, 2), (0, 2), (0, 1)  # the axis indices of each rotation plane
GRAVITY = 9.8
TOSS_PERIOD, TOSS_DURATION = 2.1, 0.9  # seconds


def _build_rotation(
    plane: tuple[int, int], angle: np.ndarray, pivot: tuple = (0, 0, 0)
) -> np.ndarray:
    """Return a 4x4 rotation about `pivot` per angle. Positive pitch swings a limb forwards."""
    a, b = plane
    matrices = np.tile(np.eye(4), (len(angle), 1, 1))
    matrices[:, a, a] = matrices[:, b, b] = np.cos(angle)
    matrices[:, a, b], matrices[:, b, a] = np.sin(angle), -np.sin(angle)
    matrices[:, :3, 3] = pivot - matrices[:, :3, :3] @ pivot
    return matrices


class Gait:
    """Animates a skeleton along `trajectory`: one row (x, z, heading in radians) per time."""

    def __init__(
        self, times: np.ndarray, trajectory: np.ndarray, item: str | None, rng: Generator
    ) -> None:
        self._item = item
        self._scale = rng.uniform(0.92, 1.06) * np.array([rng.uniform(0.95, 1.12), 1, 1, 1])
        self._scale[3] = 1
        self._phase_offset = rng.uniform(0, 100)
        self._times = times
        speed = np.hypot(*np.gradient(trajectory[:, :2], times, axis=0).T)
        speed = np.convolve(np.pad(speed, 2, "edge"), np.full(5, 0.2), "valid")
        stride = (0.65 + 0.52 * speed) * self._scale[1]
        phase = self._phase_offset + np.cumsum(2 * np.pi * speed / stride * np.gradient(times))
        self._channels = *trajectory.T, speed, phase

    def compute_bone_matrices(self, times: np.ndarray) -> np.ndarray:
        """Return the 3x4 mesh-to-world matrices, indexed by time and bone."""
        x, z, heading, speed, phase = (
            np.interp(times, self._times, channel) for channel in self._channels
        )
        local_time = times + self._phase_offset
        amplitude, run_weight = np.minimum(speed / 1.3, 1) ** 0.7, np.clip(speed - 1.9, 0, 1)
        twist = 0.1 * amplitude * np.sin(phase)
        head_yaw = (0.7 - 0.45 * amplitude) * np.sin(0.8 * local_time) * np.sin(0.37 * local_time)
        bones = np.empty((BONE_COUNT, len(times), 4, 4))
        hip_roll = 0.012 * np.sin(local_time) + 0.02 * amplitude * np.cos(phase)
        sway = _build_rotation(ROLL, hip_roll, (0, 0.5, 0))
        bones[Bone.HIPS] = _build_rotation(YAW, -twist) @ sway
        chest_pitch = _build_rotation(PITCH, -0.04 * amplitude - 0.16 * run_weight, (0, 1, 0))
        bones[Bone.CHEST] = chest = _build_rotation(YAW, twist + 0.2 * head_yaw) @ chest_pitch
        nod = _build_rotation(PITCH, 0.1 * np.sin(0.5 * local_time) - 0.04, (0, 1.53, 0))
        bones[Bone.HEAD] = chest @ _build_rotation(YAW, head_yaw - twist) @ nod
        for bone_offset, limb_phase in (0, phase), (MIRROR_OFFSET, phase + np.pi):
            self._set_leg_bones(bones, bone_offset, limb_phase, amplitude, run_weight)
            self._set_arm_bones(bones, bone_offset, limb_phase, amplitude, run_weight, local_time)
        bones[Bone.ITEM] = bones[Bone.FOREARM + MIRROR_OFFSET] if self._item == "bag" else chest
        if self._item == "ball":
            flight_time = np.minimum(local_time % TOSS_PERIOD, TOSS_DURATION)
            spin = 2 * np.pi * flight_time / TOSS_DURATION
            bones[Bone.ITEM] = chest @ _build_rotation(PITCH, spin, BALL_CENTRE)
            bones[Bone.ITEM, :, 1, 3] += GRAVITY / 2 * flight_time * (TOSS_DURATION - flight_time)
        soles = np.array([(0, 0, -0.07, 1), (0, 0, 0.17, 1)]).T
        sole_height = (bones[[Bone.FOOT, Bone.FOOT + MIRROR_OFFSET], :, 1] @ soles).min(axis=(0, 2))
        root = _build_rotation(YAW, heading) * self._scale
        y = 0.09 * run_weight * np.sin(phase) ** 2 - sole_height * self._scale[1]
        root[:, :3, 3] = np.column_stack([x, y, z])
        return (root @ bones)[..., :3, :].swapaxes(0, 1).astype("f4")

    def _set_leg_bones(
        self,
        bones: np.ndarray,
        bone_offset: int,
        phase: np.ndarray,
        amplitude: np.ndarray,
        run_weight: np.ndarray,
    ) -> None:
        hip = (amplitude + 0.6 * run_weight) * (0.36 * np.sin(phase) + 0.1)
        lift = np.maximum(np.cos(phase + 0.45), 0) ** 2
        knee = -0.04 - amplitude * (0.12 + 0.92 * lift) - run_weight * (0.3 + 0.55 * lift)
        ankle = -0.55 * (hip + knee) * (1 - lift)
        thigh = bones[Bone.HIPS] @ _build_rotation(PITCH, hip, (0, 0.92, 0))
        shin = thigh @ _build_rotation(PITCH, knee, (0, 0.5, 0))
        bones[Bone.THIGH + bone_offset], bones[Bone.SHIN + bone_offset] = thigh, shin
        bones[Bone.FOOT + bone_offset] = shin @ _build_rotation(PITCH, ankle, (0, 0.08, 0))

    def _set_arm_bones(
        self,
        bones: np.ndarray,
        bone_offset: int,
        phase: np.ndarray,
        amplitude: np.ndarray,
        run_weight: np.ndarray,
        local_time: np.ndarray,
    ) -> None:
        shoulder = -(0.34 * amplitude + 0.3 * run_weight) * np.sin(phase) - 0.04 - 0.2 * run_weight
        elbow = 0.28 + 0.5 * np.maximum(shoulder, 0) + 1.2 * run_weight
        gesture = np.maximum(np.sin(0.9 * local_time + bone_offset), 0) ** 4
        elbow += (1 - amplitude) * 1.3 * gesture
        inward = np.zeros_like(phase)
        if self._item == "bag" and bone_offset:
            shoulder, elbow = 0.3 * shoulder, inward + 0.05
        elif self._item == "box":
            shoulder, elbow = inward + 0.25, inward + 1.15
        elif self._item == "ball":
            throw = np.exp(-(((local_time + 0.5) % TOSS_PERIOD - 0.65) ** 2) / 0.04)
            shoulder, elbow = 0.3 + 0.5 * throw, 1.3 + 0.2 * throw
            inward += 0.25 if bone_offset else -0.25
        arm_yaw = _build_rotation(YAW, inward, (-0.2 if bone_offset else 0.2, 0, 0))
        arm = bones[Bone.CHEST] @ arm_yaw @ _build_rotation(PITCH, shoulder, (0, 1.41, -0.01))
        bones[Bone.ARM + bone_offset] = arm
        forearm = arm @ _build_rotation(PITCH, elbow, (0, 1.13, -0.01))
        bones[Bone.FOREARM + bone_offset] = forearm


class BodyPose(NamedTuple):
    """A skinned mesh in world coordinates, at mid-exposure."""

    points: np.ndarray
    displacement: np.ndarray  # of each vertex, during the exposure
    normals: np.ndarray
    capsules: np.ndarray  # two endpoints per capsule, each (x, y, z, radius)
    bones: np.ndarray

    @property
    def ground_position(self) -> np.ndarray:
        return self.bones[Bone.HIPS, ::2, 3]


class Actor:
    """The mesh, texture and gait of one person. `target_masks` selects each target's vertices."""

    def __init__(
        self, person: PersonSpec, part_names: list[str], texture: np.ndarray, gait: Gait
    ) -> None:
        self.mesh = mesh = build_mesh(part_names)
        self.texture = texture
        self._gait = gait
        self._points = _build_skinning_matrix(mesh.weights, mesh.points, 1)
        self._normals = _build_skinning_matrix(mesh.weights, mesh.normals, 0)
        capsules = [*CAPSULES, ITEM_CAPSULES[person.carries]]
        endpoints = np.array([end for capsule in capsules for end in (capsule.start, capsule.end)])
        bones = np.repeat([capsule.bone for capsule in capsules], 2)
        self._endpoints = _build_skinning_matrix(np.eye(BONE_COUNT)[bones], endpoints, 1)
        self._radii = np.repeat([capsule.radius for capsule in capsules], 2)
        item = mesh.weights[:, Bone.ITEM] > 0
        shoulders = (mesh.part_names == "arm") & (mesh.points[:, 1] > 1.35)
        self.target_masks = {
            "body": ~item,
            "torso": ((mesh.part_names == "torso") & (mesh.points[:, 1] > 0.9)) | shoulders,
            "head": np.isin(mesh.part_names, ("head", "hair")) & (mesh.points[:, 1] > 1.53),
            "item": item,
        }

    def iter_poses(self, times: np.ndarray, exposure_time: float) -> Iterator[BodyPose]:
        start_bones = self._gait.compute_bone_matrices(times - exposure_time / 2)
        end_bones = self._gait.compute_bone_matrices(times + exposure_time / 2)
        mean_bones, bone_deltas = (start_bones + end_bones) / 2, end_bones - start_bones
        for bones, delta in zip(mean_bones, bone_deltas, strict=True):
            stacked = bones.swapaxes(1, 2).reshape(-1, 3)
            displacement = self._points @ delta.swapaxes(1, 2).reshape(-1, 3)
            capsules = np.column_stack([self._endpoints @ stacked, self._radii]).reshape(-1, 2, 4)
            points, normals = self._points @ stacked, self._normals @ stacked
            yield BodyPose(points, displacement, normals, capsules, bones)


def _build_skinning_matrix(weights: np.ndarray, vectors: np.ndarray, w: float) -> np.ndarray:
    """Return the matrix whose product with the stacked bone matrices is the skinned vectors."""
    homogeneous = np.column_stack([vectors, np.full(len(vectors), w)])
    return (weights[:, :, None] * homogeneous[:, None]).reshape(len(vectors), -1).astype("f4")
