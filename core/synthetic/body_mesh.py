"""The skinned mesh of a person. The rest pose is 1.75 m tall, arms down, facing +z."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vptz.core.geometry import Vector


class Bone(IntEnum):
    HIPS, CHEST, HEAD, ITEM, ARM, FOREARM, THIGH, SHIN, FOOT = range(9)


HIPS, CHEST, HEAD, ITEM, ARM, FOREARM, THIGH, SHIN, FOOT = Bone
MIRROR_OFFSET = 5  # added to a limb's bone index, gives the same bone on the -x side
BONE_COUNT = len(Bone) + MIRROR_OFFSET


class MeshPart(NamedTuple):
    """A tube lofted through rings, each (y, x, z, half width, half depth, *bones)."""

    rings: list[tuple]
    segment_count: int = 8
    roundness: float = 1  # superellipse exponent: 1 is an ellipse, 0 a rectangle
    paired: bool = False


class Capsule(NamedTuple):
    """A proxy volume for shadows and occlusion tests."""

    bone: int
    start: Vector
    end: Vector
    radius: float

    def to_mirrored(self) -> "Capsule":
        start, end = ((-x, y, z) for x, y, z in (self.start, self.end))
        return Capsule(self.bone + MIRROR_OFFSET, start, end, self.radius)


_TORSO = [
    (0.82, 0, 0, 0.05, 0.04, HIPS),
    (0.87, 0, -0.005, 0.172, 0.112, HIPS),
    (0.95, 0, -0.008, 0.184, 0.126, HIPS),
    (1.06, 0, 0.002, 0.168, 0.12, HIPS, CHEST),
    (1.19, 0, 0.008, 0.17, 0.122, CHEST),
    (1.31, 0, 0.01, 0.18, 0.128, CHEST),
    (1.41, 0, -0.005, 0.195, 0.108, CHEST),
    (1.465, 0, -0.015, 0.16, 0.082, CHEST),
    (1.515, 0, -0.018, 0.06, 0.058, CHEST),
]
_HEAD = [
    (1.48, 0, -0.012, 0.054, 0.054, CHEST),
    (1.535, 0, -0.002, 0.05, 0.056, HEAD),
    (1.545, 0, 0.02, 0.056, 0.078, HEAD),
    (1.585, 0, 0.016, 0.07, 0.091, HEAD),
    (1.62, 0, 0.012, 0.079, 0.102, HEAD),
    (1.66, 0, 0.004, 0.081, 0.1, HEAD),
    (1.705, 0, 0.002, 0.08, 0.1, HEAD),
    (1.74, 0, 0, 0.058, 0.075, HEAD),
    (1.757, 0, 0, 0.002, 0.002, HEAD),
]
_ARM = [
    (0.73, 0.225, 0.01, 0.004, 0.012, FOREARM),
    (0.79, 0.23, 0.005, 0.02, 0.04, FOREARM),
    (0.87, 0.23, 0, 0.024, 0.028, FOREARM),
    (0.885, 0.23, 0, 0.031, 0.034, FOREARM),
    (1.04, 0.228, -0.005, 0.044, 0.047, FOREARM),
    (1.13, 0.222, -0.01, 0.044, 0.048, ARM, FOREARM),
    (1.28, 0.212, -0.01, 0.051, 0.057, ARM),
    (1.4, 0.192, -0.01, 0.056, 0.06, ARM),
    (1.46, 0.155, -0.012, 0.03, 0.04, ARM, CHEST),
]
_LEG = [
    (0.07, 0.088, -0.01, 0.049, 0.056, SHIN),
    (0.2, 0.088, -0.012, 0.052, 0.06, SHIN),
    (0.37, 0.088, -0.016, 0.062, 0.07, SHIN),
    (0.5, 0.088, 0.003, 0.064, 0.07, THIGH, SHIN),
    (0.64, 0.09, 0.003, 0.077, 0.086, THIGH),
    (0.82, 0.09, 0, 0.088, 0.102, THIGH),
    (0.96, 0.075, -0.005, 0.08, 0.09, HIPS),
]
_SHOE = [
    (0, 0.09, 0.05, 0.002, 0.002, FOOT),
    (0.002, 0.09, 0.05, 0.05, 0.135, FOOT),
    (0.045, 0.09, 0.047, 0.05, 0.13, FOOT),
    (0.075, 0.088, 0.01, 0.043, 0.082, FOOT),
    (0.11, 0.088, -0.01, 0.036, 0.045, FOOT),
]
_HAIR = [
    (1.44, 0, -0.095, 0.06, 0.02, CHEST),
    (1.52, 0, -0.06, 0.092, 0.055, CHEST, HEAD),
    (1.63, 0, -0.035, 0.095, 0.082, HEAD),
    (1.72, 0, -0.015, 0.08, 0.088, HEAD),
    (1.765, 0, 0, 0.002, 0.002, HEAD),
]
_PACK = [
    (1.02, 0, -0.16, 0.002, 0.002, CHEST),
    (1.03, 0, -0.17, 0.14, 0.08, CHEST),
    (1.2, 0, -0.18, 0.15, 0.095, CHEST),
    (1.38, 0, -0.15, 0.12, 0.07, CHEST),
    (1.44, 0, -0.12, 0.002, 0.002, CHEST),
]
_BAG = [
    (0.36, -0.26, 0, 0.002, 0.002, ITEM),
    (0.362, -0.26, 0, 0.065, 0.2, ITEM),
    (0.38, -0.26, 0, 0.07, 0.21, ITEM),
    (0.67, -0.25, 0, 0.05, 0.2, ITEM),
    (0.69, -0.245, 0, 0.01, 0.07, ITEM),
    (0.77, -0.235, 0, 0.006, 0.04, ITEM),
]
_BOX = [
    (y, 0, 0.33, 0.2 * scale, 0.15 * scale, ITEM)
    for y, scale in ((1.03, 0.01), (1.031, 1), (1.04, 1), (1.3, 1), (1.309, 1), (1.31, 0.01))
]
BALL_CENTRE, BALL_RADIUS = (0.0, 1.2, 0.38), 0.12
_BALL = [
    (
        BALL_CENTRE[1] - BALL_RADIUS * math.cos(angle),
        *BALL_CENTRE[::2],
        *[BALL_RADIUS * math.sin(angle)] * 2,
        ITEM,
    )
    for angle in (0.02 + 0.31 * step for step in range(11))
]
MESH_PARTS = {
    "torso": MeshPart(_TORSO, 12, 0.8),
    "head": MeshPart(_HEAD, 12),
    "arm": MeshPart(_ARM, paired=True),
    "leg": MeshPart(_LEG, paired=True),
    "shoe": MeshPart(_SHOE, paired=True),
    "hair": MeshPart(_HAIR),
    "pack": MeshPart(_PACK, 8, 0.6),
    "box": MeshPart(_BOX, 16, 0.12),
    "bag": MeshPart(_BAG, 16, 0.3),
    "ball": MeshPart(_BALL, 16),
}

_LIMBS = [
    Capsule(ARM, (0.2, 1.4, 0), (0.22, 1.13, 0), 0.055),
    Capsule(FOREARM, (0.22, 1.13, 0), (0.23, 0.8, 0), 0.04),
    Capsule(THIGH, (0.09, 0.88, 0), (0.09, 0.5, 0), 0.085),
    Capsule(SHIN, (0.09, 0.5, 0), (0.09, 0.05, 0.03), 0.06),
]
CAPSULES = [
    Capsule(CHEST, (0, 0.97, 0), (0, 1.33, 0), 0.155),
    Capsule(HEAD, (0, 1.56, 0), (0, 1.66, 0), 0.09),
    *_LIMBS,
    *(limb.to_mirrored() for limb in _LIMBS),
]
ITEM_CAPSULES = {
    None: CAPSULES[0],
    "box": Capsule(ITEM, (-0.06, 1.17, 0.33), (0.06, 1.17, 0.33), 0.15),
    "bag": Capsule(ITEM, (-0.26, 0.52, -0.09), (-0.26, 0.52, 0.09), 0.12),
    "ball": Capsule(ITEM, BALL_CENTRE, BALL_CENTRE, BALL_RADIUS),
}


class BodyMesh(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    uv: np.ndarray  # into the texture atlas, which stacks the parts' textures in order
    weights: np.ndarray  # skinning weights, one column per bone
    part_names: np.ndarray  # the mesh part of each vertex
    triangles: np.ndarray


def build_mesh(part_names: list[str]) -> BodyMesh:
    tubes, vertex_count = [], 0
    for part_index, name in enumerate(part_names):
        for mirror in (False, True) if MESH_PARTS[name].paired else (False,):
            tube = _build_tube(name, mirror)
            tube.uv[:, 1] = (part_index + 0.03 + 0.94 * tube.uv[:, 1]) / len(part_names)
            tubes.append(tube._replace(triangles=tube.triangles + vertex_count))
            vertex_count += len(tube.points)
    return BodyMesh(*map(np.concatenate, zip(*tubes, strict=True)))


def _build_tube(name: str, mirror: bool) -> BodyMesh:
    rings, segment_count, roundness, _ = MESH_PARTS[name]
    y, x, z, half_width, half_depth = np.array([ring[:5] for ring in rings]).T[..., None]
    u = np.linspace(0, 1, segment_count + 1)  # 0 and 1 at the back, 0.5 at the front
    circle = np.round([np.sin(2 * np.pi * u), -np.cos(2 * np.pi * u)], 9)
    unit_x, unit_z = np.sign(circle) * abs(circle) ** roundness
    points = np.dstack(np.broadcast_arrays(x + half_width * unit_x, y, z + half_depth * unit_z))
    if name == "head":
        points[4, segment_count // 2, 2] += 0.016  # the nose
    ring = points[:, :-1]
    tangents = np.roll(ring, -1, axis=1) - np.roll(ring, 1, axis=1)
    columns = np.arange(segment_count + 1) % segment_count
    normals = np.cross(np.gradient(ring, axis=0), tangents)[:, columns]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    weights = np.zeros((*points.shape[:2], BONE_COUNT))
    for row, (_, _, _, _, _, *bones) in enumerate(rings):
        bone_indices = [bone + MIRROR_OFFSET * (mirror and bone >= Bone.ARM) for bone in bones]
        weights[row, :, bone_indices] = 1 / len(bones)
    uv = np.dstack(np.broadcast_arrays(u, (y - y[0]) / (y[-1] - y[0])))
    index = np.arange(uv.size // 2).reshape(uv.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    triangles = np.dstack([a, b, c, a, c, d]).reshape(-1, 3)
    if mirror:
        points[..., 0] *= -1
        normals[..., 0] *= -1
        triangles = triangles[:, ::-1]
    points, normals, uv, weights = (
        grid.reshape(index.size, -1).astype("f4") for grid in (points, normals, uv, weights)
    )
    return BodyMesh(points, normals, uv, weights, np.full(index.size, name), triangles)
