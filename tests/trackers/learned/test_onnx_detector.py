import hashlib
import json

import cv2
import numpy as np
import pytest

from vptz.core.errors import InputError
from vptz.trackers.learned.onnx_detector import OnnxDetector

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

# In a 64 x 64 input: centre, size, class and score. The second is a duplicate of the first.
OBJECTS = [
    (20, 30, 10, 20, 1, 0.9),
    (21, 30, 10, 20, 1, 0.8),
    (20, 30, 10, 20, 0, 0.6),
    (50, 30, 8, 8, 2, 0.05),
]


def encode_objects(layout):
    if layout == "end-to-end":
        rows = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2, s, c) for x, y, w, h, c, s in OBJECTS]
        return np.delete(rows, 1, axis=0)[None]
    rows = [(*box, *np.eye(3)[label] * score) for *box, label, score in OBJECTS]
    rows = np.vstack([rows, np.zeros((80, 7))])
    if layout == "yolov8":
        return rows.T[None]
    return np.hstack([rows[:, :4], np.full((len(rows), 1), 0.95), rows[:, 4:] / 0.95])[None]


def write_model(path, output, input_shape=(1, 3, 64, 64), names=None):
    """The network returns `output` times the maximum of the input's first channel."""
    helper, float_type = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        helper.make_node("Gather", ["images", "zero"], ["red"], axis=1),
        helper.make_node("ReduceMax", ["red"], ["gain"], keepdims=0),
        helper.make_node("Mul", ["rows", "gain"], ["output"]),
    ]
    constants = {"zero": np.array(0, np.int64), "rows": output.astype(np.float32)}
    graph = helper.make_graph(
        nodes,
        "detector",
        [helper.make_tensor_value_info("images", float_type, input_shape)],
        [helper.make_tensor_value_info("output", float_type, output.shape)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {"names": repr(names)} if names else {})
    onnx.save(model, path)
    return str(path)


def make_red_image(width=256, height=128):
    return np.full((height, width, 3), (0, 0, 255), np.uint8)


@pytest.mark.parametrize("layout", ["yolov5", "yolov8", "end-to-end"])
def test_each_layout_is_recognised_and_mapped_through_the_letterbox(layout, tmp_path):
    model = write_model(tmp_path / "m.onnx", encode_objects(layout), names={0: "a", 1: "b", 2: "c"})
    # The scale is 1/4, with 16 rows of padding above the image.
    assert [item[:3] for item in OnnxDetector(model).detect(make_red_image())] == [
        (pytest.approx((60, 16, 40, 80)), pytest.approx(0.9), "b"),
        (pytest.approx((60, 16, 40, 80)), pytest.approx(0.6), "a"),
    ]


def test_columns_after_the_named_classes_are_not_scores(tmp_path):
    output = np.concatenate([encode_objects("yolov8"), np.full((1, 51, 84), 30)], axis=1)
    model = write_model(tmp_path / "pose.onnx", output, names={0: "a", 1: "b", 2: "c"})
    assert [item.label for item in OnnxDetector(model).detect(make_red_image())] == ["b", "a"]


def test_dynamic_input_takes_input_size(tmp_path):
    model = write_model(tmp_path / "m.onnx", encode_objects("yolov8"), ("n", 3, "h", "w"))
    box, _, label, _ = OnnxDetector(model, input_size=128).detect(make_red_image(128, 256))[0]
    assert (box, label) == (pytest.approx((-34, 40, 20, 40)), 1)
    assert OnnxDetector(model, input_size=64).detect(make_red_image(64, 64) // 20) == []


@pytest.mark.parametrize(
    ("output_shape", "input_shape", "arguments", "cause"),
    [
        ((1, 1000), (1, 3, 64, 64), {}, r"output shape \[1, 1000\]"),
        ((1, 84, 7), (1, 3, 64, 64), {"layout": "end-to-end"}, "layout=end-to-end"),
        ((1, 84, 7), (1, 64, 64, 3), {}, "one float input"),
        ((1, 84, 7), (1, 3, 64, 64), {"input_size": 320}, "fixed input shape"),
        ((1, 84, 7), (1, 3, 64, 64), {"device": "gpu"}, "device must be"),
    ],
)
def test_unsupported_network_is_rejected(output_shape, input_shape, arguments, cause, tmp_path):
    model = write_model(tmp_path / "m.onnx", np.zeros(output_shape), input_shape)
    with pytest.raises(InputError, match=cause):
        OnnxDetector(model, **arguments)


def test_missing_and_corrupt_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        OnnxDetector(str(tmp_path / "m.onnx"))
    (tmp_path / "m.onnx").write_text("<!DOCTYPE html>")
    with pytest.raises(InputError, match="not a valid ONNX model"):
        OnnxDetector(str(tmp_path / "m.onnx"))


@pytest.mark.slow
def test_run_records_its_model_and_replays_without_it(cli, tmp_path):
    model = tmp_path / "m.onnx"
    write_model(model, encode_objects("yolov8"))
    (tmp_path / "clip" / "img").mkdir(parents=True)
    for index in range(1, 5):
        cv2.imwrite(str(tmp_path / "clip" / "img" / f"{index:04}.png"), make_red_image())
    (tmp_path / "clip" / "groundtruth_rect.txt").write_text("61,17,40,80\n" * 4)
    arguments = "evaluate", "clip", "--tracker", "detect(model=m.onnx)", "--reuse"
    assert (result := cli(*arguments)).returncode == 0, result.stderr
    [run_file] = (tmp_path / "results").rglob("run.json")
    run, modification_time = json.loads(run_file.read_text()), run_file.stat().st_mtime_ns
    assert run["versions"]["m.onnx"] == f"sha256:{hashlib.sha256(model.read_bytes()).hexdigest()}"
    assert {"onnxruntime", "device", "numpy"} <= run["versions"].keys()
    assert "1 reused" in cli(*arguments).stdout
    assert run_file.stat().st_mtime_ns == modification_time
    model.unlink()
    result = cli("replay", run_file.parent, "-o", "replay.mp4")
    assert result.returncode == 0, result.stderr
    assert cv2.VideoCapture(str(tmp_path / "replay.mp4")).read()[0]
