"""Generate a scenario directory from a scene and a seed, atomically and in parallel."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.processes.pool import stream_jobs
from vptz.core.processes.system_limits import get_usable_core_count
from vptz.core.rendering.context import create_headless_context
from vptz.core.synthetic import GENERATOR_VERSION
from vptz.core.synthetic.encoding import (
    KEYFRAME_INTERVAL,
    SegmentEncoder,
    SensorModel,
    concatenate_segments,
)
from vptz.core.synthetic.ground_truth import TargetMeasurement, TargetMeasurer, write_annotations
from vptz.core.synthetic.scene_renderer import SceneRenderer
from vptz.core.synthetic.schema import SceneSpec
from vptz.core.synthetic.staging import create_staging_directory
from vptz.core.synthetic.world import SyntheticWorld

MAX_WORKERS = 4  # each worker bakes its own copy of the background
# The workers occupy all cores, so additional threads would only contend.
WORKER_ENVIRONMENT = {"LP_NUM_THREADS": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class VideoSegment(NamedTuple):
    """The job of one worker process."""

    scene: SceneSpec
    seed: int
    frames: range
    path: Path


def generate_scenario(
    scene: SceneSpec, seed: int, directory: Path, progress: Callable[[float], None]
) -> list[str]:
    """Write a scenario to `directory`, and return the sequences omitted for occlusion.

    `directory` must be new or empty. `progress` gets the completed fraction; raise to cancel.
    """
    with create_staging_directory(directory) as staging_directory:
        frame_measurements = _write_video(scene, seed, staging_directory, progress)
        header_comment = f"Made by vptz generate (generator {GENERATOR_VERSION}), with seed {seed}."
        return write_annotations(scene, frame_measurements, staging_directory, header_comment)


def _write_video(
    scene: SceneSpec, seed: int, directory: Path, progress: Callable[[float], None]
) -> list[dict[int, TargetMeasurement]]:
    # Segments start on keyframes, so the decoded frames do not depend on the worker count.
    keyframes = range(0, scene.frame_count, KEYFRAME_INTERVAL)
    worker_count = min(MAX_WORKERS, get_usable_core_count(), len(keyframes))
    starts = [keyframes[len(keyframes) * index // worker_count] for index in range(worker_count)]
    segments = [
        VideoSegment(scene, seed, range(start, end), directory / f"segment-{start}.mp4")
        for start, end in itertools.pairwise([*starts, scene.frame_count])
    ]
    measurements: list[list[dict[int, TargetMeasurement]]] = [[] for _ in segments]
    progress(0)
    results = stream_jobs(render_segment, segments, worker_count, WORKER_ENVIRONMENT)
    with contextlib.closing(results):
        for completed_count, (segment_index, frame_measurements) in enumerate(results, 1):
            measurements[segment_index].append(frame_measurements)
            progress(completed_count / scene.frame_count)
    concatenate_segments([segment.path for segment in segments], directory / "video.mp4", scene.fps)
    for segment in segments:
        segment.path.unlink()
    return list(itertools.chain(*measurements))


def render_segment(segment: VideoSegment) -> Iterator[dict[int, TargetMeasurement]]:
    """Render and encode `segment` in a worker process, yielding each frame's measurements."""
    scene = segment.scene
    cv2.setNumThreads(1)
    world = SyntheticWorld(scene, segment.seed)
    context = create_headless_context()
    with context:
        renderer = SceneRenderer(context, world)
        sensor = SensorModel(renderer, scene, world.create_rng("grain"))
        measurer = TargetMeasurer(world, renderer)
        times = np.array(segment.frames) / scene.fps
        encoder = SegmentEncoder(segment.path, scene)
        actor_poses = [actor.iter_poses(times, scene.shutter) for actor in world.actors]
        for frame, *poses in zip(segment.frames, *actor_poses, strict=True):
            renderer.render_frame(poses)
            encoder.write_frame(sensor.capture_frame(world.create_rng(f"frame {frame}")))
            yield measurer.measure_targets(frame, poses)
        encoder.close()
    context.release()
