"""Procedural textures and the material table.

Images are floating-point RGB in [0, 1]. A texture multiplies the colour of its solid.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

Item = TypeVar("Item")


def parse_colour(colour: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(colour.removeprefix("#"))), np.float32) / 255


def pick_random(rng: Generator, choices: Sequence[Item]) -> Item:
    return choices[int(rng.integers(len(choices)))]


def pick_colour(rng: Generator, colours: Sequence[str]) -> np.ndarray:
    return parse_colour(pick_random(rng, colours))


def generate_noise(
    rng: Generator, shape: tuple[int, ...], column_count: int, row_count: int, octave_count: int = 1
) -> np.ndarray:
    """Return tileable value noise of about unit variance; the counts size the first octave."""
    height, width = shape[:2]
    total = np.zeros((height, width), np.float32)
    for octave in range(octave_count):
        columns, rows = min(column_count << octave, width), min(row_count << octave, height)
        coarse = np.pad(rng.standard_normal((rows, columns), np.float32), 2, "wrap")
        x, y = round(2 * width / columns), round(2 * height / rows)
        fine = cv2.resize(coarse, (width + 2 * x, height + 2 * y), interpolation=cv2.INTER_CUBIC)
        total += fine[y : y + height, x : x + width] * 0.65**octave
    return total


def to_uint8(image: np.ndarray) -> np.ndarray:
    return (np.clip(image, 0, 1) * 255).astype(np.uint8)


TEXTURE_SIZE = 256
TEXTURE_SHAPE = TEXTURE_SIZE, TEXTURE_SIZE
PALETTE = (
    "#96443b", "#35496e", "#c2a04e", "#4a634f", "#d9d4c7", "#2a2a2e",
    "#b0703f", "#6a8799", "#63504a", "#8a7a62", "#e4e0d6", "#45403a",
)  # fmt: skip
SHOP_NAMES = ("BAKERY", "BOOKS", "CAFE", "FLORIST", "GROCER", "HOTEL", "CYCLES", "TAILOR")
HEADLINES = ("JAZZ", "OPTICS", "EXPO", "CINEMA", "ROBOTS", "TALKS", "DANCE", "MAPS")


def _create_flat_image(colour: str) -> np.ndarray:
    return np.tile(parse_colour(colour), (*TEXTURE_SHAPE, 1))


def _render_text(text: str, height: int) -> np.ndarray:
    """Return the coverage mask of `text`, resized to `height` by TEXTURE_SIZE pixels."""
    (width, text_height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_DUPLEX, 2, 4)
    strip = np.zeros((text_height + 30, width + 50), np.uint8)
    cv2.putText(strip, text, (25, text_height + 12), cv2.FONT_HERSHEY_DUPLEX, 2, (255,), 4)
    resized = cv2.resize(strip, (TEXTURE_SIZE, height), interpolation=cv2.INTER_AREA)
    return resized[..., None].astype(np.float32) / 255


def _paint_window(rng: Generator) -> np.ndarray:
    shading = 1 + 0.25 * generate_noise(rng, TEXTURE_SHAPE, 3, 3, 3)
    image = _create_flat_image("#39444d") * shading[..., None]
    fabric_colour = pick_colour(rng, ("#a9a496", "#8f9294", "#9b8b74"))
    fabric = fabric_colour * (1 + 0.12 * generate_noise(rng, TEXTURE_SHAPE, 30, 1))[..., None]
    extent = rng.integers(20, 90)
    blind: list[tuple[slice, slice]] = [np.s_[:extent, :]]
    curtains: list[tuple[slice, slice]] = [np.s_[:, :extent], np.s_[:, -extent:]]
    for covered in pick_random(rng, (blind, curtains)):
        image[covered] = fabric[covered]
    for rows in np.s_[:9], np.s_[-9:], np.s_[78:86]:
        image[rows] = 0.85
    for columns in np.s_[:14], np.s_[-14:], np.s_[121:135]:
        image[:, columns] = 0.85
    return image


def _paint_books(rng: Generator) -> np.ndarray:
    image, shelf_spacing = _create_flat_image("#2b2620"), TEXTURE_SIZE // 5
    for shelf_y in range(shelf_spacing, TEXTURE_SIZE + 1, shelf_spacing):
        x = 0
        while x < TEXTURE_SIZE:
            width = int(rng.integers(5, 17))
            top = shelf_y - int(shelf_spacing * rng.uniform(0.55, 0.88))
            if rng.random() < 0.85:
                colour = pick_colour(rng, PALETTE) * rng.uniform(0.6, 1)
                image[top:shelf_y, x : x + width - 1] = colour
                image[top + 6 : top + rng.integers(6, 14), x + 1 : x + width - 2] = 0.75
            x += width
        image[shelf_y - 4 : shelf_y] = parse_colour("#a08a68")
    return image


def _paint_shop(rng: Generator) -> np.ndarray:
    """Paint a shop display behind reflecting glass."""
    shading = 1 + 0.3 * generate_noise(rng, TEXTURE_SHAPE, 6, 3, 3)
    image = _create_flat_image("#35332f") * shading[..., None]
    for shelf_y in pick_random(rng, ((225,), (160, 225), (120, 175, 225))):
        image[shelf_y : shelf_y + 4] = 0.5
        for x in range(10, 230, 26):
            width, height = rng.integers((10, 14), (24, 46))
            image[shelf_y - height : shelf_y, x : x + width] = 0.1 + 0.6 * pick_colour(rng, PALETTE)
    gradient = np.linspace(0.8, -0.8, TEXTURE_SIZE)[:, None]
    reflection = np.clip(generate_noise(rng, TEXTURE_SHAPE, 4, 2, 3) + gradient, 0, 1)
    image = cv2.blur(image + 0.13 * reflection[..., None] * (0.85, 0.95, 1.1), (3, 3))
    for bar in np.s_[:5], np.s_[-22:], np.s_[:, :5], np.s_[:, -5:], np.s_[50:54]:
        image[bar] = 0.14
    return image


def _paint_poster(rng: Generator) -> np.ndarray:
    image = _create_flat_image(pick_random(rng, ("#e6e2d8", "#dfe3e6", *PALETTE[:4])))
    text_colour = 0.12 if image.mean() > 0.55 else 0.92
    image[8:52] += (text_colour - image[8:52]) * _render_text(pick_random(rng, HEADLINES), 44)
    colours = np.array([pick_colour(rng, PALETTE) for _ in range(4)])
    artwork = colours[np.digitize(generate_noise(rng, (110, 216), 4, 3, 3), (-0.7, 0, 0.7))]
    image[60:170, 20:236] = cv2.blur(artwork, (5, 5))
    for y in range(182, 244, 9):
        image[y : y + 3, 20 : rng.integers(140, 236)] = text_colour
    return image


def _paint_sign(rng: Generator) -> np.ndarray:
    background = _create_flat_image(pick_random(rng, ("#23392f", "#4a2024", "#1f2c44", "#29292b")))
    coverage = _render_text(pick_random(rng, SHOP_NAMES), TEXTURE_SIZE)
    return background + (parse_colour("#e8dfc2") - background) * coverage


def _paint_screen(rng: Generator) -> np.ndarray:
    image = _create_flat_image(pick_random(rng, ("#1d2430", "#d5dbe3", "#27508a")))
    for y in range(24, 232, 12):
        image[y : y + 5, rng.integers(20, 70) : rng.integers(90, 230)] = pick_colour(rng, PALETTE)
    return np.pad(image[10:-10, 7:-7], ((10, 10), (7, 7), (0, 0)), constant_values=0.08)


def _paint_whiteboard(rng: Generator) -> np.ndarray:
    image = _create_flat_image("#e6e8e6")
    for _ in range(22):
        stroke = rng.uniform(20, 200, 2) + rng.normal((2, 0), (2, 4), (20, 2)).cumsum(axis=0)
        cv2.polylines(
            image, [stroke.astype(np.int32)], False, pick_colour(rng, PALETTE[:2]).tolist()
        )
    return np.pad(image[4:-4, 3:-3], ((4, 4), (3, 3), (0, 0)), constant_values=0.55)


class Material(NamedTuple):
    paint: Callable[[Generator], np.ndarray]
    tile_size: float = 0.0  # metres per repetition; 0 stretches the texture over each face
    gloss: float = 0.0
    variant_count: int = 1


def _paint_mottled(
    rng: Generator, columns: int, rows: int, contrast: float, grain: float
) -> np.ndarray:
    patches = contrast * generate_noise(rng, TEXTURE_SHAPE, columns, rows, 4)
    return (1 + patches + grain * generate_noise(rng, TEXTURE_SHAPE, 128, 128))[..., None]


def _paint_masonry(
    rng: Generator, columns: int, rows: int, offset: float, joint: float, spread: float
) -> np.ndarray:
    """Paint rows of blocks, each shifted by `offset` blocks, with joints of brightness `joint`."""
    y, x = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE].astype(np.float32) / TEXTURE_SIZE
    row, v = np.divmod(y * rows, 1)
    column, u = np.divmod(x * columns + row * offset, 1)
    brightness = rng.normal(size=(rows, columns, 1))
    tint = rng.normal(0, 0.3, (rows, columns, 1)) * [1, 0, -1]
    tones = 1 + spread * (brightness + tint)
    mottling = _paint_mottled(rng, 12, 12, 0.025, 0.03)
    blocks = tones[row.astype(int), column.astype(int) % columns] * mottling
    joint_distance = np.minimum(np.minimum(u, 1 - u) / columns, np.minimum(v, 1 - v) / rows)
    return joint + (blocks - joint) * np.clip(joint_distance * TEXTURE_SIZE / 1.3, 0, 1)[..., None]


def _paint_planks(rng: Generator) -> np.ndarray:
    return _paint_masonry(rng, 1, 12, 0.37, 0.6, 0.07) * _paint_mottled(rng, 2, 40, 0.04, 0)


def _paint_stripes(rng: Generator) -> np.ndarray:
    stripes = np.where(np.arange(TEXTURE_SIZE)[:, None] % 64 < 32, 1.45, 0.85)
    return stripes * _paint_mottled(rng, 4, 4, 0.02, 0.01)


def _paint_carpet(rng: Generator) -> np.ndarray:
    return _paint_masonry(rng, 4, 4, 0, 0.85, 0.03) * _paint_mottled(rng, 32, 32, 0.03, 0.05)


def _create_masonry(tile_size: float, gloss: float = 0, **pattern: Any) -> Material:
    return Material(partial(_paint_masonry, **pattern), tile_size, gloss)


MATERIALS = {
    "plain": Material(lambda rng: _paint_mottled(rng, 3, 3, 0.012, 0.008), 1.5, 0.1),
    "metal": Material(lambda rng: _paint_mottled(rng, 16, 2, 0.02, 0.01), 1, 0.6),
    "plaster": Material(lambda rng: _paint_mottled(rng, 6, 3, 0.018, 0.015), 4),
    "concrete": Material(lambda rng: _paint_mottled(rng, 5, 4, 0.035, 0.03), 2.5),
    "carpet": Material(_paint_carpet, 2),
    "bark": Material(lambda rng: _paint_mottled(rng, 24, 4, 0.14, 0.05), 1),
    "wood": Material(lambda rng: _paint_mottled(rng, 2, 24, 0.05, 0.01), 1.2, 0.25),
    "planks": Material(_paint_planks, 1.8, 0.25),
    "brick": _create_masonry(2, columns=8, rows=24, offset=0.5, joint=1.25, spread=0.11),
    "stone": _create_masonry(3.2, columns=4, rows=8, offset=0.5, joint=0.65, spread=0.045),
    "setts": _create_masonry(2.6, 0.1, columns=10, rows=16, offset=0.5, joint=0.55, spread=0.07),
    "tiles": _create_masonry(3.6, 0.5, columns=6, rows=6, offset=0, joint=0.7, spread=0.03),
    "panels": _create_masonry(2.4, columns=4, rows=4, offset=0, joint=0.7, spread=0.01),
    "stripes": Material(_paint_stripes, 1.2),
    "window": Material(_paint_window, gloss=1, variant_count=7),
    "shop": Material(_paint_shop, gloss=0.8, variant_count=5),
    "books": Material(_paint_books, variant_count=4),
    "poster": Material(_paint_poster, gloss=0.2, variant_count=8),
    "sign": Material(_paint_sign, variant_count=8),
    "screen": Material(_paint_screen, gloss=0.4, variant_count=3),
    "whiteboard": Material(_paint_whiteboard, gloss=0.4, variant_count=2),
}
