import runpy
from pathlib import Path

import numpy as np
import pytest

from vptz.core.ground_truth import TargetSequence
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.controllers.pid import Pid

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "controllers.py")
PROFILES = BENCHMARK["draw_profiles"](2, seed=0)


def create_episode(profile):
    """The target crosses the seam and has a gap; the processing delay drops frames."""
    times = np.arange(200) / 20
    frames = np.delete(np.arange(200), range(90, 100))
    pans = (150 + 8 * times + 10 * np.sin(times) + 180) % 360 - 180
    records = np.column_stack([pans, 4 * np.sin(times / 2), np.tile((3, 5), (200, 1))])
    sequence = TargetSequence("target", frames, records[frames])
    options = RunOptions(profile, processing_delay=0.06, seed=3)
    return Episode(sequence, times, options.to_settings(sequence.projection))


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_vectorised_pid_matches_the_controller_in_an_episode(profile):
    episode, gains = create_episode(profile), np.array([(1, 0, 0), (2, 1, 0), (1.5, 2, 0.3)])
    runs = [BENCHMARK["run_episode"](episode, Pid(*row)) for row in gains.tolist()]
    expected = [BENCHMARK["compute_mean_metrics"]([episode], [steps]) for steps in runs]
    np.testing.assert_allclose(
        BENCHMARK["simulate_pid_grid"](episode, runs[0], gains), expected, rtol=0.01
    )


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
def test_smooth_has_less_error_than_the_best_pid_of_the_grid(profile):
    result = BENCHMARK["compare_with_pid_grid"]([create_episode(profile)])
    assert result.pid[1] < 1.01 * result.smooth[1]
    assert result.smooth[0] < 0.95 * result.pid[0]
