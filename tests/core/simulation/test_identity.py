from dataclasses import replace

import numpy as np
import pytest

from vptz.core.analysis.failure import LossCause, find_first_loss, reclassify_loss
from vptz.core.geometry import Box, Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import TrackerOutput
from vptz.core.projections import EQUIRECTANGULAR, Flat
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.identity import find_identity_switches, is_same_identity
from vptz.core.simulation.run_metrics import compute_run_metrics
from vptz.core.simulation.settings import RunOptions

FRAME_COUNT = 41  # at 10 frames/s
FLAT = Flat(Camera.from_hfov(640, 480, 60))
NAMES = "id_switches", "reacquire_time", "false_positive_rate"


@pytest.fixture(params=[FLAT, EQUIRECTANGULAR], ids=["flat", "panorama"])
def projection(request):
    return request.param


def create_sequence(name, positions, projection, frames=range(FRAME_COUNT), scale=1):
    """`positions` are in box widths. On the panorama, 0 is next to the seam."""
    x, frames = np.broadcast_to(positions, FRAME_COUNT), np.array(frames)
    if projection.is_flat:
        columns = 200 + 40 * x, 100, 40 * scale, 80 * scale
    else:
        columns = (355 + 5 * x) % 360 - 180, 10, 5 * scale, 10 * scale
    records = np.column_stack(np.broadcast_arrays(*columns)).astype(float)
    return TargetSequence(name, frames, records[frames], projection=projection)


def run_script(script, sequences):
    """`script` has a character for each frame from 1: the initial of the target to output,
    "." for the background and "-" for no box. A shorter script is a crash."""
    own = sequences[0]
    settings = RunOptions(processing_delay=0.0).to_settings(own.projection)
    episode = Episode(own, np.arange(FRAME_COUNT) / 10, settings, None, tuple(sequences))
    by_initial = {sequence.name[0]: sequence for sequence in sequences}
    outputs = []
    for frame, initial in enumerate(script, 1):
        box = Box(0, 0, 9, 9) if initial == "." else None
        if initial in by_initial:
            box = by_initial[initial].get_target(frame).project_box(episode.initial_state.camera)
        outputs.append(TrackerOutput(box))
    steps, state = episode.replay_outputs(outputs)
    metrics = compute_run_metrics(episode, steps, None if episode.is_over(state) else state.frame)
    return episode, steps, [metrics[name] for name in NAMES]


def create_three_targets(projection):
    return [create_sequence(name, 2 * index, projection) for index, name in enumerate("abc")]


@pytest.mark.parametrize(
    ("script", "expected_switches", "expected_time", "expected_cause"),
    [
        ("a" * 40, [], None, None),
        ("a" * 10 + "b" * 5 + "a" * 25, [], 0.5, "DRIFTED"),
        ("a" * 10 + "b" * 6 + "a" * 24, [(11, "b")], 0.6, "SWITCHED"),
        ("a" * 10 + "b" * 10 + "c" * 20, [(11, "b"), (21, "c")], 3.0, "SWITCHED"),
        ("a" * 10 + "b" * 10 + "." * 5 + "b" * 15, [(11, "b")], 3.0, "SWITCHED"),
        ("a" * 10 + "b" * 10 + "a" * 5 + "b" * 15, [(11, "b"), (26, "b")], 1.25, "SWITCHED"),
        ("a" * 10 + "bbb." * 5 + "a" * 10, [], 2.0, "DRIFTED"),
        ("a" * 10 + "b" + "-" * 29, [], 3.0, "DRIFTED"),
        ("a" * 10 + "." * 20 + "c" * 10, [(31, "c")], 3.0, "DRIFTED"),
        ("a" * 10 + "." * 5 + "c" * 25, [(16, "c")], 3.0, "SWITCHED"),
        ("a" * 10 + ".a" + "c" * 28, [(13, "c")], 1.45, "DRIFTED"),
        ("a" * 30, [], 1.0, None),
    ],
)
def test_scripted_run(projection, script, expected_switches, expected_time, expected_cause):
    episode, steps, metrics = run_script(script, create_three_targets(projection))
    switches = find_identity_switches(episode, steps)
    assert [(switch.frame, switch.target) for switch in switches] == expected_switches
    assert all(s.box == pytest.approx(steps[s.frame - 1].box) for s in switches)
    assert metrics == pytest.approx([len(expected_switches), expected_time, None])
    loss = find_first_loss(steps, episode.settings.profile)
    cause = loss and reclassify_loss(loss, steps, switches).cause
    assert cause == (expected_cause and LossCause[expected_cause])


def test_crossing_is_a_switch_only_if_the_box_leaves_with_the_other_target(projection):
    # The two are less than 9/11 of a width apart, an overlap of 0.1, in frames 12 to 28.
    crossing = create_sequence("b", np.linspace(-2, 2, FRAME_COUNT), projection)
    sequences = create_sequence("a", 0, projection), crossing
    assert run_script("a" * 14 + "b" * 12 + "a" * 14, sequences)[2] == [0, None, None]
    episode, steps, _ = run_script("a" * 19 + "b" * 21, sequences)
    assert [switch.frame for switch in find_identity_switches(episode, steps)] == [29]


def test_third_target_that_overlaps_the_second_is_not_another_switch(projection):
    a, b, _ = create_three_targets(projection)
    c = create_sequence("c", np.linspace(1, 3, FRAME_COUNT), projection)
    assert run_script("a" * 5 + "b" * 35, [a, b, c])[2][0] == 1
    assert run_script("a" * 5 + "b" * 15 + "c" * 20, [a, b, c])[2][0] == 2


def test_absent_frames_differ_from_unannotated_frames(projection):
    _, b, _ = create_three_targets(projection)
    gap = create_sequence("a", 0, projection, np.r_[0:11, 21:FRAME_COUNT])
    absent = gap.add_absent_frames(np.arange(11, 21))
    script = "a" * 10 + "b" * 7 + "---" + ".." + "a" * 18
    assert run_script(script, [absent, b])[2] == pytest.approx([1, 0.2, 0.7])
    assert run_script(script, [gap, b])[2] == pytest.approx([0, 0.2, None])
    assert run_script("a" * 10 + "-" * 10 + "a" * 20, [absent])[2] == [None, 0, 0]


def test_parts_of_one_object_are_one_identity(projection):
    torso, head, other = (
        create_sequence(name, position, projection)
        for name, position in [("ann-torso", 0), ("ann-head-2", 2), ("bob-head", 4)]
    )
    _, steps, metrics = run_script("a" * 40, [torso, other, head])  # outputs the head
    assert metrics[0] == 0 and steps[0].score.overlap == 0
    assert run_script("a" * 40, [torso, head])[2][0] is None
    assert run_script("b" * 40, [torso, head, other])[2][0] == 1
    face = create_sequence("face", 0, projection, scale=0.3)
    assert is_same_identity(torso, face) and is_same_identity(face, torso)
    assert not is_same_identity(other, face)
    assert not is_same_identity(torso, replace(torso, name="bob-torso"))


def test_switch_count_is_empty_without_a_concurrent_target(projection):
    early = create_sequence("a", 0, projection, range(20))
    late = create_sequence("b", 2, projection, range(20, FRAME_COUNT))
    assert run_script("a" * 19, [early, late])[2] == [None, None, None]
