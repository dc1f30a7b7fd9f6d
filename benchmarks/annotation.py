"""Mean overlap with dense ground truth of interpolated and tracker-filled key frames.

python benchmarks/annotation.py [SOURCE [KEY_FRAME_INTERVAL [SEQUENCE...]]]

Key frames are copied from the ground truth, so the results exclude annotator error.
"""

import sys

import numpy as np

from vptz.app.gui.annotation.annotator import DEFAULT_FILL_TRACKER
from vptz.app.gui.annotation.fill import find_interpolated_segments
from vptz.app.gui.annotation.fill_worker import FillTask, SegmentResult, run_fill_task
from vptz.app.gui.model.components import parse_component
from vptz.core.annotation.track import AnnotationTrack
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Camera
from vptz.core.scenario import SourceSpec


def compute_mean_overlap(track, ground_truth):
    """Measure overlap in a camera centred on the ground-truth box."""
    annotated, overlaps = track.to_sequence(), []
    for frame in ground_truth.frames:
        target = ground_truth.get_target(frame)
        camera = ground_truth.projection.flat_camera or Camera(*target.direction)
        box = annotated.get_target(frame).project_box(camera)
        overlaps.append(target.project_box(camera).compute_overlap(box) if box else 0.0)
    return np.mean(overlaps)


def main(source="demo", key_frame_interval="16", *names):
    scenario = open_scenarios(SourceSpec(source)).select_scenario()
    tracker = parse_component("tracker", DEFAULT_FILL_TRACKER)
    print(f"{'sequence':<16}{'frames':>7}{'keys':>6}{'interpolated':>14}{'filled':>8}")
    for ground_truth in (s for s in scenario.sequences if not names or s.name in names):
        interpolated = AnnotationTrack.create_empty(
            ground_truth.name, scenario.frame_source.timestamps, scenario.projection
        )
        for row in [*range(0, len(ground_truth.frames), int(key_frame_interval)), -1]:
            interpolated = interpolated.set_key_frame(
                ground_truth.frames[row], ground_truth.records[row]
            )
        filled = interpolated
        for event in run_fill_task(
            FillTask(scenario, tracker, find_interpolated_segments(interpolated))
        ):
            if isinstance(event, SegmentResult):
                filled = filled.set_tracked_boxes(event.frames, event.records, tracker.label)
        interpolated_overlap = compute_mean_overlap(interpolated, ground_truth)
        scores = f"{interpolated_overlap:14.2f}{compute_mean_overlap(filled, ground_truth):8.2f}"
        counts = f"{len(ground_truth.frames):7}{len(interpolated.key_frames):6}"
        print(f"{ground_truth.name:<16}{counts}{scores}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
