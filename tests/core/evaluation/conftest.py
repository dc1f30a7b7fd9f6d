import textwrap

import pytest

from support.synthetic_video import write_scenario

RED_TRACKER = """
import numpy as np

class Red:
    def __init__(self, grow: float = 0.0):
        self.grow = grow

    def start(self, view, box):
        pass

    def update(self, view):
        ys, xs = np.nonzero(view.image[..., 2] > view.image[..., 0].astype(int) + 80)
        if len(xs):
            return xs.min(), ys.min(), np.ptp(xs) + 1 + self.grow, np.ptp(ys) + 1
"""


@pytest.fixture
def scene(tmp_path):
    """A scenario in the directory `scene`, and a tracker `red.py:Red` that follows its target."""
    (tmp_path / "red.py").write_text(RED_TRACKER)
    return write_scenario(tmp_path / "scene")


@pytest.fixture
def write_code(tmp_path):
    return lambda name, text: (tmp_path / name).write_text(textwrap.dedent(text))


@pytest.fixture
def evaluate(cli, scene):
    """Return a function that runs a small deterministic sweep of `scene`."""

    def run_evaluate(*arguments, out="out", expected_status=0, **options):
        fixed_options = ["--size", "160x120", "--processing-delay", "0.01", "--out", out]
        result = cli("evaluate", "scene", *fixed_options, *arguments, timeout=120, **options)
        assert result.returncode == expected_status, result.stderr
        return result

    return run_evaluate
