import cv2
import numpy as np
import pytest

import vptz
from support.synthetic_views import (
    create_tracker,
    draw_target,
    make_texture,
    make_view,
    measure_overlaps,
)
from vptz.core.geometry import Box
from vptz.trackers.stc.context import ConfidenceMap
from vptz.trackers.stc.scale import PeakScaleEstimator

TARGET = (140, 95, 40, 50)


def run_with_debug(tracker, images, box=TARGET):
    """Return the outputs and the debug numbers for each image after the first."""
    tracker.start(make_view(images[0]), Box(*box))
    views = [make_view(image, debug=True) for image in images[1:]]
    return [tracker.update(view) for view in views], [view.debug.numbers for view in views]


def add_noise(images):
    rng = np.random.default_rng(0)
    return [cv2.add(image, rng.integers(0, 8, image.shape, np.uint8)) for image in images]


def make_occlusion(before=15, during=3):
    occluded = draw_target(TARGET)
    occluded[85:155, 130:170] = make_texture(40, 70, 7, (0, 0, 0), (255, 255, 255))
    return add_noise(
        [draw_target(TARGET)] * before + [occluded] * during + [draw_target(TARGET)] * 3
    )


def test_confidence_map_matches_the_published_equations():
    first, second = make_texture(320, 240, 4), np.roll(make_texture(320, 240, 4), (2, -3), (0, 1))
    y, x = np.mgrid[-24:24, -20:20]
    weights = np.outer(np.hanning(49)[:-1], np.hanning(41)[:-1]) * np.exp(
        -(x**2 + y**2) / 2 / 22**2
    )
    weights /= weights.sum()
    patches = [image[76:124, 80:120, 0] for image in (first, second)]
    old, new = (np.fft.fft2((patch - patch.mean()) * weights) for patch in patches)
    power = abs(old) ** 2 + 0.01 * np.mean(abs(old) ** 2) + np.sum(weights**2)
    model = np.fft.fft2(np.exp(-np.hypot(x, y) / 2.25)) * old.conj() / power

    tracker, view = create_tracker("stc"), make_view(second, debug=True)
    tracker.start(make_view(first), Box.around((100.5, 100.5), 20, 24))
    assert tracker.update(view).centre == pytest.approx((97.5, 102.5), abs=0.3)
    values, _ = view.debug.heatmaps["confidence map"]
    assert values == pytest.approx(np.fft.ifft2(model * new).real, abs=1e-4)


def test_psr_and_sccm_match_their_definitions():
    values = np.random.default_rng(0).random((20, 30), np.float32)
    values[8, 12] = 9
    sidelobe = np.ma.array(values)
    sidelobe[3:14, 7:18] = np.ma.masked
    confidence_map = ConfidenceMap(values, Box(0, 0, 30, 20))
    assert confidence_map.psr == pytest.approx((9 - sidelobe.mean()) / sidelobe.std(), rel=1e-4)
    shifted = ConfidenceMap(np.roll(values + 0.5, (7, -4), (0, 1)), confidence_map.window)
    assert confidence_map.compute_sccm(shifted) == pytest.approx(600 * 0.25)


def test_scale_follows_the_square_root_of_the_peak_within_limits():
    for peak, size in [(1.44, 1.2), (0.25, 0.5), (100, 3)]:
        scale = PeakScaleEstimator()
        assert np.prod(
            [scale.update_scale(value) for value in [1] * 6 + [peak] * 60]
        ) == pytest.approx(size, rel=0.03)


@pytest.mark.parametrize("growth", [0.99, 1.0, 1.01])
def test_template_search_follows_a_zooming_image(growth):
    image, centre = draw_target(TARGET), (159.5, 119.5)
    images = [
        cv2.warpAffine(image, cv2.getRotationMatrix2D(centre, 0, growth**index), (320, 240))
        for index in range(30)
    ]
    box = run_with_debug(create_tracker("stc"), add_noise(images))[0][-1]
    assert box.w == pytest.approx(40 * growth**29, rel=0.05)


def test_size_is_constant_without_scale_estimation():
    fixed, scaled = (
        run_with_debug(create_tracker("stc", scale=enabled), make_occlusion())[0][-1]
        for enabled in (False, True)
    )
    assert fixed[2:] == (40, 50) != scaled[2:]


