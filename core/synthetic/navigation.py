"""The walkable floor, and the simulation of trajectories on it. Points are (x, z) in metres.

Each person steers towards a goal by a social force model, repelled by people and obstacles.
"""

import itertools
import math

import cv2
import numpy as np
from numpy.random import Generator

from vptz.core.errors import InputError
from vptz.core.synthetic.schema import MIN_CAMERA_DISTANCE, SCENE_RADIUS, PersonSpec
from vptz.core.synthetic.solids import Solid

CELL_SIZE = 0.1  # metres
MIN_OBSTACLE_HEIGHT, MAX_OBSTACLE_HEIGHT = 0.1, 2.0  # metres; solids outside do not block
GRID_SIZE = round(2 * SCENE_RADIUS / CELL_SIZE) + 1


class FloorMap:
    """A grid of obstacle distances over the floor that is reachable from the camera."""

    def __init__(self, solids: list[Solid]) -> None:
        free = np.pad(np.ones((GRID_SIZE - 2, GRID_SIZE - 2), np.uint8), 1)
        for solid in solids:
            height = solid.size[1] * math.cos(solid.pitch)
            bottom, top = sorted((solid.base[1], solid.base[1] + height))
            if top > MIN_OBSTACLE_HEIGHT and bottom < MAX_OBSTACLE_HEIGHT:
                cv2.fillConvexPoly(free, _to_cells(_get_footprint(solid)), (0,))
        centre = GRID_SIZE // 2, GRID_SIZE // 2
        cv2.circle(free, centre, round(0.5 / CELL_SIZE), (1,), cv2.FILLED)
        _, components = cv2.connectedComponents(free, connectivity=4)
        free = (components == components[centre]).astype(np.uint8)
        cv2.circle(free, centre, round((MIN_CAMERA_DISTANCE - 0.3) / CELL_SIZE), (0,), cv2.FILLED)
        distances = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE).astype(float)
        # The simulation amplifies float32 rounding, which differs between machines, so round
        # the squared distances to their exact integer values.
        self._clearance = np.sqrt(np.rint(distances**2)) * CELL_SIZE
        self._gradient = np.dstack(np.gradient(cv2.blur(self._clearance, (3, 3)), CELL_SIZE)[::-1])

    def get_clearance(self, points: np.ndarray) -> np.ndarray:
        """Return the distance from each point to the nearest obstacle, in metres."""
        cells = _to_cells(points)
        return self._clearance[cells[..., 1], cells[..., 0]]

    def get_clearance_gradient(self, points: np.ndarray) -> np.ndarray:
        """Return the direction of increasing clearance at each point."""
        cells = _to_cells(points)
        return self._gradient[cells[..., 1], cells[..., 0]]

    def get_free_points(self, min_clearance: float) -> np.ndarray:
        """Return all grid points with a clearance of at least `min_clearance`."""
        return np.argwhere(self._clearance >= min_clearance)[:, ::-1] * CELL_SIZE - SCENE_RADIUS


def _to_cells(points: np.ndarray) -> np.ndarray:
    return np.rint((points + SCENE_RADIUS) / CELL_SIZE).clip(0, GRID_SIZE - 1).astype(np.int32)


def _get_footprint(solid: Solid) -> np.ndarray:
    width, height, depth = solid.size
    overhang = height * math.sin(solid.pitch)
    front, back = min(overhang, 0) - depth / 2, max(overhang, 0) + depth / 2
    corners = np.array(
        [(-width / 2, front), (width / 2, front), (width / 2, back), (-width / 2, back)]
    )
    cos, sin = math.cos(solid.yaw), math.sin(solid.yaw)
    return corners @ np.array([[cos, -sin], [sin, cos]]) + solid.base[::2]


TIME_STEP = 1 / 16  # seconds
RUNNING_SPEED = 3.0  # metres per second
BODY_RADIUS = 0.3  # metres; the minimum distance from a person's centre to an obstacle
MIN_SEPARATION = 0.6  # metres between the centres of two people
GOAL_CLEARANCE = 0.6  # metres
RELAXATION_TIME = 0.45  # seconds; time constant of the approach to the desired velocity
MAX_TURN_RATE = 4.5  # radians per second


