"""A region of one view: its foreground map, patches, colour descriptors and candidate boxes."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.geometry import Box, Point
from vptz.trackers.common.image_ops import clip_to_image
from vptz.trackers.pursuit.appearance.colours import (
    PixelClassifier,
    convert_to_bins,
    convert_to_opponent,
)
from vptz.trackers.pursuit.appearance.descriptor import (
    BAND_EDGES,
    ColourDescriptor,
    IdentityModel,
    compute_sample_points,
)
from vptz.trackers.pursuit.appearance.patch import FeaturePatch, sample_patch_image
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox

_MAX_PIXELS = 24_000
_MIN_TARGET_SIDE = 18  # pixels; a larger target is sampled from a coarser pyramid level
_WIDTH_IN_TARGETS, _SIZE_IN_STDS = 3.6, 5.5
_SCALE_PENALTIES = {1.0: 0.0, 0.72: 0.02, 0.52: 0.05, 1.4: 0.05}  # subtracted from the similarity
_COLOUR_VOTE_GAIN, _COLOUR_VOTE_OFFSET = 2.2, 0.85  # positive from a probability of about 0.4
_COLOUR_VOTE_WEIGHT = 0.5 * 255  # a keyframe's vote has weight 255


class Candidate(NamedTuple):
    """A foreground blob of about the target's size."""

    box: TangentBox
    descriptor: ColourDescriptor


