import numpy as np
import pytest

from vptz.core.calibration.zoom import fit_zoom_curve


def compute_rates(fovs):
    return -np.diff(np.log(np.tan(np.radians(fovs / 2))))[None] * (len(fovs) - 1)


def test_linear_zoom_ignores_biased_and_missing_steps():
    fovs = np.geomspace(60, 3, 9)
    curve = fit_zoom_curve(compute_rates(fovs) * [np.nan, 1, 1, 1, 1, 1, 1.2, np.nan], 60)
    assert curve.fovs == pytest.approx(fovs, rel=0.01)


def test_nonlinear_zoom_is_integrated():
    fovs = 60 / np.linspace(1, 20, 9)
    curve = fit_zoom_curve(compute_rates(fovs), 60)
    assert (curve.is_linear, curve.fovs) == (False, pytest.approx(fovs))


def test_too_few_steps_give_no_curve():
    assert fit_zoom_curve(np.array([[3, 3, 3, *[np.nan] * 5]]), 60) is None
