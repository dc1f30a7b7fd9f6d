import pytest

from support.simulated_runs import make_scenario
from support.synthetic_video import make_slide_boxes, make_walk_records


@pytest.fixture(scope="session")
def panorama(tmp_path_factory):
    """Six sequences of a target that moves 4 degrees per frame."""
    directory = tmp_path_factory.mktemp("video") / "walk"
    return make_scenario(directory, make_walk_records(24, step=(4, 0.25)), 6)


@pytest.fixture(scope="session")
def flat(tmp_path_factory):
    return make_scenario(
        tmp_path_factory.mktemp("video") / "slide", make_slide_boxes(24), 3, flat=True
    )
