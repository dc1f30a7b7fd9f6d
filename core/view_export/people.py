"""Boxes of every person in every frame of a built-in scene, whose sequences cover only some."""

from pathlib import Path

import numpy as np

from vptz.core.files import replace_atomically
from vptz.core.ground_truth import TargetSequence, compute_spans
from vptz.core.progress import ProgressCallback
from vptz.core.rendering.context import create_headless_context
from vptz.core.scenario import Scenario
from vptz.core.synthetic.builtin import BUILTIN_SEEDS
from vptz.core.synthetic.ground_truth import TargetMeasurer
from vptz.core.synthetic.scene_renderer import SceneRenderer
from vptz.core.synthetic.schema import SceneSpec, load_scene
from vptz.core.synthetic.world import SyntheticWorld

CACHE_NAME = "people.npy"
MAX_OCCLUSION = 0.8  # above this fraction, a person is absent


def label_people(scenario: Scenario, progress: ProgressCallback) -> list[TargetSequence]:
    scene = load_scene(scenario.name).model_copy(update={"sequences": ()})  # each whole body
    path = scenario.frame_source.path.with_name(CACHE_NAME)
    if not path.exists():
        seed = BUILTIN_SEEDS[scenario.source_spec.source][scenario.name]
        _write_measurements(scene, seed, path, progress)
    sequences = []
    for person, rows in zip(scene.people, np.load(path).swapaxes(0, 1), strict=True):
        if (is_visible := rows[:, 4] <= MAX_OCCLUSION).any():
            sequence = TargetSequence(
                person.name,
                np.flatnonzero(is_visible),
                rows[is_visible, :4],
                absent_spans=compute_spans(np.flatnonzero(~is_visible)),
                category="person",
            )
            sequences.append(sequence)
    return sequences


def _write_measurements(
    scene: SceneSpec, seed: int, path: Path, progress: ProgressCallback
) -> None:
    """Write an array of frames x people x (pan, tilt, width, height, occlusion)."""
    world, context, rows = SyntheticWorld(scene, seed), create_headless_context(), []
    try:
        with context:
            measurer = TargetMeasurer(world, SceneRenderer(context, world))
            times = np.arange(scene.frame_count) / scene.fps
            actor_poses = [actor.iter_poses(times, scene.shutter) for actor in world.actors]
            for frame, poses in enumerate(zip(*actor_poses, strict=True)):
                progress(f"Labelling {path.parent.name} (first use only)", frame / len(times))
                measurements = measurer.measure_targets(frame, list(poses))
                rows.append([measurement[:5] for measurement in measurements.values()])
    finally:
        context.release()
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, np.round(rows, 4))
