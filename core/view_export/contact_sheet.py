"""A grid of exported views with their boxes, for a visual check of the labels."""

import math

import cv2
import numpy as np

from vptz.core.view_export.labelled_frames import PlannedView

TILE_COUNT, COLUMN_COUNT = 30, 6
TILE_SIDE, CAPTION_HEIGHT, MARGIN = 320, 20, 3  # pixels
BACKGROUND_LEVEL = 32
BOX_COLOUR, TEXT_COLOUR = (60, 240, 60), (225, 225, 225)


def draw_tile(image: np.ndarray, view: PlannedView, image_path: str) -> np.ndarray:
    scale = TILE_SIDE / max(image.shape[:2])
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    tile = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    for box in filter(None, (label.clipped_box for label in view.labels)):
        top_left, _, bottom_right, _ = (np.array(box.corners) * scale).round().astype(int)
        cv2.rectangle(tile, top_left.tolist(), (bottom_right - 1).tolist(), BOX_COLOUR)
    padding = (0, CAPTION_HEIGHT), (0, TILE_SIDE - size[0]), (0, 0)
    tile = np.pad(tile, padding, constant_values=BACKGROUND_LEVEL)
    caption = f"{image_path.removeprefix('images/')}  frame {view.frame}  fov {view.camera.fov:.0f}"
    origin = 2, size[1] + CAPTION_HEIGHT - 6
    cv2.putText(tile, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.42, TEXT_COLOUR, 1, cv2.LINE_AA)
    return tile


def assemble_sheet(tiles: list[np.ndarray]) -> np.ndarray:
    width, height = TILE_SIDE + MARGIN, max(map(len, tiles)) + MARGIN
    row_count, column_count = math.ceil(len(tiles) / COLUMN_COUNT), min(len(tiles), COLUMN_COUNT)
    shape = row_count * height + MARGIN, column_count * width + MARGIN, 3
    sheet = np.full(shape, BACKGROUND_LEVEL, np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, COLUMN_COUNT)
        sheet[row * height + MARGIN :, column * width + MARGIN :][: len(tile), :TILE_SIDE] = tile
    return sheet
