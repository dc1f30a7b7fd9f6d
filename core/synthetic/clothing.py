"""Paint the texture atlas of a person: skin, hair, clothes and carried item."""

import numpy as np
from numpy.random import Generator

from vptz.core.synthetic.body_mesh import MESH_PARTS
from vptz.core.synthetic.schema import PersonSpec
from vptz.core.synthetic.textures import (
    generate_noise,
    parse_colour,
    pick_colour,
    pick_random,
    to_uint8,
)

PART_SHAPE = 96, 192
SKIN_COLOURS = ("#d9ab8e", "#c99877", "#b07c5a", "#8a5c40", "#684431", "#ddb69c")
HAIR_COLOURS = ("#221b17", "#33251c", "#4b3423", "#7d6038", "#6e6a66", "#1a1818")
TOP_COLOURS = (
    "#39465e", "#7a7d80", "#d2cfc6", "#2b2c30", "#5d6648", "#7c3b38", "#a8946f", "#56748c",
)  # fmt: skip
BOTTOM_COLOURS = ("#36435a", "#2a2b30", "#4a5a72", "#84775e", "#4a4a4c", "#2b3245")
PATTERNS = ("plain", "stripes", "checks", "print", "jacket")


class PartTexture:
    """The texture of a mesh part. `y` is in metres; `azimuth` is 0 at the front, 1 at the back."""

    def __init__(self, part_name: str, colour: np.ndarray) -> None:
        rings = MESH_PARTS[part_name].rings
        heights = np.linspace(rings[0][0], rings[-1][0], PART_SHAPE[0])
        self.azimuth, self.y = np.meshgrid(abs(np.linspace(-1, 1, PART_SHAPE[1])), heights)
        self.image = np.tile(colour, (*PART_SHAPE, 1))

    def blend_colour(
        self, mask: np.ndarray, colour: np.ndarray | float, opacity: float = 1
    ) -> None:
        self.image[mask] += (colour - self.image[mask]) * opacity

    def get_ellipse(self, azimuth: float, y: float, radius_x: float, radius_y: float) -> np.ndarray:
        return ((self.azimuth - azimuth) / radius_x) ** 2 + ((self.y - y) / radius_y) ** 2 < 1

    def add_creases(self, rng: Generator, depth: float, columns: int = 7, rows: int = 7) -> None:
        folds = abs(generate_noise(rng, PART_SHAPE, columns, rows, 2)) - 0.8
        grain = 0.02 * generate_noise(rng, PART_SHAPE, 64, 48)
        self.image *= (1 + depth * folds + grain)[..., None]


def paint_person(
    person: PersonSpec, outfit_source: PersonSpec, person_rng: Generator, outfit_rng: Generator
) -> tuple[list[str], np.ndarray]:
    """Return the part names and the atlas. `outfit_source` and `outfit_rng` set the clothes."""
    skin = pick_colour(person_rng, SKIN_COLOURS)
    hair = pick_colour(person_rng, HAIR_COLOURS)
    textures = {"head": _paint_head(person_rng, skin, hair)}
    if person_rng.random() < 0.4:
        textures["hair"] = PartTexture("hair", hair)
        textures["hair"].add_creases(person_rng, 0.25, 40, 2)
    textures |= _paint_outfit(outfit_source, outfit_rng, skin)
    if person.carries:
        item_colour = parse_colour(person.item_colour)
        textures[person.carries] = _paint_item(person.carries, item_colour, person_rng)
    atlas = np.concatenate([texture.image for texture in textures.values()])
    return list(textures), to_uint8(atlas)


def _paint_head(rng: Generator, skin: np.ndarray, hair: np.ndarray) -> PartTexture:
    head = PartTexture("head", skin)
    head.blend_colour(head.y < 1.542, skin * 0.72)
    head.blend_colour(head.get_ellipse(0.13, 1.652, 0.1, 0.016), skin * 0.78)
    head.blend_colour(head.get_ellipse(0.13, 1.65, 0.055, 0.006), 0.13)
    head.blend_colour(head.get_ellipse(0.14, 1.671, 0.085, 0.004), hair)
    head.blend_colour(head.get_ellipse(0, 1.606, 0.055, 0.005), skin * 0.68)
    if rng.random() < 0.25:
        head.blend_colour((head.y < 1.597) & (head.y > 1.538) & (head.azimuth < 0.42), hair, 0.6)
    head.blend_colour(head.get_ellipse(0, 1.581, 0.1, 0.006), skin * (0.78, 0.55, 0.55))
    hairline = np.interp(
        head.azimuth, (0, 0.28, 0.4, 0.55, 0.65, 1), (1.708, 1.7, 1.655, 1.655, 1.6, 1.57)
    )
    hair_mask = head.y > hairline + 0.005 * generate_noise(rng, PART_SHAPE, 24, 2)
    strands = 1 + 0.18 * generate_noise(rng, PART_SHAPE, 48, 5)
    head.image[hair_mask] = (hair * strands[..., None])[hair_mask]
    return head