class SearchRegion:
    """The region around `target` that covers its position's deviation `std`, in view pixels."""

    def __init__(
        self,
        view: PyramidView,
        target: Box,
        std: Point,
        background: BackgroundModel,
        classifier: PixelClassifier,
        max_pixels: int = _MAX_PIXELS,
    ) -> None:
        self.view, self._classifier = view, classifier
        self._patches: list[FeaturePatch] = []
        top, bottom = BAND_EDGES[0] * target.h, BAND_EDGES[-1] * target.h
        centre = target.centre[0], target.centre[1] + (top + bottom) / 2
        width = _WIDTH_IN_TARGETS * target.w + _SIZE_IN_STDS * std[0]
        bounds = Box.around(centre, width, bottom - top + _SIZE_IN_STDS * std[1])

        _, _, w, h = clip_to_image(bounds, view.pyramid.get_level(0)[0])
        target_level = max(math.floor(math.log(target.area / _MIN_TARGET_SIDE**2, 4)), 0)
        region_level = max(math.ceil(math.log(w * h / max_pixels, 4)), target_level)
        self._target_image, self._target_grid = view.pyramid.get_level(target_level)
        image, grid = view.pyramid.get_level(region_level)
        self._step = step = grid.pitch * view.camera.focal  # view pixels per region pixel
        x, y, w, h = clip_to_image(Box(*(value / step for value in bounds)), image, 8)
        self.bounds = Box(x * step, y * step, w * step, h * step)
        image, self._grid = image[y : y + h, x : x + w], grid.crop_to(x, y, w, h)

        self._probability = classifier.classify_pixels(convert_to_bins(convert_to_opponent(image)))
        votes, self._coverage = background.compute_votes(image, self._grid, view.camera)
        if (reliability := background.reliability) < 1:
            votes *= reliability**2
            self._coverage *= reliability**2
        colour_votes = (_COLOUR_VOTE_GAIN * self._probability - _COLOUR_VOTE_OFFSET).clip(0, 1)
        votes = cv2.scaleAdd(colour_votes, _COLOUR_VOTE_WEIGHT, votes)
        self.foreground: np.ndarray = votes / (self._coverage + _COLOUR_VOTE_WEIGHT)

    def get_patch(self, box: TangentBox) -> FeaturePatch:
        """Return the patch around `box`, warped from a cached patch if one is near enough."""
        for patch in reversed(self._patches):
            if warped := patch.warp_to(box):
                return warped
        image, grid = sample_patch_image(self.view, box)
        foreground = grid.resample_image(self.foreground, self._grid)
        self._patches.append(FeaturePatch.from_image(box, image, foreground, self._classifier))
        return self._patches[-1]

    def has_background(self, box: TangentBox) -> bool:
        """Return whether a keyframe covers the centre of `box`."""
        x, y = self.view.camera.to_pixel(*box.direction) or (-1, -1)
        row, column = (y - self.bounds.y) // self._step, (x - self.bounds.x) // self._step
        rows, columns = self._coverage.shape
        is_inside = 0 <= row < rows and 0 <= column < columns
        return is_inside and self._coverage.item(int(row), int(column)) > 0

    def compute_descriptors(
        self, boxes: list[TangentBox], identity: IdentityModel
    ) -> list[ColourDescriptor]:
        """Sample colours at the target's pyramid level, because a coarser level blends stripes."""
        rects = [box.estimate_pixels(self.view.camera) for box in boxes]
        step = self._target_grid.pitch * self.view.camera.focal
        points = compute_sample_points(
            [(x / step - 0.5, y / step - 0.5, w / step, h / step) for x, y, w, h in rects],
            boxes[0].roll,
        )
        colours = cv2.remap(
            self._target_image, points, None, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE
        )
        step = self._step
        left, top = self.bounds.x + step / 2, self.bounds.y + step / 2
        points = compute_sample_points(
            [((x - left) / step, (y - top) / step, w / step, h / step) for x, y, w, h in rects],
            boxes[0].roll,
        )
        foreground = cv2.remap(self.foreground, points, None, cv2.INTER_NEAREST)
        bins = convert_to_bins(convert_to_opponent(colours))
        return identity.compute_descriptors(bins, foreground)

    def find_candidates(
        self, size: TangentBox, centre: Point, std: Point, count: int, identity: IdentityModel
    ) -> list[Candidate]:
        """Return up to `count` blobs, each at the multiple of `size` that matches best."""
        w, h = (min(max(round(side / self._grid.pitch), 1), 200) for side in (size.w, size.h))
        blobs = self._find_blobs(w, h, centre, std, count)
        if not blobs:
            return []
        boxes = [
            TangentBox(direction, scale * size.w, scale * size.h, size.roll)
            for direction in (self.view.camera.to_direction(*blob) for blob in blobs)
            for scale in _SCALE_PENALTIES
        ]
        descriptors, candidates = self.compute_descriptors(boxes, identity), []
        for start in range(0, len(boxes), len(_SCALE_PENALTIES)):
            scores = [
                descriptors[index].target_similarity - penalty
                for index, penalty in enumerate(_SCALE_PENALTIES.values(), start)
            ]
            best = start + scores.index(max(scores))
            candidates.append(Candidate(boxes[best], descriptors[best]))
        return candidates

    def _find_blobs(self, w: int, h: int, centre: Point, std: Point, count: int) -> list[Point]:
        """Find `w` x `h` foreground blobs in the target colours, favouring those near `centre`."""
        left, top, step = self.bounds.x, self.bounds.y, self._step
        saliency = self._probability * (0.1 + self.foreground)
        surround = cv2.blur(saliency, (2 * w + 1, (3 * h // 2) | 1))
        scores = cv2.scaleAdd(surround, -0.7, cv2.blur(saliency, (w | 1, h | 1)))
        rows, columns = scores.shape
        scores *= _compute_falloff((left - centre[0]) / step, columns, std[0] / step)
        scores *= _compute_falloff((top - centre[1]) / step, rows, std[1] / step)[:, None]
        blobs, min_score = [], 0.0
        for _ in range(count):
            _, score, _, (x, y) = cv2.minMaxLoc(scores)
            if score <= min_score:
                break
            min_score = min_score or 0.15 * score
            blobs.append((left + (x + 0.5) * step, top + (y + 0.5) * step))
            suppressed_rows = scores[max(y - h // 2, 0) : y + h // 2 + 1]
            suppressed_rows[:, max(x - w * 3 // 4, 0) : x + w * 3 // 4 + 1] = 0
        return blobs


def _compute_falloff(start: float, count: int, std: float) -> np.ndarray:
    """Return heavy-tailed weights for `count` pixels from offset `start`, with 1 at offset 0."""
    distance = (np.arange(count, dtype=np.float32) + (start + 0.5)) / (2 * std)
    return (1 + distance * distance) ** -0.3
