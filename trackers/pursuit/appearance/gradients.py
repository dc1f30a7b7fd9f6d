"""Histograms of oriented gradients (HOG) and mean colours, on square cells."""

import math
from functools import cache

import cv2
import numpy as np

from vptz.trackers.pursuit.appearance.colours import convert_to_opponent

_BIN_COUNT = 12  # over 360 degrees
_ANGLES = np.arange(_BIN_COUNT) * 2 * np.pi / _BIN_COUNT
_BIN_EDGE = math.cos(2.3 * np.pi / _BIN_COUNT)
# Maps (dx, dy, magnitude) to a vote that falls to 0 just beyond the neighbouring bins' centres.
_VOTE_MATRIX = np.array(
    np.stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(_BIN_COUNT, -_BIN_EDGE)], 1)
    / (1 - _BIN_EDGE),
    np.float32,
)
_NOISE_ENERGY = 4.0  # squared grey levels; keeps the normalisation from amplifying noise
_MAX_VOTE = 0.5  # after normalisation
_POLARITY_GAIN = 0.7
_COLOUR_GAIN = 0.4
_CHROMA_SCALE = 35


@cache
def build_pooling_matrix(cell_count: int, cell_size: int) -> np.ndarray:
    """Return the cells x pixels matrix of bilinear pooling along one axis."""
    centres = np.arange(cell_count)[:, None] * cell_size + (cell_size - 1) / 2
    weights = np.maximum(1 - np.abs(np.arange(cell_count * cell_size) - centres) / cell_size, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def compute_features(image: np.ndarray, cell_size: int, tile_count: int = 1) -> np.ndarray:
    """Return channels x tiles x rows x columns values for `tile_count` vertically stacked tiles.

    The channels are 6 unsigned orientations, their 6 polarities, lightness and 2 chromas.
    """
    opponent = convert_to_opponent(image)
    height, width = image.shape[0] // tile_count, image.shape[1]
    rows, columns = height // cell_size, width // cell_size
    lightness = cv2.extractChannel(opponent, 0)
    gradient = np.empty((3, *lightness.shape), np.float32)
    cv2.Sobel(lightness, cv2.CV_32F, 1, 0, gradient[0], ksize=1)
    cv2.Sobel(lightness, cv2.CV_32F, 0, 1, gradient[1], ksize=1)
    gradient[1, ::height] = gradient[1, height - 1 :: height] = 0  # between tiles
    np.sqrt(gradient[0] ** 2 + gradient[1] ** 2, gradient[2])
    votes = _VOTE_MATRIX @ gradient.reshape(3, -1)
    cv2.threshold(votes, 0, 0, cv2.THRESH_TOZERO, votes)
    pooled = build_pooling_matrix(rows, cell_size) @ votes.reshape(-1, height, width)
    pooled = pooled.reshape(-1, width) @ build_pooling_matrix(columns, cell_size).T
    positive, negative = signed = pooled.reshape(2, _BIN_COUNT // 2, -1, columns)
    unsigned = positive + negative
    scale = 1 / np.sqrt(cv2.blur(np.add.reduce(unsigned * unsigned), (3, 3)) + _NOISE_ENERGY)
    positive, negative = np.minimum(signed * scale, _MAX_VOTE)
    cells = cv2.resize(opponent, (columns, rows * tile_count), interpolation=cv2.INTER_AREA)
    colours = cells.transpose(2, 0, 1).astype(np.float32, order="C") - 128
    channels = (
        np.minimum(unsigned * scale, _MAX_VOTE),
        _POLARITY_GAIN * (positive - negative),
        _COLOUR_GAIN / 128 * colours[:1],
        _COLOUR_GAIN * np.tanh(colours[1:] / _CHROMA_SCALE),
    )
    return np.concatenate(channels).reshape(-1, tile_count, rows, columns)
