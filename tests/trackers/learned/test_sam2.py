import numpy as np
import pytest

from support.synthetic_views import create_tracker, draw_target, make_view
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.trackers.learned import hub
from vptz.trackers.learned.sam2 import compute_mask_box

SMALL_SAM2 = "sam2(input_size=256)"


@pytest.fixture
def learned_extra():
    pytest.importorskip("torch")
    pytest.importorskip("transformers")


def test_box_spans_the_large_components_of_a_mask():
    mask = np.zeros((60, 80), bool)
    assert compute_mask_box(mask) is None
    mask[10:20, 30:40] = mask[25:30, 32:45] = mask[55:57, 0:2] = True
    assert compute_mask_box(mask) == (30, 10, 15, 20)


@pytest.mark.slow
@pytest.mark.usefixtures("learned_extra")
def test_target_is_segmented_lost_and_found_with_bounded_memory():
    tracker, history_sizes = create_tracker(SMALL_SAM2), []
    boxes = [Box(60 + 8 * step, 70 + step, 50, 70) for step in range(20)]
    tracker.start(make_view(draw_target(boxes[0])), boxes[0])
    for step, box in enumerate(boxes[1:], 1):
        image = draw_target(box)
        if is_hidden := step == 10:
            image[:] = 128
        output = tracker.update(view := make_view(image, debug=True))
        mask, _ = view.debug.heatmaps["mask"]
        if is_hidden:
            assert (output, mask.any()) == (None, False)
        else:
            assert output.compute_overlap(box) > 0.85
            assert mask[box.y : box.y + box.h, box.x : box.x + box.w].mean() > 0.85
        assert (tracker.confidence < 0.5) == is_hidden
        history_sizes.append(len(tracker._session.output_dict_per_obj[0]["non_cond_frame_outputs"]))
    assert (history_sizes[-3:], tracker._session.num_frames) == ([16] * 3, 0)


@pytest.mark.slow
@pytest.mark.usefixtures("learned_extra")
def test_trackers_share_the_network_and_no_state():
    first, second = create_tracker(SMALL_SAM2), create_tracker(SMALL_SAM2)
    box, moved = Box(60, 70, 50, 70), Box(70, 70, 50, 70)
    first.start(make_view(draw_target(box)), box)
    expected = first.update(make_view(draw_target(moved))), first.confidence
    masked_view = make_view(draw_target(box))
    masked_view.mask = np.zeros((240, 320), np.uint8)
    masked_view.mask[70:140, 60:110] = 255
    second.start(masked_view, Box(0, 0, 320, 240))
    assert second.update(make_view(draw_target(moved))).compute_overlap(moved) > 0.85
    second.start(make_view(draw_target(box)), box)
    assert (second.update(make_view(draw_target(moved))), second.confidence) == expected
    assert first._network is second._network
    assert hub.PINNED_MODELS[hub.SAM2_MODEL].revision in first.runtime_versions[hub.SAM2_MODEL]


@pytest.mark.slow
@pytest.mark.usefixtures("learned_extra")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"sam2(model={hub.DETR_MODEL})", "not a SAM 2 video model"),
        (f"detect(model={hub.SAM2_MODEL})", "not an object detector"),
        ("sam2(model=/no/such/directory)", "does not exist"),
        ('sam2(device="cuda:9")', "has no device cuda:9"),
    ],
)
def test_wrong_model_or_device_is_rejected(name, cause):
    with pytest.raises(InputError, match=cause):
        create_tracker(name)
