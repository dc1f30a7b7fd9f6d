import numpy as np
import pytest

from support.synthetic_views import create_tracker, make_texture, measure_overlaps
from vptz.trackers.ct import DiagonalGaussian, HaarFeatures


def test_features_are_signed_sums_of_rectangles():
    image = make_texture(80, 60, 3)
    haar = HaarFeatures((20, 10), 5, 30, np.random.default_rng(0))
    integral = haar.compute_integral(image, (40, 30), 1.0)
    target = image[22:32, 34:54, 0]  # 4 right of the centre, and 3 up
    sums = [target[top:bottom, left:right].sum() for left, top, right, bottom in haar.rectangles]
    measured = haar.compute_features(integral, np.array([[4, -3]]))
    features = np.split(sums * haar.weights, haar.start_indices[1:])
    assert measured[0] == pytest.approx([terms.sum() for terms in features], abs=0.01)
    assert set(map(len, features)) == {2, 3, 4}


def test_blend_equals_the_fit_of_pooled_samples():
    rng = np.random.default_rng(0)
    old, new = rng.normal(0, 5, (85, 3)), rng.normal(40, 9, (15, 3))
    blend = DiagonalGaussian.from_samples(old).blend_with(DiagonalGaussian.from_samples(new), 0.85)
    pooled = DiagonalGaussian.from_samples(np.vstack([old, new]))
    assert blend.mean == pytest.approx(pooled.mean)
    assert blend.variance == pytest.approx(pooled.variance)


def test_fine_search_locates_a_target_between_coarse_steps():
    boxes = [(120, 90, 40, 50), (138, 80, 40, 50)]
    assert (
        measure_overlaps(create_tracker("ct(refine=0)"), boxes)[0]
        < 0.9
        < measure_overlaps(create_tracker("ct"), boxes)[0]
    )
