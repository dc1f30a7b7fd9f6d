"""Builders of furniture and interior fittings."""

import itertools

import numpy as np

from vptz.core.geometry import Vector
from vptz.core.synthetic.solids import SolidBuilder
from vptz.core.synthetic.textures import PALETTE, pick_random

STEEL = "#8d9194"
PLASTIC = "#26272a"


def build_glazing(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build the frame of a glass wall, or of a glass roof if depth exceeds height."""
    width, height, depth = size
    for x in np.linspace(-width / 2, width / 2, round(width / 1.6) + 2):
        builder.add_box((x, 0, 0), (0.09, height, depth), colour, "metal")
    for fraction in np.linspace(0, 1, round(max(height, depth) / 2.6) + 2):
        if depth > height:
            base, bar_size = (0, 0, (fraction - 0.5) * depth), (width, height * 1.5, 0.16)
        else:
            base, bar_size = (0, fraction * height - 0.04, 0), (width, 0.08, depth * 0.9)
        builder.add_box(base, bar_size, colour, "metal")


def build_railing(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, _ = size
    builder.add_box((0, height, 0), (width, 0.06, 0.08), colour, "wood")
    for y in np.linspace(0.15, 0.8, 4) * height:
        builder.add_box((0, y, 0), (width, 0.025, 0.025), STEEL, "metal")
    for x in np.linspace(-width / 2, width / 2, round(width / 1.2) + 2):
        builder.add_box((x, 0, 0), (0.05, height, 0.05), STEEL, "metal")


def build_stairs(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build stairs that ascend towards +x."""
    width, height, depth = size
    step_count = round(height / 0.18) + 1
    for step in range(step_count):
        x, top = ((step + 0.5) / step_count - 0.5) * width, (step + 1) / step_count * height
        builder.add_box((x, 0, 0), (width / step_count, top - 0.05, depth), "#aaa69c", "plain")
        tread_size = width / step_count + 0.04, 0.05, depth + 0.06
        builder.add_box((x, top - 0.05, 0), tread_size, colour, "wood")
        builder.add_box((x, top, -depth / 2), (0.025, 0.95, 0.025), PLASTIC, "metal")
    with builder.push_transform((-width / 2, 1.04, -depth / 2), 90):
        slope = float(np.degrees(np.arctan2(width, height)))
        rail_size = 0.06, float(np.hypot(width, height)), 0.06
        builder.add_box((0, 0, 0), rail_size, colour, "wood", pitch=slope)


def build_door(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, depth = size
    builder.add_box((0, 0, 0), (width + 0.16, height + 0.08, depth), "#55585b", "metal")
    builder.add_box((0, 0, -0.01), size, colour, "wood")
    pane_size = width * 0.22, height * 0.38, depth
    builder.add_box((-width * 0.2, height * 0.5, -0.02), pane_size, "#39444d", "metal")
    builder.add_box((width * 0.36, 1, -0.05), (0.14, 0.03, depth), STEEL, "metal")


def build_chair(builder: SolidBuilder, size: Vector, colour: str) -> None:
    builder.add_box((0, 0.43, 0), (0.44, 0.05, 0.44), colour)
    builder.add_box((0, 0.6, 0.21), (0.42, 0.28, 0.03), colour, pitch=8)
    for x, z in itertools.product((-0.19, 0.19), repeat=2):
        builder.add_box((x, 0, z), (0.03, 0.75 if z > 0 else 0.43, 0.03), PLASTIC, "metal")


def build_table(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build a round table with three chairs; `colour` applies to the chairs."""
    width, height, _ = size
    builder.add_cylinder((0, height, 0), (width, 0.03, width), "#c9c4b8")
    builder.add_cylinder((0, 0, 0), (0.07, height, 0.07), PLASTIC, "metal")
    builder.add_cylinder((0, 0, 0), (0.45, 0.03, 0.45), PLASTIC, "metal")
    for yaw in np.array([0, 120, 240]) + builder.rng.uniform(0, 120):
        offset, jitter = (0, 0, width / 2 + 0.2), builder.rng.normal(0, 15)
        with builder.push_transform((0, 0, 0), yaw), builder.push_transform(offset, jitter):
            build_chair(builder, size, colour)


def build_desk(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build a desk with a computer, clutter and a chair."""
    width, height, depth = size
    rng = builder.rng
    builder.add_box((0, height - 0.04, 0), (width, 0.04, depth), colour, "wood")
    builder.add_box((-width / 2 + 0.03, 0, 0), (0.04, height - 0.04, depth * 0.9), STEEL, "metal")
    for drawer in range(3):
        base = width / 2 - 0.22, 0.03 + drawer * 0.225, 0
        builder.add_box(base, (0.42, 0.21, depth * 0.9), "#a5a6a2")
    builder.add_box((-width * 0.33, 0, 0), (0.2, 0.44, 0.45), PLASTIC, "metal")
    for x in pick_random(rng, ((0.0,), (-0.3, 0.3))):
        with builder.push_transform((x, height, depth * 0.2), x * 40 + rng.normal(0, 6)):
            builder.add_box((0, 0, 0.04), (0.08, 0.25, 0.04), PLASTIC)
            builder.add_box((0, 0.12, 0.02), (0.56, 0.35, 0.03), PLASTIC)
            builder.add_box((0, 0.12, 0), (0.56, 0.35, 0.012), material="screen", emission=0.5)
    builder.add_box((0, height, -depth * 0.22), (0.44, 0.02, 0.15), PLASTIC, yaw=rng.normal(0, 6))
    with builder.push_transform((0, height, 0)):
        build_clutter(builder, (width, 0.22, depth), colour)
    with builder.push_transform((rng.normal(0, 0.15), 0, -depth / 2 - 0.15), rng.normal(180, 25)):
        build_chair(builder, size, pick_random(rng, ("#2f4468", "#34353a", "#7d2f2c")))


def build_clutter(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Scatter boxes and cylinders over the footprint."""
    width, height, depth = size
    for _ in range(min(40, 2 + int(4 * width))):
        x, z = builder.rng.uniform(-0.42, 0.42, 2) * (width, depth)
        w, h, d = builder.rng.uniform((0.5, 0.15, 0.5), (1.3, 1, 1.1)) * height
        item_colour = pick_random(builder.rng, (*PALETTE, *["#a5855c"] * 5))
        yaw = builder.rng.normal(0, 20)
        if builder.rng.random() < 0.25:
            builder.add_cylinder((x, 0, z), (w / 2, h, w / 2), item_colour)
        else:
            builder.add_box((x, 0, z), (w, h, d), item_colour, yaw=yaw)


def build_shelf(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, depth = size
    builder.add_box((0, 0, 0.03), (width, height, depth - 0.06), colour, "wood")
    builder.add_box((0, 0, 0.05 - depth / 2), (width - 0.04, height, 0.02), material="books")
    for level in range(6):
        builder.add_box((0, level * height / 5, 0), (width, 0.03, depth), colour, "wood")
    for side in -0.5, 0.5:
        builder.add_box((side * width, 0, 0), (0.03, height, depth), colour, "wood")
    with builder.push_transform((0, height + 0.03, 0)):
        build_clutter(builder, (width * 0.7, 0.3, depth * 0.3), colour)


def build_sofa(builder: SolidBuilder, size: Vector, colour: str) -> None:
    width, height, depth = size
    builder.add_box((0, 0.06, 0), (width, 0.2, depth), colour, brightness=0.7)
    for x in np.array([-1, 0, 1]) * width / 3:
        builder.add_box((x, 0.26, -0.02), (width / 3 - 0.02, 0.18, depth), colour, "carpet")
        cushion_size = width / 3 - 0.02, height - 0.4, 0.2
        builder.add_box((x, 0.4, depth * 0.35), cushion_size, colour, "carpet", pitch=10)
    for side in -0.5, 0.5:
        builder.add_box((side * (width + 0.14), 0.06, 0), (0.14, 0.55, depth), colour, "carpet")


def build_tripod(builder: SolidBuilder, size: Vector, colour: str) -> None:
    """Build a tripod with a video camera."""
    height = size[1]
    for yaw in 0, 120, 240:
        leg_size = 0.03, height * 1.04, 0.03
        builder.add_cylinder((0, height, 0), leg_size, colour, "metal", yaw=yaw, pitch=164)
    builder.add_box((0, height, 0), (0.13, 0.16, 0.26), colour, "metal")
    builder.add_cylinder((0, height + 0.08, -0.26), (0.1, 0.14, 0.1), colour, "metal", pitch=90)
