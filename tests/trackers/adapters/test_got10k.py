"""The got10k adapter, tested against the real toolkit."""

import functools

import cv2
import numpy as np
import pytest
from got10k.trackers import IdentityTracker, Tracker

import vptz
from support.red_tracker import find_red
from support.synthetic_video import (
    make_slide_boxes,
    render_flat_frames,
    write_frames,
    write_scenario,
)
from support.synthetic_views import (
    REFERENCE_CAMERA,
    create_tracker,
    draw_target,
    make_view,
    measure_overlaps,
)
from vptz.core.geometry import Camera


class RedTracker(Tracker):
    """Applies exponential smoothing, so its outputs also depend on the initial box."""

    def __init__(self, keep=0.5):
        super().__init__(name="red")
        self.keep = keep

    def init(self, image, box):
        assert image.mode == "RGB"
        self.box = box

    def update(self, image):
        detection = find_red(np.array(image)[..., ::-1]) or [np.nan] * 4
        self.box = self.keep * self.box + (1 - self.keep) * np.array(detection)
        return self.box[None]


class NumpyTracker(RedTracker):
    def init(self, image, box):
        self.box = box + 0 * image.shape[0]


RED_TRACKER_NAME = f"got10k:{__file__}:RedTracker"


def test_outputs_equal_those_under_the_toolkit(tmp_path):
    boxes = make_slide_boxes(6)
    files = sorted(write_frames(tmp_path, render_flat_frames(boxes), "{}.png").glob("*.png"))
    expected, _ = RedTracker(keep=0.25).track(files, boxes[0])
    tracker = create_tracker(f"{RED_TRACKER_NAME}(keep=0.25)")
    first, *rest = (make_view(cv2.imread(str(file))) for file in files)
    tracker.start(first, tuple(boxes[0]))
    assert np.array_equal([tracker.update(view) for view in rest], expected[1:])


def test_nan_means_lost_and_numpy_images_are_supported():
    tracker = create_tracker(f"got10k:{__file__}:NumpyTracker(images=numpy)")
    tracker.start(make_view(draw_target((9, 9, 20, 20))), (9, 9, 20, 20))
    assert tracker.update(make_view(np.zeros((240, 320, 3), np.uint8))) is None


def test_stabilisation_compensates_for_a_pan():
    boxes, cameras = [(140, 100, 40, 40)] * 2, [REFERENCE_CAMERA, Camera(12, 0, 60, 320, 240)]
    identity = "got10k:got10k.trackers:IdentityTracker"
    assert measure_overlaps(create_tracker(identity), boxes, cameras) == [0]
    assert measure_overlaps(create_tracker(f"{identity}(stabilise=true)"), boxes, cameras)[0] > 0.9


def test_the_toolkits_own_tracker_runs_by_name_class_and_object(tmp_path):
    scene = write_scenario(tmp_path, frames=2, flat=True)
    rows = vptz.evaluate(scene, "got10k:got10k.trackers:IdentityTracker", jobs=1)
    rows += vptz.evaluate(scene, [IdentityTracker, IdentityTracker()], in_process=True)
    expected_overlap = 22 * 31 / (2 * 24 * 32 - 22 * 31)
    assert [row["overlap"] for row in rows] == pytest.approx([expected_overlap] * 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{RED_TRACKER_NAME}(speed=1)", "its parameters are keep"),
        ("got10k:support.red_tracker:Red", "leave out got10k:"),
        ("got10k:got10k.trackers:Absent", "no class Absent"),
    ],
)
def test_invalid_name_raises_input_error(name, message):
    with pytest.raises(vptz.InputError, match=message):
        create_tracker(name)


class SeededTracker(IdentityTracker):
    """Its overlap is 1 / (1 + seed) on a static target."""

    def __init__(self, seed=0):
        super().__init__()
        self.seed = seed

    def update(self, image):
        return self.box * [1, 1, 1, 1 + self.seed]


def test_a_seed_parameter_gets_the_run_seed(tmp_path):
    scene = write_scenario(tmp_path, flat=True, records=make_slide_boxes(2, step=(0, 0)))
    name = f"got10k:{__file__}:SeededTracker"
    trackers = {
        "name": name,
        "class": SeededTracker,
        "factory": lambda seed: SeededTracker(seed),
        "pinned name": f"{name}(seed=3)",
        "pinned partial": functools.partial(SeededTracker, seed=3),
    }
    rows = vptz.evaluate(scene, trackers, repeat=2, processing_delay=0, in_process=True)
    for label in trackers:
        actual = [row["overlap"] for row in rows if row["tracker"] == label]
        expected = [1 / 4, 1 / 4] if "pinned" in label else [1, 1 / 2]
        assert sorted(actual, reverse=True) == pytest.approx(expected), label
