import cv2
import numpy as np
import pytest

from support.synthetic_views import REFERENCE_CAMERA, draw_target, make_texture, make_view
from vptz.core.geometry import Box, Camera
from vptz.trackers.pursuit.appearance.colours import convert_to_bins, convert_to_opponent
from vptz.trackers.pursuit.appearance.descriptor import IdentityModel, compute_sample_points
from vptz.trackers.pursuit.appearance.patch import (
    FeaturePatch,
    create_initial_classifier,
    sample_patch_image,
)
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.initialisation import ModelInitialiser
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox
from vptz.trackers.pursuit.search_region import SearchRegion

TARGET = TangentBox.from_pixels(Box(140, 95, 40, 50), REFERENCE_CAMERA)


def sample_patch(tangent_box):
    view = PyramidView.from_view(
        make_view(cv2.GaussianBlur(draw_target((140, 95, 40, 50)), (0, 0), 2))
    )
    image, _ = sample_patch_image(view, tangent_box)
    foreground = (image[..., 2] / 255).astype(np.float32)
    return FeaturePatch.from_image(
        tangent_box, image, foreground, create_initial_classifier(view, TARGET)
    )


def get_bin(colour):
    return convert_to_bins(convert_to_opponent(np.array([[colour]], np.uint8)))


def describe_figure(identity, top, bottom, background=0):
    """Return the descriptor of a figure whose `top` and `bottom` halves have those colour bins."""
    bins, foreground = np.full((60, 20), background, np.uint8), np.zeros((60, 20), np.float32)
    bins[10:20], bins[20:30], foreground[10:30] = top, bottom, 1
    points = compute_sample_points([(9.5, 19.5, 20, 20)])
    samples = (cv2.remap(image, points, None, cv2.INTER_NEAREST) for image in (bins, foreground))
    return identity.compute_descriptors(*samples)[0]


def fit_identity_model(*colours):
    identity = IdentityModel()
    identity.update_target(describe_figure(identity, *colours), np.inf, is_reliable=True)
    return identity


@pytest.mark.parametrize("change", [(0.3, 0, 1, 1), (-0.1, 0.2, 1, 1), (0.1, -0.1, 1.2, 0.85)])
def test_warped_patch_approximates_a_resampled_patch(change):
    tangent_box = TARGET.move_by(*change[:2]).scale_by(*change[2:])
    old, new = sample_patch(TARGET), sample_patch(tangent_box)

    def compute_error(patch, name):
        return np.abs(getattr(patch, name) - getattr(new, name))[..., 8:-8, 8:-8].mean()

    assert old.warp_to(tangent_box) is not None
    for name in ("features", "foreground"):
        assert compute_error(old.warp_to(tangent_box), name) < 0.35 * compute_error(old, name)


def test_patch_is_not_warped_beyond_its_bounds():
    assert sample_patch(TARGET).warp_to(TARGET.move_by(1, 0)) is None


def test_estimated_pixels_approximate_the_projected_box():
    camera = Camera(20, 0)
    for x, y in np.random.default_rng(0).uniform((40, 160), (600, 320), (20, 2)):
        tangent_box = TangentBox(camera.to_direction(x, y), 0.05, 0.1)
        box = tangent_box.to_pixels(camera)
        assert tangent_box.estimate_pixels(camera) == pytest.approx(
            (*box.centre, box.w, box.h), rel=0.1
        )


def test_saturated_colour_bins_are_more_illumination_invariant_than_grey():
    def measure_stability(colours):
        return np.mean([get_bin(colour) == get_bin(0.8 * np.array(colour)) for colour in colours])

    levels = range(90, 250, 4)
    assert measure_stability([(v // 4, v // 5, v) for v in levels]) > 0.6
    assert measure_stability([(v, v, v) for v in levels]) < 0.2


def test_similarity_requires_matching_foreground_colours_per_band():
    identity = fit_identity_model(10, 70, 100)
    same, other_background, half_match, inverted = (
        describe_figure(identity, *bins).target_similarity
        for bins in ((10, 70, 100), (10, 70, 40), (10, 30, 100), (70, 10, 100))
    )
    assert (same, inverted) == pytest.approx((1, 0), abs=0.01)
    assert other_background > 0.85
    assert half_match < 0.35


def test_distractor_updates_raise_distractor_similarity():
    identity = fit_identity_model(10, 70)
    assert describe_figure(identity, 10, 30).distractor_similarity == 0
    for _ in range(20):
        identity.update_distractors([describe_figure(identity, 10, 30)], 0.5)
    assert (
        describe_figure(identity, 10, 30).distractor_similarity
        > 2 * describe_figure(identity, 10, 70).distractor_similarity
    )


def test_unreliable_update_decays_quickly():
    identity = fit_identity_model(10, 70)
    identity.update_target(describe_figure(identity, 20, 80), 0.5, is_reliable=False)
    assert describe_figure(identity, 20, 80).target_similarity > 0.2
    for _ in range(12):
        identity.update_target(describe_figure(identity, 10, 70), 0.5, is_reliable=True)
    assert describe_figure(identity, 20, 80).target_similarity < 0.03


def draw_red_on_green(x, time):
    image = make_texture(
        REFERENCE_CAMERA.width, REFERENCE_CAMERA.height, 3, (90, 90, 90), (130, 130, 130)
    )
    image[95:145, 140:180] = 40, 160, 40
    image[95:145, x : x + 16] = 30, 30, 200
    return PyramidView.from_view(make_view(image, time=time))


def create_model():
    """Return an initialiser, its model, and a function for the green box's target similarity."""
    view, box = draw_red_on_green(152, 0), Box(140, 95, 40, 50)
    initialiser, background = ModelInitialiser(view, box, 3), BackgroundModel(view, box)
    initial_model = initialiser.create_model(background)
    later_view = draw_red_on_green(250, 0.2)
    region = SearchRegion(later_view, box, (0, 0), background, initial_model.classifier)

    def measure_similarity(model):
        return region.compute_descriptors([initialiser.box], model.identity)[0].target_similarity

    return initialiser, initial_model, measure_similarity


def test_rebuild_removes_background_only_if_the_target_has_moved():
    initialiser, model, measure_similarity = create_model()
    rebuilt = initialiser.rebuild_model(model, draw_red_on_green(250, 0.2))
    assert measure_similarity(rebuilt) < 0.8 * measure_similarity(model)
    initialiser, model, _ = create_model()
    assert initialiser.rebuild_model(model, draw_red_on_green(152, 0.2)) is model


def test_anchoring_reduces_the_weight_of_background_in_the_first_box():
    initialiser, model, measure_similarity = create_model()
    initial_similarity = measure_similarity(model)
    moved_box = TangentBox.from_pixels(Box(238, 95, 40, 50), REFERENCE_CAMERA)
    assert initialiser.can_anchor(moved_box)
    initialiser.set_anchors(model, draw_red_on_green(250, 2), moved_box)
    assert measure_similarity(model) < 0.9 * initial_similarity
