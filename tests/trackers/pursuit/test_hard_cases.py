"""Synthetic cases that a background model and colours alone do not solve."""

import math

import cv2
import numpy as np
import pytest

from support.synthetic_views import make_texture, make_view
from vptz.core.geometry import Box
from vptz.trackers.pursuit.tracker import Pursuit

WIDTH, HEIGHT = 320, 240
BACKGROUND = make_texture(WIDTH, HEIGHT, 10, (70, 80, 70), (170, 180, 190))


def make_grey_sprite(width, height):
    """Return a pattern of 5x5 blocks with the background's grey levels."""
    blocks = np.random.default_rng(0).integers(40, 220, (5, 5, 1), np.uint8).repeat(3, 2)
    return cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST)


def make_figure(top_colour):
    top = make_texture(24, 30, 0, top_colour, np.add(top_colour, 40))
    return np.vstack([top, make_texture(24, 30, 7, (10, 10, 10), (60, 50, 50))])


def draw_sprite(image, sprite, centre, scale=1.0, degrees=0.0):
    """Return `image` with `sprite` scaled and rotated about `centre`."""
    height, width = sprite.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, scale)
    matrix[:, 2] += np.subtract(centre, (width / 2, height / 2))
    return cv2.warpAffine(sprite, matrix, (WIDTH, HEIGHT), image.copy(), 1, cv2.BORDER_TRANSPARENT)


def measure_overlaps(images, boxes, fps):
    tracker = Pursuit()
    tracker.start(make_view(images[0]), boxes[0])
    outputs = (tracker.update(make_view(images[i], time=i / fps)) for i in range(1, len(images)))
    pairs = zip(outputs, boxes[1:], strict=True)
    return [output.compute_overlap(box) if output else 0.0 for output, box in pairs]


def draw_parallax(step):
    """Return six strips of grey texture that scroll at different speeds: no homography fits."""
    strips = np.split(make_texture(WIDTH, HEIGHT, 0, (0, 0, 0), (255, 255, 255)), 6)
    image = np.vstack([np.roll(strip, (3 + 2 * i) * step, 1) for i, strip in enumerate(strips)])
    return image[..., :1].repeat(3, 2)


def test_target_is_tracked_before_a_background_that_cannot_be_registered():
    sprite = make_grey_sprite(36, 44)
    centres = [(160 + 50 * math.sin(i / 9), 120 + 30 * math.sin(i / 6)) for i in range(50)]
    images = [draw_sprite(draw_parallax(i), sprite, c) for i, c in enumerate(centres)]
    assert min(measure_overlaps(images, [Box.around(c, 36, 44) for c in centres], 30)) > 0.75


def test_fast_oscillation_with_motion_blur_is_tracked():
    """The target moves up to 0.65 of its height per frame, and reverses every 7 frames."""
    sprite = make_grey_sprite(44, 36)

    def compute_centre(step):
        return 160 + 40 * math.sin(step / 5), 120 + 52 * math.sin(0.45 * step)

    def draw_frame(step):
        exposure = step + np.linspace(-0.15, 0.15, 5)
        layers = [draw_sprite(BACKGROUND, sprite, compute_centre(time)) for time in exposure]
        return np.mean(layers, axis=0).astype(np.uint8)

    boxes = [Box.around(compute_centre(step), 44, 36) for step in range(40)]
    assert min(measure_overlaps(list(map(draw_frame, range(40))), boxes, 30)) > 0.65


@pytest.mark.parametrize("degrees_per_frame", [3, -3])
def test_box_follows_a_quarter_turn(degrees_per_frame):
    sprite, angles = make_grey_sprite(30, 70), np.minimum(np.arange(36), 30)
    centres = [(100 + 3 * step, 120) for step in range(36)]
    images = [
        draw_sprite(BACKGROUND, sprite, centre, degrees=float(degrees_per_frame * angle))
        for centre, angle in zip(centres, angles, strict=True)
    ]
    boxes = [Box.around(centres[0], 30, 70), *(Box.around(c, 70, 30) for c in centres[1:])]
    assert measure_overlaps(images, boxes, 30)[-1] > 0.8


def test_box_follows_an_approach_that_ends_by_doubling_the_size():
    sprite, scales = make_figure((20, 20, 170)), [3.6 / depth for depth in range(8, 0, -1)]
    centres = [(70 + 18 * step, 120) for step in range(8)]
    pairs = list(zip(centres, scales, strict=True))
    images = [draw_sprite(BACKGROUND, sprite, *pair) for pair in pairs]
    boxes = [Box.around(centre, 24 * scale, 60 * scale) for centre, scale in pairs]
    assert min(measure_overlaps(images, boxes, 3)) > 0.7


def test_twin_does_not_capture_the_box_while_the_target_is_hidden():
    """Both walk to the right. The target passes behind a wall, and its twin in front of it."""
    sprite = make_figure((20, 20, 170))
    wall = make_texture(70, 100, 0, (90, 90, 90), (120, 120, 120))
    centres, images = [(30 + 5 * step, 100) for step in range(52)], []
    for x, y in centres:
        image = draw_sprite(draw_sprite(BACKGROUND, sprite, (x, y)), wall, (170, 90))
        images.append(draw_sprite(image, sprite, (x + 30, y + 22)))
    assert min(measure_overlaps(images, [Box.around(c, 24, 60) for c in centres], 10)[-6:]) > 0.7


def test_identity_switch_is_reversed_when_the_target_reappears():
    """The target stops behind a wall, and a figure in a similar shirt continues on its path."""
    target = make_figure((20, 20, 170))
    other = target.copy()
    other[:15] = make_figure((20, 130, 170))[:15]
    wall = make_texture(40, 100, 0, (90, 90, 90), (120, 120, 120))
    centres, images = [(min(30 + 5 * i, 130, 130 - 5 * (i - 45)), 100) for i in range(66)], []
    for step, centre in enumerate(centres):
        image = draw_sprite(BACKGROUND, other, (min(max(30 + 5 * step, 130), 190 + step), 100))
        images.append(draw_sprite(draw_sprite(image, target, centre), wall, (130, 100)))
    overlaps = measure_overlaps(images, [Box.around(centre, 24, 60) for centre in centres], 10)
    assert min(overlaps[-4:]) > 0.7


def test_background_reliability_is_zero_only_if_registration_fails():
    def measure_reliability(draw_background):
        tracker = Pursuit()
        tracker.start(make_view(draw_background(0)), Box(140, 100, 40, 40))
        for step in range(1, 6):
            view = make_view(draw_background(step), time=step / 10, debug=True)
            tracker.update(view)
        return view.debug.numbers["background reliability"]

    assert measure_reliability(lambda step: np.roll(BACKGROUND, 3 * step, 1)) == 1
    assert measure_reliability(draw_parallax) == 0