def _paint_outfit(person: PersonSpec, rng: Generator, skin: np.ndarray) -> dict[str, PartTexture]:
    top = parse_colour(person.top or pick_random(rng, TOP_COLOURS))
    bottom = parse_colour(person.bottom or pick_random(rng, BOTTOM_COLOURS))
    pattern: str = person.pattern or pick_random(rng, PATTERNS)
    accent = pick_colour(rng, ("#d2cfc6", "#26272c"))
    torso, arm, leg = PartTexture("torso", top), PartTexture("arm", top), PartTexture("leg", bottom)
    for texture, columns in (torso, 6), (arm, 2):
        if pattern in ("stripes", "checks"):
            opacity = 0.8 if pattern == "stripes" else 0.4
            texture.blend_colour(texture.y % 0.085 < 0.03, accent, opacity)
        if pattern == "checks":
            texture.blend_colour(texture.azimuth * columns % 1 < 0.35, accent, 0.4)
    if pattern == "print":
        front = torso.get_ellipse(0, 1.27, 0.2, 0.1)
        torso.blend_colour(front & (generate_noise(rng, PART_SHAPE, 24, 14) > -0.2), accent)
        back = torso.get_ellipse(1, 1.34, 0.24, 0.035)
        torso.blend_colour(back & (generate_noise(rng, PART_SHAPE, 50, 4) > -0.3), accent)
    elif pattern == "jacket":
        gap_width = 0.05 + 0.25 * np.maximum(torso.y - 1.2, 0)
        torso.blend_colour(torso.azimuth < gap_width + 0.035, top * 0.65)
        torso.blend_colour(torso.azimuth < gap_width, accent)
        torso.blend_colour(torso.get_ellipse(0.27, 1.05, 0.09, 0.008), top * 0.55)
    else:
        torso.blend_colour(torso.azimuth < 0.012, top * 0.6)
    hem = rng.uniform(0.9, 1.0)
    torso.blend_colour(torso.y < hem, bottom)
    torso.blend_colour(abs(torso.y - hem) < 0.012, 0.1, 0.6)
    torso.blend_colour(torso.get_ellipse(0.5, 1.22, 0.14, 0.2), 0, 0.2)  # armpit shadow
    leg.blend_colour(abs(leg.azimuth - 0.5) < 0.015, 0, 0.25)
    shoe = PartTexture("shoe", pick_colour(rng, ("#232122", "#49352a", "#c8c6c0")))
    shoe.blend_colour(shoe.y < 0.02, pick_random(rng, (0.1, 0.7)))
    textures = {"torso": torso, "arm": arm, "leg": leg, "shoe": shoe}
    if rng.random() < 0.25:
        textures["pack"] = pack = PartTexture("pack", pick_colour(rng, BOTTOM_COLOURS))
        pack.blend_colour(abs(pack.y - 1.22) < 0.008, 0.6)
        torso.blend_colour((abs(torso.azimuth - 0.24) < 0.04) & (torso.y > 1.16), 0.14)
    for texture in textures.values():
        texture.add_creases(rng, 0.09)
    sleeve_end = 0.88 if pattern == "jacket" else pick_random(rng, (0.88, 0.88, 1.22))
    arm.blend_colour(arm.y < sleeve_end, skin)
    torso.blend_colour(torso.get_ellipse(0, 1.51, 0.3, 0.055), skin * 0.85)
    return textures


def _paint_item(kind: str, colour: np.ndarray, rng: Generator) -> PartTexture:
    item = PartTexture(kind, colour)
    if kind == "ball":
        item.blend_colour((abs(item.azimuth - 0.5) < 0.09) | (abs(item.y - 1.2) < 0.012), 0.85)
    elif kind == "box":
        item.blend_colour((item.azimuth < 0.02) | (item.y > 1.295), colour * 0.7)
        label = (abs(item.azimuth % 0.5 - 0.08) < 0.045) & (abs(item.y - 1.15) < 0.05)
        item.blend_colour(label, 0.88)
        item.blend_colour(label & (item.y % 0.025 < 0.008), 0.2)
    else:
        item.blend_colour(item.get_ellipse(0.5, 0.52, 0.05, 0.06), 0.85)
        item.blend_colour(item.y > 0.65, colour * 0.5)
    item.add_creases(rng, 0.04)
    return item
