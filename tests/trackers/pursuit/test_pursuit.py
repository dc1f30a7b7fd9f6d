import cv2
import numpy as np
import pytest

import vptz
from support.synthetic_video import make_walk_records, write_scenario
from support.synthetic_views import (
    REFERENCE_CAMERA,
    draw_target,
    make_texture,
    make_view,
    measure_overlaps,
)
from vptz.core.geometry import Box, Camera
from vptz.trackers.pursuit.tracker import Pursuit

RED = make_texture(30, 50, 1, (0, 0, 60), (120, 120, 255))
GREY = make_texture(30, 50, 2, (10, 10, 10), (250, 250, 250))


def draw_objects(*objects, seed=0):
    """Draw (sprite, box) pairs on a textured background, back to front."""
    image = make_texture(
        REFERENCE_CAMERA.width, REFERENCE_CAMERA.height, seed + 10, (70, 80, 70), (170, 180, 190)
    )
    for sprite, box in objects:
        x, y, w, h = map(round, box)
        image[y : y + h, x : x + w] = cv2.resize(sprite, (w, h))
    return image


def run_pursuit(images, initial_box, fps=16):
    tracker = Pursuit()
    tracker.start(make_view(images[0]), Box(*initial_box))
    return [tracker.update(make_view(image, time=i / fps)) for i, image in enumerate(images[1:], 1)]


def measure_pursuit_overlaps(images, boxes, fps=16):
    pairs = zip(run_pursuit(images, boxes[0], fps), boxes[1:], strict=True)
    return [output.compute_overlap(Box(*box)) if output else 0.0 for output, box in pairs]


def test_camera_pan_and_zoom_are_compensated():
    poses = [(0, 0, 60), (14, 0, 60), (-9, 8, 60), (0, 0, 30), (5, -3, 35), (-12, 0, 70)]
    boxes = [(120 + 3 * step, 90 + step, 40, 50) for step in range(6)]
    assert (
        min(measure_overlaps(Pursuit(), boxes, [Camera(*pose, 320, 240) for pose in poses])) > 0.8
    )


@pytest.mark.parametrize("growth", [1.025, 1 / 1.025])
def test_box_follows_a_target_that_doubles_or_halves(growth):
    boxes = [Box.around((100 + 4 * i, 120), 40 * growth**i, 66 * growth**i) for i in range(29)]
    assert min(measure_pursuit_overlaps([draw_objects((RED, box)) for box in boxes], boxes)) > 0.7


def test_static_target_is_not_classified_as_background():
    box = 140, 90, 30, 50
    assert min(measure_pursuit_overlaps([draw_objects((GREY, box))] * 30, [box] * 30, fps=2)) > 0.85


def test_lost_target_is_extrapolated_then_none_then_redetected():
    before = [(40 + 3 * step, 60, 30, 50) for step in range(8)]
    after = 250, 160, 30, 50
    images = (
        [draw_objects((RED, box)) for box in before]
        + [draw_objects()] * 12
        + [draw_objects((RED, after))] * 3
    )
    outputs = run_pursuit(images, before[0], fps=8)
    assert outputs[6].x < outputs[7].x < outputs[8].x
    assert outputs[15:19] == [None] * 4
    assert outputs[-1].compute_overlap(Box(*after)) > 0.7


def test_target_is_redetected_after_occlusion():
    pillar = make_texture(60, 240, 5, (90, 90, 90), (110, 110, 110)), (130, 0, 60, 240)
    boxes = [(40 + 6 * step, 90, 30, 50) for step in range(34)]
    images = [draw_objects((GREY, box), pillar) for box in boxes]
    assert min(measure_pursuit_overlaps(images, boxes)[-6:]) > 0.7


def test_identical_distractor_does_not_capture_the_box():
    boxes = [(70 + 5 * step, 90, 30, 50) for step in range(30)]
    images = [draw_objects((RED, box), (RED, (290 - box[0], 96, 30, 50))) for box in boxes]
    assert min(measure_pursuit_overlaps(images, boxes)[-8:]) > 0.7


def test_camera_shake_is_compensated_in_the_foreground_map():
    shake_offsets = np.random.default_rng(0).integers(-3, 4, (16, 2)).cumsum(axis=0)
    tracker = Pursuit()
    for step, (x, y) in enumerate(shake_offsets.tolist()):
        image = np.roll(draw_objects((GREY, (100 + 4 * step, 90, 30, 50))), (y, x), (0, 1))
        view, box = (
            make_view(image, time=step / 16, debug=True),
            Box(100 + 4 * step + x, 90 + y, 30, 50),
        )
        output = tracker.update(view) if step else tracker.start(view, box)
    foreground, area = view.debug.heatmaps["foreground"]
    assert output.compute_overlap(box) > 0.8
    assert (foreground > 0.5).mean() * area.area == pytest.approx(box.area, rel=0.5)