class GoalPlanner:
    """Chooses the goals, speeds and pauses of one person."""

    def __init__(
        self, person: PersonSpec, floor: FloorMap, free_points: np.ndarray, rng: Generator
    ) -> None:
        self._person, self._floor, self._rng = person, floor, rng
        min_distance, max_distance = sorted(person.within)
        distances = np.hypot(*free_points.T)
        self.free_points = free_points[(distances >= min_distance) & (distances <= max_distance)]
        if person.route:
            self.free_points = np.array(person.route[:1])
            for point in person.route:
                if floor.get_clearance(np.array(point)) < BODY_RADIUS:
                    raise InputError(
                        f"{person.name}'s route is blocked at {list(point)}; "
                        "move that point away from the props and the camera"
                    )
        elif not len(self.free_points):
            raise InputError(
                f"{person.name} has no free floor {min_distance:g} to {max_distance:g} m from the "
                "camera; widen `within` or move props"
            )
        self._route = itertools.cycle(np.array(person.route[1:] + person.route[:1]))
        self._goal, self._speed = np.zeros(2), 0.0
        self._pause_end_time = self._goal_deadline = -np.inf

    def get_desired_velocity(self, time: float, position: np.ndarray) -> np.ndarray:
        """Return the velocity towards the current goal, without collision avoidance."""
        if time > self._goal_deadline or np.hypot(*(self._goal - position)) < 0.5:
            self._plan_next_goal(time, position)
        to_goal = self._goal - position
        return to_goal * (time >= self._pause_end_time) * self._speed / max(np.hypot(*to_goal), 0.5)

    def _plan_next_goal(self, time: float, position: np.ndarray) -> None:
        person, rng = self._person, self._rng
        self._goal = next(self._route) if person.route else self._choose_visible_goal(position)
        self._pause_end_time = time + (rng.random() < person.stops) * rng.uniform(0.8, 2.5)
        speed = RUNNING_SPEED if rng.random() < person.runs else person.pace
        self._speed = speed * rng.uniform(0.88, 1.12)
        distance = np.hypot(*(self._goal - position))
        self._goal_deadline = self._pause_end_time + 2 + 1.3 * distance / self._speed

    def _choose_visible_goal(self, position: np.ndarray) -> np.ndarray:
        """Sample goals; prefer a clear path, then distance from the camera, then path length."""
        goals = self._rng.choice(self.free_points, 24)
        paths = position + np.linspace(0.08, 1, 48)[:, None, None] * (goals - position)
        is_clear = self._floor.get_clearance(paths).min(axis=0) > BODY_RADIUS
        avoids_camera = np.hypot(*paths.T).min(axis=1) > 0.8 * min(self._person.within)
        lengths = np.hypot(*(goals - position).T)
        return goals[np.argmax(is_clear * (10 + 3 * avoids_camera + np.minimum(lengths, 4)))]


def simulate_trajectories(
    people: tuple[PersonSpec, ...], floor: FloorMap, duration: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return times that cover [0, `duration`], and (x, z, heading) by person and time."""
    free_points = floor.get_free_points(GOAL_CLEARANCE)
    planners = [
        GoalPlanner(person, floor, free_points, person_rng)
        for person, person_rng in zip(people, rng.spawn(len(people)), strict=True)
    ]
    positions = np.full((len(people), 2), 1e3)
    for index, planner in enumerate(planners):
        candidates = rng.choice(planner.free_points, 20)
        separations = np.linalg.norm(candidates[:, None] - positions, axis=2).min(axis=1)
        positions[index] = candidates[np.argmax(np.minimum(separations, 1.5))]
    velocities, headings = np.zeros_like(positions), rng.uniform(-np.pi, np.pi, len(people))
    times = np.arange(-1, duration + 0.5, TIME_STEP)
    trajectories = np.empty((len(people), len(times), 3))
    for step, time in enumerate(times):
        desired_velocities = np.empty_like(positions)
        for index, planner in enumerate(planners):
            desired_velocities[index] = planner.get_desired_velocity(time, positions[index])
        desired_velocities += _compute_avoidance(positions, velocities, floor)
        velocities += (desired_velocities - velocities) * TIME_STEP / RELAXATION_TIME
        positions = _resolve_collisions(positions, velocities * TIME_STEP, floor)
        heading_error = (np.arctan2(*velocities.T) - headings + np.pi) % (2 * np.pi) - np.pi
        turn_gain = np.minimum(np.hypot(*velocities.T) / 0.6, 1) ** 2
        max_turn = MAX_TURN_RATE * TIME_STEP
        headings += np.clip(0.5 * heading_error * turn_gain, -max_turn, max_turn)
        trajectories[:, step, :2], trajectories[:, step, 2] = positions, headings
    return times, trajectories


def _compute_pairwise_offsets(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit vector from j to i, and the distance, for each pair (i, j)."""
    offsets = positions[:, None] - positions
    distances = np.linalg.norm(offsets, axis=2, keepdims=True)
    return offsets / np.maximum(distances, 1e-9), distances


def _compute_avoidance(
    positions: np.ndarray, velocities: np.ndarray, floor: FloorMap
) -> np.ndarray:
    predicted = positions + 0.4 * velocities
    directions, distances = _compute_pairwise_offsets(positions)
    distances = np.minimum(distances, _compute_pairwise_offsets(predicted)[1])
    repulsion = (directions * np.maximum(1.25 - distances, 0) * 1.8).sum(axis=1)
    sidestep = 0.7 * repulsion[:, ::-1] * (1, -1)  # one passing side avoids head-on deadlock
    intrusion = np.maximum(GOAL_CLEARANCE - floor.get_clearance(predicted), 0)[:, None]
    return repulsion + sidestep + 3 * intrusion * floor.get_clearance_gradient(positions)


def _resolve_collisions(positions: np.ndarray, steps: np.ndarray, floor: FloorMap) -> np.ndarray:
    """Apply `steps`, then separate overlapping people and push them out of obstacles."""
    directions, distances = _compute_pairwise_offsets(positions + steps)
    separation = (directions * np.maximum(MIN_SEPARATION - distances, 0) / 2).sum(axis=1)
    corrected = positions + steps + separation
    intrusion = np.maximum(BODY_RADIUS + 0.05 - floor.get_clearance(corrected), 0)[:, None]
    corrected += intrusion * floor.get_clearance_gradient(positions)
    is_free = floor.get_clearance(corrected) >= BODY_RADIUS - 0.1
    return np.where(is_free[:, None], corrected, positions)