def test_au_stc_without_prediction_and_selection_equals_stc():
    ablated = create_tracker("au-stc(predict=false, selective=false)")
    assert (
        run_with_debug(ablated, make_occlusion())[0]
        == run_with_debug(create_tracker("stc"), make_occlusion())[0]
    )


@pytest.mark.parametrize("directions", ["cross", "fan", "star"])
def test_prediction_tracks_an_accelerating_target(directions):
    boxes = [(20 + 2 * step**2, 100, 24, 30) for step in range(12)]
    assert measure_overlaps(create_tracker("au-stc", directions=directions), boxes)[-1] > 0.7
    assert measure_overlaps(create_tracker("au-stc(predict=false)"), boxes)[-1] == 0


def test_threshold_matches_equation_13():
    _, numbers = run_with_debug(create_tracker("au-stc"), make_occlusion())
    reliability = np.array([step["PSR"] / step["SCCM"] for step in numbers[1:]])
    assert [step["reliability"] for step in numbers[1:]] == pytest.approx(reliability, rel=1e-3)
    for t, step in enumerate(numbers[6:], 5):
        threshold = reliability[t - 5 : t].std(ddof=1) / reliability[t - 2 : t].mean()
        assert step["threshold"] == pytest.approx(threshold, rel=1e-3)


@pytest.mark.parametrize(
    "arguments", ["", "psr=false", "adaptive=false", "units=usual", "units=recent"]
)
def test_model_is_not_updated_during_occlusion(arguments):
    _, numbers = run_with_debug(create_tracker(f"au-stc({arguments})"), make_occlusion())
    assert sum(step["updated"] for step in numbers[:14]) >= 10
    assert [step["updated"] for step in numbers[14:16]] == [0, 0]


def test_updates_resume_after_identical_frames():
    images = [draw_target(TARGET)] * 30 + add_noise([draw_target(TARGET)] * 30)
    _, numbers = run_with_debug(create_tracker("au-stc"), images)
    assert sum(step["updated"] for step in numbers[-15:]) >= 12


@pytest.mark.parametrize("name", ["stc", "au-stc"])
def test_target_is_learned_after_black_initial_frames(name):
    boxes = [(140 + 2 * step, 95, 40, 50) for step in range(10)]
    images = [np.zeros((240, 320, 3), np.uint8)] * 9 + [draw_target(box) for box in boxes]
    outputs, _ = run_with_debug(create_tracker(name), images)
    assert outputs[-1].centre == pytest.approx(Box(*boxes[-1]).centre, abs=3)


def test_updates_resume_when_occlusion_outlasts_the_threshold_history():
    _, numbers = run_with_debug(create_tracker("au-stc"), make_occlusion(during=8))
    assert [step["updated"] for step in numbers[14:22]] == [0] * 5 + [1] * 3


@pytest.mark.parametrize(("gaps", "is_tracked"), [(True, True), (False, False)])
def test_gap_search_finds_a_target_outside_the_context(gaps, is_tracked):
    boxes = [(x, 95, 30, 50) for x in (30, 70, 115, 170, 215, 245)]
    tracker = create_tracker("au-stc", gaps=gaps)
    tracker.start(make_view(draw_target(boxes[0], contrast=4)), Box(*boxes[0]))
    for step, box in enumerate(boxes[1:], 1):
        output = tracker.update(make_view(draw_target(box, contrast=4), time=step / 2))
    assert (output.compute_overlap(Box(*boxes[-1])) > 0.7) == is_tracked


def test_gap_search_is_inactive_at_10_fps():
    def run_tracker(gaps):
        tracker = create_tracker("au-stc", gaps=gaps)
        tracker.start(make_view(draw_target(TARGET)), Box(*TARGET))
        images = {step / 10: draw_target((140 + 6 * step, 95, 40, 50)) for step in range(1, 9)}
        return [tracker.update(make_view(image, time=time)) for time, image in images.items()]

    assert run_tracker(gaps=True) == run_tracker(gaps=False)


@pytest.mark.slow
def test_overlap_on_the_papers_sequences_is_near_the_published_one(real_data):
    runs = vptz.evaluate(real_data / "otb", ["stc", "au-stc"], processing_delay=0)
    overlaps = {
        name: np.mean([run["overlap"] for run in runs if run["tracker"] == name])
        for name in ("stc", "au-stc")
    }
    # One sequence's outcome, which rounding can decide, changes a mean by up to 0.06.
    assert overlaps == pytest.approx({"stc": 0.50, "au-stc": 0.69}, abs=0.09)
