"""Builders of buildings, vegetation and street furniture."""

import itertools

import numpy as np

from vptz.core.geometry import Vector
from vptz.core.synthetic.solids import SolidBuilder
from vptz.core.synthetic.textures import pick_random

IRON = "#2c2f31"
TRIM = "#cfc8b8"
LEAF_COLOURS = ("#4c6630", "#5b7336", "#415c2e", "#66793a")
WALL_FINISHES = (
    ("#8f5a47", "brick"), ("#c9b48c", "plaster"), ("#b3a892", "stone"), ("#7d5546", "brick"),
    ("#c4c0b4", "plaster"), ("#b98c6a", "plaster"), ("#9aa39e", "plaster"), ("#a08b6c", "brick"),
)  # fmt: skip
FABRIC_COLOURS = ("#74453e", "#4b5c4c", "#4f5a6b", "#968763")
ROOF_COLOURS = ("#55565c", "#7d4c3c")
FRUIT_COLOURS = ("#b5362a", "#d58a26", "#7c9a3a", "#d2b83c", "#5c2f4a")
STOREY_HEIGHT = 3.0


def build_terrace(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build a row of randomised houses, with shops on the ground floor."""
    width, height, depth = size
    house_count = max(1, round(width / 7.5))
    weights = builder.rng.uniform(0.8, 1.2, house_count)
    edges = width * (np.append(0, weights.cumsum()) / weights.sum() - 0.5)
    finishes = itertools.cycle(builder.rng.permutation(len(WALL_FINISHES)))
    for (left, right), wall in zip(itertools.pairwise(edges), finishes, strict=False):
        setback = builder.rng.uniform(0, 0.35)
        with builder.push_transform(((left + right) / 2, 0, setback - depth / 2)):
            storey_count = max(1, round(height / STOREY_HEIGHT - builder.rng.uniform(0.6, 2.2)))
            _build_house(builder, right - left, storey_count, depth, *WALL_FINISHES[wall])


def _build_house(
    builder: SolidBuilder, width: float, storey_count: int, depth: float, colour: str, material: str
) -> None:
    wall_height = 4.2 + storey_count * STOREY_HEIGHT
    builder.add_box((0, 0, depth / 2), (width, wall_height, depth), colour, material)
    brightness = builder.rng.uniform(0.75, 1.1)
    builder.add_box((0, 0, 0), (width, 3.7, 0.16), "#a39c8c", "stone", brightness=brightness)
    builder.add_box((0, 3.7, 0), (width, 0.18, 0.4), TRIM, "concrete")
    builder.add_box((0, wall_height - 0.3, 0), (width, 0.3, 0.7), TRIM, "concrete")
    # The roof is a box pitched by 45 degrees, with its lower half inside the walls.
    roof_size = width - 0.1, depth / 2**0.5, depth / 2**0.5
    roof_base = 0, wall_height - depth / 4, depth / 4
    builder.add_box(roof_base, roof_size, pick_random(builder.rng, ROOF_COLOURS), "setts", pitch=45)
    chimney_x = builder.rng.uniform(-0.4, 0.4) * width
    builder.add_box((chimney_x, wall_height, 1.2), (0.9, 3.2, 0.6), "#7d5546", "brick")
    builder.add_cylinder((width / 2 - 0.15, 0, -0.15), (0.1, wall_height, 0.1), IRON, "metal")
    bay_count = max(1, round(width / 2.2))
    shutter_colour = pick_random(builder.rng, (None, None, "#4d5f55", "#5d6672"))
    for bay, storey in itertools.product(range(bay_count), range(storey_count)):
        x = ((bay + 0.5) / bay_count - 0.5) * width
        with builder.push_transform((x, 4.7 + storey * STOREY_HEIGHT, 0)):
            _build_window(builder, shutter_colour)
    _build_shop(builder, width)


def _build_window(builder: SolidBuilder, shutter_colour: str | None) -> None:
    builder.add_box((0, 0, 0), (1, 1.7, 0.04), material="window")
    builder.add_box((0, -0.1, 0), (1.3, 0.1, 0.36), TRIM)
    builder.add_box((0, 1.7, 0), (1.25, 0.18, 0.24), TRIM)
    if shutter_colour:
        for x in -0.7, 0.7:
            builder.add_box((x, 0, 0), (0.42, 1.7, 0.14), shutter_colour, "planks")
    if builder.rng.random() < 0.2:
        leaf_colour = pick_random(builder.rng, LEAF_COLOURS)
        builder.add_solid("foliage", (0, -0.1, -0.2), (1.2, 0.5, 0.5), leaf_colour)


def _build_shop(builder: SolidBuilder, width: float) -> None:
    front_width = max(width - 2.6, width / 2)
    for side in -1, 1:
        base = side * front_width / 4 - 0.7, 0.35, -0.08
        builder.add_box(base, (front_width / 2, 2.4, 0.06), material="shop", emission=0.25)
    door_x, door_colour = width / 2 - 1.1, pick_random(builder.rng, FABRIC_COLOURS)
    builder.add_box((door_x, 0, -0.08), (1.1, 2.2, 0.08), door_colour, "planks", brightness=0.65)
    builder.add_box((door_x, 2.25, -0.08), (1.1, 0.5, 0.06), material="window")
    builder.add_box((-0.7, 3.05, -0.1), (min(front_width, 3), 0.55, 0.12), material="sign")
    if builder.rng.random() < 0.55:
        awning_colour = pick_random(builder.rng, FABRIC_COLOURS)
        awning_size = front_width, 1.45, 0.03
        builder.add_box((-0.7, 2.45, -1.4), awning_size, awning_colour, "stripes", pitch=68)
        builder.add_box((-0.7, 2.27, -1.4), (front_width, 0.18, 0.02), awning_colour, "stripes")


def build_tree(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, _ = size
    builder.add_cylinder((0, 0, 0), (width * 0.075, height * 0.5, width * 0.075), "#5e5345", "bark")
    builder.add_cylinder((0, 0, 0), (width * 0.25, 0.03, width * 0.25), "#453c32", "bark")
    for yaw in range(0, 360, 60):
        base = 0, height * builder.rng.uniform(0.33, 0.48), 0
        branch_size = width * 0.03, height * 0.38, width * 0.03
        pitch = builder.rng.uniform(15, 45)
        builder.add_cylinder(base, branch_size, "#5e5345", "bark", yaw=yaw, pitch=pitch)
    for _ in range(26):
        direction = builder.rng.normal(size=3)
        x, y, z = direction / np.linalg.norm(direction) * builder.rng.uniform(0.6, 1)
        base = x * width * 0.36, height * (0.62 + 0.19 * y), z * width * 0.36
        _add_foliage(builder, base, width * 0.36, 0.95 + 0.2 * y)


def _add_foliage(builder: SolidBuilder, base: Vector, side: float, brightness: float) -> None:
    colour, yaw = pick_random(builder.rng, LEAF_COLOURS), builder.rng.uniform(0, 360)
    size = side, side * 0.8, side
    builder.add_solid("foliage", base, size, colour, "bark", yaw=yaw, brightness=brightness)


def build_planter(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, depth = size
    builder.add_box((0, 0, 0), (width, height * 0.45, depth), colour, "concrete")
    builder.add_box((0, height * 0.45, 0), (width * 0.9, 0.01, depth * 0.85), "#2e281f", "bark")
    for _ in range(min(60, 4 + int(9 * width * height))):
        x, y, z = builder.rng.uniform((-0.38, 0.38, -0.2), (0.38, 0.75, 0.2)) * size
        _add_foliage(builder, (x, y, z), min(depth, 0.7), 0.6 + 0.6 * y / height)


def build_bench(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width = size[0]
    for slat in range(4):
        builder.add_box((0, 0.42, slat * 0.12 - 0.2), (width, 0.04, 0.1), colour, "wood")
        backrest_base = 0, 0.52 + slat * 0.1, 0.24 + slat * 0.02
        builder.add_box(backrest_base, (width, 0.08, 0.03), colour, "wood")
    for x in -0.42 * width, 0.42 * width:
        builder.add_box((x, 0, -0.18), (0.05, 0.62, 0.05), IRON, "metal")
        builder.add_box((x, 0, 0.28), (0.05, 0.88, 0.05), IRON, "metal")
        builder.add_box((x, 0.6, 0.04), (0.05, 0.04, 0.5), IRON, "metal")


def build_lamppost(builder: SolidBuilder, size: Vector, colour: str) -> None:
    height = size[1]
    builder.add_cylinder((0, 0, 0), (0.22, 0.9, 0.22), colour, "metal")
    builder.add_cylinder((0, 0, 0), (0.1, height, 0.1), colour, "metal")
    builder.add_solid("ball", (0, height, 0), (0.4, 0.45, 0.4), "#e4e2d8", emission=0.2)
    builder.add_solid("cone", (0, height + 0.36, 0), (0.55, 0.22, 0.55), colour, "metal")


def build_parasol(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, _ = size
    builder.add_cylinder((0, 0, 0), (0.05, height, 0.05), "#b9b4a8", "metal")
    builder.add_solid("cone", (0, height - 0.5, 0), (width, 0.55, width), colour, emission=0.12)


def build_kiosk(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build an advertising column."""
    width, height, _ = size
    builder.add_box((0, 0, 0), (width, height, width), colour, "metal")
    roof_size = width * 1.9, 0.5, width * 1.9
    builder.add_solid("cone", (0, height, 0), roof_size, colour, "metal", yaw=22.5)
    for yaw, y in itertools.product(range(0, 360, 90), (0.14, 0.56)):
        with builder.push_transform((0, height * y, 0), yaw):
            poster_size = width * 0.82, height * 0.39, 0.02
            builder.add_box((0, 0, -width / 2), poster_size, material="poster")


def build_stall(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build a market stall: fruit crates under a canopy."""
    width, height, depth = size
    builder.add_box((0, 0, 0), (width, 0.8, depth * 0.7), "#86694a", "planks")
    canopy_base, canopy_size = (0, height - 0.3, -depth * 0.7), (width + 0.3, depth * 1.4, 0.03)
    builder.add_box(canopy_base, canopy_size, colour, "stripes", pitch=78, emission=0.1)
    builder.add_box((0, height - 0.5, -depth * 0.7), (width + 0.3, 0.2, 0.02), colour, "stripes")
    for x, z in itertools.product((-0.5, 0.5), repeat=2):
        pole_size = 0.05, height - 0.15 + z * 0.2, 0.05
        builder.add_cylinder((x * width, 0, z * depth), pole_size, IRON, "metal")
    for x in np.linspace(-0.38, 0.38, 5) * width:
        fruit_colour = pick_random(builder.rng, FRUIT_COLOURS)
        crate_size = width * 0.17, depth * 0.6, 0.12
        builder.add_box((x, 0.8, -depth * 0.36), crate_size, fruit_colour, "bark", pitch=62)