def test_output_is_deterministic_and_independent_of_debug():
    def run_tracker(debug):
        tracker = Pursuit()
        tracker.start(make_view(draw_target((100, 90, 40, 50))), Box(100, 90, 40, 50))
        images = {step / 8: draw_target((100 + 5 * step, 90, 40, 50)) for step in range(1, 9)}
        return [
            tracker.update(make_view(image, REFERENCE_CAMERA, time, debug))
            for time, image in images.items()
        ]

    assert run_tracker(False) == run_tracker(True) == run_tracker(False) == run_tracker(True)


def test_mean_overlap_is_high_among_crossing_distractors():
    """Four grey figures of varying size cross each other's paths, at 4 frames per second."""
    means = []
    for seed in range(4):
        rng, times = np.random.default_rng(seed), np.arange(24) / 4
        sprites = [
            make_texture(30, 50, 100 * seed + i, (0, 0, 0), (255, 255, 255)) for i in range(4)
        ]
        paths = []
        for x, y, size in rng.uniform(0, 2 * np.pi, (4, 3)):
            height = 55 + 14 * np.sin(size + 0.7 * times)
            xs, ys = 135 + 110 * np.sin(x + 0.7 * times), 80 + 50 * np.sin(y + 0.4 * times)
            paths.append(np.column_stack([xs, ys, 0.55 * height, height]).tolist())
        frames = (zip(sprites, boxes, strict=True) for boxes in zip(*paths, strict=True))
        images = [draw_objects(*objects, seed=seed) for objects in frames]
        means.append(np.mean(measure_pursuit_overlaps(images, paths[2], fps=4)))
    assert np.mean(means) > 0.88


def test_office_clip_is_tracked_with_a_long_delay(real_data):
    options = {"controllers": "predictive", "comm_delay": 0.5, "processing_delay": 0.005}
    (row,) = vptz.evaluate(real_data / "office", "pursuit", jobs=1, in_process=True, **options)
    assert row["tf"] == 0
    assert row["overlap"] > 0.8


def test_context_bands_distinguish_identical_heads():
    shirts = [
        make_texture(50, 50, 3, colour, np.add(colour, 50))
        for colour in ((0, 150, 0), (150, 0, 150))
    ]

    def make_person(x, shirt):
        return (shirt, (x - 12, 104, 48, 50)), (GREY, (x, 80, 24, 24))

    heads = [(60 + 4 * step, 80, 24, 24) for step in range(12)]
    images = [draw_objects(*make_person(x, shirts[0])) for x, *_ in heads] + [draw_objects()] * 8
    images += [draw_objects(*make_person(160, shirts[0]), *make_person(100, shirts[1]))] * 2
    assert run_pursuit(images, heads[0], fps=4)[-1].compute_overlap(Box(160, 80, 24, 24)) > 0.7


def test_box_follows_the_size_of_an_approaching_target():
    sides = [REFERENCE_CAMERA.focal * 0.22 / (2.5 - 1.4 * step / 16) for step in range(20)]
    boxes = [Box.around((160, 120), side, side) for side in sides]
    assert min(measure_pursuit_overlaps([draw_objects((RED, box)) for box in boxes], boxes)) > 0.7


def test_each_controller_follows_a_target_on_a_streaming_camera_with_motion_blur(tmp_path):
    camera = tmp_path / "blur.toml"
    camera.write_text(
        'timing = "streaming"\npan_speed = 100\ntilt_speed = 70\npan_acceleration = 200\n'
        "video_latency = 0.15\ncommand_latency = 0.1\nexposure_time = 0.02\npose_resolution = 0.1\n"
    )
    write_scenario(tmp_path / "walk", 48, records=make_walk_records(48, step=(1.5, 0.2)))
    rows = vptz.evaluate(
        tmp_path / "walk",
        "pursuit",
        controllers=["recenter", "predictive", "zoom", "pid", "smooth"],
        camera=camera,
        fov=60,
        size=(320, 240),
        processing_delay=0.005,
        jobs=1,
        in_process=True,
    )
    assert [row["live_tf"] for row in rows] == [0] * 5
    assert min(row["overlap"] for row in rows) > 0.75
