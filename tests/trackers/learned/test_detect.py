"""Association and re-identification, with a detector that returns known boxes."""

import math

import numpy as np
import pytest

from support.synthetic_views import REFERENCE_CAMERA, create_tracker
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, Target
from vptz.core.interfaces import DebugLayers, View
from vptz.core.runtime.output_validation import InvalidOutputError
from vptz.trackers.learned.detection import Detection

RED, BLUE, GREEN = (30, 30, 200), (200, 60, 30), (40, 180, 40)
FRAME_RATE = 10


def make_object(pan, colours=(RED, BLUE), tilt=0, **fields):
    """An object of 4 x 10 degrees, with one colour on each of its upper and lower halves."""
    return Target.from_angles(pan, tilt, 4, 10), colours, fields


class ScriptedDetector:
    def detect(self, image):
        return self.detections


def track_objects(frames, cameras=None, initial_box=None, **arguments):
    """Yield the output, the tracker and the view for each frame after the first."""
    detector = ScriptedDetector()
    tracker = create_tracker("detect", model=detector, **arguments)
    for index, objects in enumerate(frames):
        camera = cameras[index] if cameras else REFERENCE_CAMERA
        image, detector.detections = np.full((240, 320, 3), 128, np.uint8), []
        for target, colours, fields in objects:
            if target.is_in_view(camera):
                x, y, w, h = np.maximum(np.round(box := target.project_box(camera)), 0).astype(int)
                image[y : y + h // 2, x : x + w], image[y + h // 2 : y + h, x : x + w] = colours
                detector.detections.append(Detection(box, **fields))
        detector.detections.reverse()
        view = View(image, index / FRAME_RATE, camera, debug=DebugLayers(True))
        if index:
            yield tracker.update(view), tracker, view
        else:
            tracker.start(view, initial_box or objects[0][0].project_box(camera))


def list_output_pans(frames, cameras=None, **arguments):
    outputs = track_objects(frames, cameras, **arguments)
    return [box and round(view.camera.to_direction(*box.centre)[0]) for box, _, view in outputs]


def test_identical_objects_keep_their_identities_when_they_cross():
    frames = [[make_object(pan), make_object(1 - pan)] for pan in range(-12, 13)]
    assert list_output_pans(frames) == list(range(-11, 13))


@pytest.mark.parametrize("tilt", [0, 50])
def test_camera_motion_across_the_seam_does_not_affect_association(tilt):
    pans = range(172, 190)
    frames = [[make_object(pan + shift, tilt=tilt) for shift in (0, 10, -10)] for pan in pans]
    # Each move puts another object at the target's previous pixels.
    cameras = [Camera(pan + 10 * (pan % 2), tilt, 60 - 10 * (pan % 3), 320, 240) for pan in pans]
    assert [pan % 360 for pan in list_output_pans(frames, cameras)] == list(pans[1:])


def test_an_identical_neighbour_is_not_taken_while_the_target_is_hidden():
    both = [make_object(0), make_object(6)]
    pans = list_output_pans([both] * 5 + [both[1:]] * 40 + [both] * 3, coast=0)
    assert pans[:44] == [0] * 4 + [None] * 40
    assert pans[-1] == 0


def test_prediction_is_reported_with_low_confidence_until_coast_expires():
    frames = [[make_object(pan)] for pan in range(10)] + [[]] * 5
    outputs = [(box, tracker.confidence) for box, tracker, _ in track_objects(frames, coast=0.35)]
    assert [confidence for _, confidence in outputs[-6:]] == [1, 0.3, 0.3, 0.3, 0, 0]
    assert REFERENCE_CAMERA.to_direction(*outputs[-3][0].centre)[0] == pytest.approx(12, abs=0.7)
    assert outputs[-2][0] is None


@pytest.mark.parametrize(
    "distractor", [{"colours": (BLUE, RED)}, {"colours": (RED, GREEN)}, {"label": "dog"}]
)
def test_lost_target_is_reidentified_elsewhere_and_a_distractor_is_not(distractor):
    other = make_object(0, **distractor)
    frames = [[make_object(0)]] * 3 + [[]] * 25 + [[other]] * 5 + [[other, make_object(-25)]] * 3
    pans = list_output_pans(frames, coast=0)
    assert pans[2:] == [None] * 31 + [-25, -25]


def test_embeddings_replace_colours():
    target, other = ({"embedding": np.array(values)} for values in ([3.0, 0.1], [0.1, 3.0]))
    returned = [make_object(0, **other), make_object(20, (GREEN, GREEN), **target)]
    frames = [[make_object(0, **target)]] * 3 + [[]] * 25 + [returned] * 3
    assert list_output_pans(frames)[-3:] == [None, 20, 20]


def test_reidentification_follows_a_gradual_change_of_appearance():
    embeddings = [np.array([math.cos(step / 5), math.sin(step / 5)]) for step in range(9)]
    frames = [[make_object(0, embedding=embedding)] for embedding in embeddings]
    frames += [[]] * 25 + [[make_object(20, embedding=embeddings[-1])]] * 2
    assert list_output_pans(frames)[-2:] == [None, 20]


def test_identity_switch_is_undone_when_the_target_returns():
    target, other = ({"embedding": np.array(values)} for values in ([1, 0], [0.6, 0.8]))
    frames = [[make_object(0, **target)]] * 3 + [[make_object(0, **other)]] * 6
    frames += [[make_object(0, **other), make_object(20, **target)]] * 3
    pans = list_output_pans(frames)
    assert (pans[7], pans[-1]) == (0, 20)


def test_low_score_continues_a_track_but_does_not_start_one():
    frames = [[make_object(0)]] * 2 + [[make_object(0, score=0.2), make_object(20, score=0.2)]] * 9
    *_, (box, tracker, view) = track_objects(frames)
    assert (tracker.confidence, view.debug.box_sets) == (0.2, {"tracks": [(box, "target: 0")]})


def test_part_of_a_detection_keeps_its_relative_position():
    x, y, w, h = make_object(0)[0].project_box(REFERENCE_CAMERA)
    frames = [[make_object(pan)] for pan in range(6)]
    *_, (box, _, _) = track_objects(frames, initial_box=Box(x + w / 4, y, w / 2, h / 4))
    x, y, w, h = make_object(5)[0].project_box(REFERENCE_CAMERA)
    assert box == pytest.approx((x + w / 4, y, w / 2, h / 4))


def test_target_that_is_missed_in_the_first_view_is_acquired_later():
    initial_box = make_object(0)[0].project_box(REFERENCE_CAMERA)
    frames = [[make_object(20)]] * 2 + [[make_object(20), make_object(1)]] * 2
    assert list_output_pans(frames, initial_box=initial_box) == [None, 1, 1]


@pytest.mark.parametrize("item", [(1, 2, 3, 4), ((1, 2, 3), 1), ((0, 0, math.nan, 1),), None])
def test_invalid_detection_is_reported(item):
    detector = ScriptedDetector()
    detector.detections = [item]
    view = View(np.zeros((240, 320, 3), np.uint8), 0, REFERENCE_CAMERA)
    with pytest.raises(InvalidOutputError, match="detect returned the item"):
        create_tracker("detect", model=detector).start(view, Box(0, 0, 9, 9))


def test_detector_class_is_loaded_from_a_file(tmp_path):
    (file := tmp_path / "my_detector.py").write_text(
        "class Mine:\n    def detect(self, image): return [((1, 2, 30, 40), 0.9, 'cat')]\n"
        "class Other: ...\n"
    )
    tracker = create_tracker("detect", model=f"{file}:Mine")
    view = View(np.zeros((240, 320, 3), np.uint8), 0, REFERENCE_CAMERA)
    tracker.start(view, Box(0, 0, 30, 40))
    assert (tracker.update(view), tracker.reuses_process) == ((1, 2, 30, 40), False)
    with pytest.raises(InputError, match="has no detect method"):
        create_tracker("detect", model=f"{file}:Other")
