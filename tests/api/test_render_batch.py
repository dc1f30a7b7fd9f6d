from contextlib import closing

import numpy as np
import pytest

import vptz
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.view_sources import SubprocessViewSource


@pytest.fixture(scope="module")
def scenario(scenario_directory):
    with vptz.open_scenario(scenario_directory) as scenario:
        yield scenario


def test_arguments_broadcast_and_views_equal_single_views(scenario):
    frames, pans = np.array([9, 2, 9, 9]), [150, -170.5, 150, 10]
    views = scenario.render_batch(frames, pans, -5, size=(50, 30))
    expected = [
        scenario.render(*pair, -5, size=(50, 30)) for pair in zip(frames, pans, strict=True)
    ]
    assert np.array_equal(views, expected)
    assert scenario.render_batch([], size=(50, 30)).shape == (0, 30, 50, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": [0, 1], "pan": [1, 2, 3]}, "`frames` has 2 values, but `pan` has 3"),
        ({"frames": [0.5]}, "must be an integer"),
        ({"frames": [0, 24]}, "has no frame 24"),
        ({"frames": 0, "tilt": [0, 91]}, "tilt in"),
    ],
)
def test_invalid_arguments_are_reported(scenario, arguments, message):
    with pytest.raises(InputError, match=message):
        scenario.render_batch(**arguments)


@pytest.mark.slow
def test_a_subprocess_renders_the_same_batch(scenario):
    sizes = (50, 30), (16, 12)
    requests = [ViewRequest(3, Camera(150, 0, 60, *size)) for size in sizes]
    with closing(SubprocessViewSource()) as view_source:
        views = view_source.render_batch(scenario.core_scenario, requests)
    for view, size in zip(views, sizes, strict=True):
        assert np.array_equal(view, scenario.render(3, 150, 0, 60, size))
