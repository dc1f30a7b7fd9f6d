"""Properties of the built-in scenes that need no rendering."""

from functools import cache

import numpy as np
import pytest

from vptz.core.errors import InputError
from vptz.core.synthetic import GENERATOR_VERSION
from vptz.core.synthetic.builtin import BUILTIN_SEEDS
from vptz.core.synthetic.schema import PersonSpec, PropSpec, load_scene
from vptz.core.synthetic.world import SyntheticWorld, build_props


@cache
def sample_positions(name, seed):
    """Return the world, and each person's (x, z) at intervals of 0.5 s."""
    world = SyntheticWorld(load_scene(name), seed)
    times = np.arange(0, world.scene.seconds, 0.5)
    return world, np.array(
        [[pose.ground_position for pose in actor.iter_poses(times, 0)] for actor in world.actors]
    )


def test_suite_size_matches_the_paper():
    scenes = [load_scene(name) for name in BUILTIN_SEEDS["suite"]]
    assert len(scenes) == 3 and min(scene.width for scene in scenes) >= 3072
    assert sum(scene.frame_count for scene in scenes) >= 3000
    assert sum(len(scene.effective_sequences) for scene in scenes) == 36
    for scene in scenes:
        assert {sequence.part for sequence in scene.effective_sequences} == {
            "body",
            "torso",
            "head",
            "item",
        }


@pytest.mark.parametrize("name", BUILTIN_SEEDS["suite"])
@pytest.mark.slow
def test_new_seed_gives_new_collision_free_trajectories(name):
    world, positions = sample_positions(name, 77)
    assert abs(positions - sample_positions(name, BUILTIN_SEEDS["suite"][name])[1]).mean() > 1
    steps = np.linalg.norm(np.diff(positions, axis=1), axis=2)
    assert steps.max() < 2.2 and steps.sum(axis=1).min() > 15
    distances = np.linalg.norm(positions[:, None] - positions, axis=3)
    assert distances[~np.eye(len(positions), dtype=bool)].min() > 0.4
    assert np.linalg.norm(positions, axis=2).min() > 1.3
    for solid in world.builder.solids:
        if solid.shape == "box" and not solid.pitch and 0 < 1 - solid.base[1] < solid.size[1]:
            x, z = np.moveaxis(positions - solid.base[::2], 2, 0)
            cos, sin = np.cos(solid.yaw), np.sin(solid.yaw)
            local_x, local_z = abs(cos * x - sin * z), abs(sin * x + cos * z)
            assert not ((local_x < solid.size[0] / 2) & (local_z < solid.size[2] / 2)).any()


@pytest.mark.parametrize(
    ("name", "expected_sum"),
    [("atrium", (-10.05, -8.97)), ("lab", (-2.97, -12.1)), ("square", (1.34, 16.82))],
)
def test_trajectories_match_generator_version(name, expected_sum):
    """A change invalidates caches and scores: increment GENERATOR_VERSION and re-measure."""
    _, positions = sample_positions(name, BUILTIN_SEEDS["suite"][name])
    assert (GENERATOR_VERSION, positions[:, -1].sum(axis=0)) == (
        3,
        pytest.approx(expected_sum, abs=0.02),
    )


def test_person_without_free_floor_is_rejected():
    scene = load_scene("lab").model_copy(
        update={"people": (PersonSpec(name="far", within=(20, 25)),)}
    )
    with pytest.raises(InputError, match="far has no free floor 20 to 25 m"):
        SyntheticWorld(scene, 0)


def test_solid_limit_is_enforced_during_construction(monkeypatch):
    monkeypatch.setattr("vptz.core.synthetic.world.MAX_SOLIDS", 1000)
    with pytest.raises(InputError, match="use fewer"):
        build_props((PropSpec(kind="terrace", at=(0, 40), count=2000),), np.random.default_rng(0))
