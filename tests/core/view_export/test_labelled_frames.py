"""The labels of a view, against projecting every target."""

from types import SimpleNamespace

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.view_export.labelled_frames import LabelledFrames
from vptz.core.view_export.target_boxes import project_target


def test_culling_drops_no_target_in_view():
    rng, count, label_count = np.random.default_rng(0), 2000, 0
    records = rng.uniform((-180, -90, 1, 1), (180, 90, 70, 70), (count, 4))
    sequence = TargetSequence("a", np.arange(count), records)
    scenario = SimpleNamespace(frame_source=SimpleNamespace(timestamps=np.arange(count)))
    source = LabelledFrames(scenario, [sequence])
    for frame, pose in enumerate(rng.uniform((-180, -90, 5), (180, 90, 140), (count, 3)).tolist()):
        target = project_target(sequence, frame, camera := Camera(*pose))
        expected = None if target.status == "in-view" and not target.clipped_box else ()
        if target.clipped_box and min(target.clipped_box[2:]) >= 1:
            expected, label_count = (target,), label_count + 1
        assert source.compute_labels(frame, camera) == expected
    assert label_count > count / 10
