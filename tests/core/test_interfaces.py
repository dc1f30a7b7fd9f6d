import pickle

import numpy as np
import pytest

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import DebugLayers


def test_disabled_layers_do_not_read_their_arguments():
    debug = DebugLayers()
    debug.box("box", None, "label")
    debug.labelled_boxes("boxes", None, 1)
    debug.text("text", "text", "position")
    debug.image("image", None, 1)
    assert debug == DebugLayers()


def test_boxes_and_texts_are_converted_to_plain_values():
    debug = DebugLayers(True)
    debug.labelled_boxes("set", np.arange(8).reshape(2, 4), ["a\0b\ud800", np.float32(0.12345)])
    debug.box("single", (1, 2, 3, 4), label=0)
    debug.text("state", ["lost"], np.array([3, 4]))
    debug = pickle.loads(pickle.dumps(debug))
    assert debug.box_sets == {
        "set": [(Box(0, 1, 2, 3), "a b "), (Box(4, 5, 6, 7), "0.123")],
        "single": [(Box(1, 2, 3, 4), "0")],
    }
    assert debug.texts == {"state": ("['lost']", (3, 4))}


def test_images_are_cropped_copied_and_scaled():
    debug, image = DebugLayers(True), np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    debug.image("crop", image, (-3, 1, 5, 100))
    debug.image("outside", image, (-9, -9, 5, 5))
    debug.image("float", [[-1, 0, 4, np.nan]])
    debug.image("constant", np.ones((1, 1)))
    debug.image("invalid", np.full((1, 1), np.inf))
    expected, image[:] = image[1:, :2].copy(), 0
    assert np.array_equal(debug.images["crop"], expected) and "outside" not in debug.images
    assert debug.images["float"].tolist() == [[[0] * 3, [51] * 3, [255] * 3, [0] * 3]]
    assert not debug.images["constant"].any() and not debug.images["invalid"].any()


def test_layer_sizes_are_bounded():
    debug = DebugLayers(True)
    debug.image("large", np.zeros((1024, 2048), np.uint8))
    debug.labelled_boxes("set", np.ones((600, 4)), ["x" * 100] * 600)
    for index in range(40):
        debug.text(f"text {index}", "x" * 2000)
    assert debug.images["large"].shape == (128, 256, 3)
    assert [len(label) for _, label in debug.box_sets["set"]] == [60] * 500
    assert [len(text) for text, _ in debug.texts.values()] == [1000] * 32


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("labelled_boxes", ([(1, 2, 3, 4)], []), "1 boxes and 0 labels"),
        ("labelled_boxes", ((1, 2, 3, 4),), "box must be 4 numbers, got 1"),
        ("box", ((1, 2, 3),), "box must be 4 numbers"),
        ("text", ("text", (1, 2, 3)), "position must be 2 numbers"),
        ("image", (np.zeros((3, 8, 8)),), r"got float64 of shape \(3, 8, 8\)"),
        ("image", (None,), "got object"),
    ],
)
def test_invalid_layer_is_rejected(method, arguments, message):
    with pytest.raises(InputError, match=f"debug layer 'name'.*{message}"):
        getattr(DebugLayers(True), method)("name", *arguments)
