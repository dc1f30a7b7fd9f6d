from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from support.synthetic_views import create_tracker, draw_target, make_view
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.trackers.adapters.opencv_models import MODELS


def test_tracker_name_is_case_insensitive():
    assert isinstance(create_tracker("opencv:mil").create_tracker(), cv2.TrackerMIL)


def test_an_unknown_name_lists_those_installed():
    with pytest.raises(InputError, match=r"opencv:Nothing is not in OpenCV.*MIL, .*Vit"):
        create_tracker("opencv:Nothing")


def test_partly_outside_box_keeps_its_size_and_position():
    tracker, box = create_tracker("mil"), Box(-20.5, 90, 60.5, 50)
    view = make_view(draw_target((0, 90, 40, 50)))
    tracker.start(view, box)
    assert tracker.update(view) == pytest.approx(box, abs=3)


@pytest.mark.parametrize("name", MODELS)
def test_a_missing_model_is_named_with_its_source(name, tmp_path):
    *present, missing = (file.name for file in MODELS[name].values())
    for file in present:
        (tmp_path / file).touch()
    with pytest.raises(InputError, match=f"needs {missing} in .*vptz models download.*https://"):
        create_tracker(f"opencv:{name}", models=str(tmp_path))


@pytest.mark.parametrize("name", MODELS)
def test_html_file_saved_as_a_model_is_rejected(name, tmp_path):
    for file in MODELS[name].values():
        (tmp_path / file.name).write_text("<!DOCTYPE html>")
    with pytest.raises(InputError, match=r"cannot load .*\.onnx.*download it again"):
        create_tracker(f"opencv:{name}", models=str(tmp_path))


def test_wrong_network_with_the_expected_name_is_rejected(tmp_path):
    one_relu = (
        "08073a410a130a0874656d706c617465120179220452656c751201675a160a0874656d706c617465120a0a08"
        "080112040a020801620f0a0179120a0a08080112040a02080142040a00100b"
    )
    path = tmp_path / MODELS["Vit"]["net"].name
    path.write_bytes(bytes.fromhex(one_relu))
    assert not cv2.dnn.readNet(str(path)).empty()
    with pytest.raises(InputError, match=r"cannot load .*\.onnx.*download it again"):
        create_tracker("opencv:Vit", models=str(tmp_path))


def test_mil_publishes_its_search_window():
    tracker = create_tracker("mil(search=8)")
    tracker.start(make_view(draw_target((100, 90, 40, 50))), Box(100, 90, 40, 50))
    last = tracker.update(make_view(draw_target((105, 90, 40, 50))))
    tracker.update(view := make_view(draw_target((110, 90, 40, 50)), debug=True))
    assert view.debug.boxes["search window"] == Box.around(last.centre, 16, 16)


@pytest.mark.parametrize(
    ("last_box", "is_assertion", "is_lost"),
    [
        ((-30, 90, 40, 50), True, True),
        ((100, 90, 40, 50), True, False),
        ((-30, 90, 40, 50), False, False),
    ],
)
def test_an_error_means_lost_only_after_the_box_left_the_image(last_box, is_assertion, is_lost):
    with pytest.raises(cv2.error) as empty_crop:
        cv2.resize(np.zeros((0, 0), np.uint8), (8, 8))
    error = empty_crop.value if is_assertion else cv2.error("(-4:Insufficient memory)")
    tracker, view = create_tracker("opencv:MIL"), make_view(draw_target((100, 90, 40, 50)))
    tracker.create_tracker = lambda: Mock(update=Mock(side_effect=[(True, last_box), error]))
    tracker.start(view, Box(100, 90, 40, 50))
    assert tracker.update(view) == pytest.approx(last_box)
    if is_lost:
        assert tracker.update(view) is None
    else:
        with pytest.raises(cv2.error):
            tracker.update(view)
