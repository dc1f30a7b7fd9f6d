"""YOLO detectors in ONNX files, run by ONNX Runtime."""

import ast
import contextlib
import os
from functools import cache
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.geometry import Box
from vptz.core.runtime.module_digests import hash_file
from vptz.trackers.learned.detection import MIN_SCORE, Detection
from vptz.trackers.learned.libraries import import_library, validate_device

Layout = Literal["auto", "yolov5", "yolov8", "end-to-end"]

DEFAULT_INPUT_SIZE = 640  # for a network with a dynamic input shape
NMS_OVERLAP = 0.6
MAX_END_TO_END_ROWS = 1000  # such exports have 100 or 300 rows; raw ones have thousands
PADDING_VALUE = 114  # YOLO's letterbox colour

_CUDA_PROVIDER, _CPU_PROVIDER = "CUDAExecutionProvider", "CPUExecutionProvider"
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxDetector:
    """The input is 1 x 3 x height x width, letterboxed RGB in [0, 1]."""

    def __init__(
        self, model: str, input_size: int = 0, device: str = "auto", layout: Layout = "auto"
    ) -> None:
        self._path, self._layout = get_absolute_path(model), layout
        device = _select_device(device)
        self._session, digest = load_onnx_model(self._path, device)
        self.runtime_versions = {model: f"sha256:{digest}", "device": device}
        self._input, *other_inputs = self._session.get_inputs()
        shape = self._input.shape
        is_image = len(shape) == 4 and shape[1] == 3 and self._input.type in _INPUT_TYPES
        if other_inputs or not is_image:
            raise InputError(
                f"{self._path}: a YOLO network has one float input of shape [1, 3, height, width], "
                f"got {self._input.type} {shape}; write a Detector for this network"
            )
        self._height, self._width = (
            side if isinstance(side, int) else input_size or DEFAULT_INPUT_SIZE
            for side in shape[2:]
        )
        if input_size and input_size != max(self._height, self._width):
            raise InputError(f"{self._path} has the fixed input shape {shape}; omit input_size")
        self._class_names = _read_class_names(self._session)
        self.detect(np.zeros((self._height, self._width, 3), np.uint8))  # validates the output

    def detect(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        scale = min(self._width / width, self._height / height)
        w, h = max(round(width * scale), 1), max(round(height * scale), 1)
        x, y = (self._width - w) // 2, (self._height - h) // 2
        padded = np.full((self._height, self._width, 3), PADDING_VALUE, np.uint8)
        padded[y : y + h, x : x + w] = cv2.resize(image, (w, h))
        blob = cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)
        try:
            feed = {self._input.name: blob.astype(_INPUT_TYPES[self._input.type], copy=False)}
            output = self._session.run(None, feed)[0]
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise InputError(
                f"{self._path} failed on an input of shape {list(blob.shape)} "
                f"({' '.join(str(error).split())}); check input_size and device"
            ) from None
        boxes, scores, classes = self._decode_output(np.asarray(output, np.float32))
        boxes = (boxes - (x, y, 0, 0)) * np.tile((width / w, height / h), 2)
        rows = zip(boxes.tolist(), scores.tolist(), classes.tolist(), strict=True)
        return [
            Detection(Box(*box), score, self._class_names.get(index, index))
            for box, score, index in rows
        ]

    def _decode_output(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes (x, y, w, h) in the network's input, the scores and the classes."""
        layout = self._get_layout(output.shape)
        rows = output[0].T if layout == "yolov8" else output[0]
        if layout == "end-to-end":
            rows = rows[rows[:, 4] >= MIN_SCORE]
            boxes = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
            return boxes, rows[:, 4], rows[:, 5].astype(int)
        class_scores = rows[:, 4:] if layout == "yolov8" else rows[:, 5:] * rows[:, 4:5]
        # Pose and segmentation networks have other columns after those of the classes.
        class_scores = class_scores[:, : len(self._class_names) or None]
        is_confident = class_scores.max(axis=1) >= MIN_SCORE
        rows, class_scores = rows[is_confident], class_scores[is_confident]
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
        scores, classes = class_scores.max(axis=1), class_scores.argmax(axis=1)
        kept = cv2.dnn.NMSBoxesBatched(
            boxes.tolist(), scores.tolist(), classes.tolist(), 0, NMS_OVERLAP
        )
        indices = np.array(kept, int)
        return boxes[indices], scores[indices], classes[indices]

    def _get_layout(self, shape: tuple[int, ...]) -> Layout:
        if len(shape) == 3:
            _, row_count, column_count = shape
            # In order of precedence.
            is_valid: dict[Layout, bool] = {
                "end-to-end": column_count == 6 and row_count <= MAX_END_TO_END_ROWS,
                "yolov8": row_count >= 5 and (row_count < column_count or self._layout != "auto"),
                "yolov5": column_count >= 6,
            }
            for layout in is_valid:
                if is_valid[layout] and self._layout in ("auto", layout):
                    return layout
        raise InputError(
            f"{self._path}: the output shape {list(shape)} does not match layout={self._layout}; "
            "expected [1, 4 + classes, N], [1, N, 5 + classes] or [1, N, 6]; write a Detector"
        )


@cache
def load_onnx_model(path: Path, device: str) -> tuple[Any, str]:
    """Return the inference session and the file's SHA-256."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path of model")
    onnxruntime = import_library("onnxruntime")
    options = onnxruntime.SessionOptions()
    # ONNX Runtime ignores this variable, by which a runtime limits its tracker to one thread.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 1)
    options.inter_op_num_threads = 1
    cuda = _CUDA_PROVIDER, {"device_id": int(device.partition(":")[2] or 0)}
    providers = [_CPU_PROVIDER] if device == "cpu" else [cuda, _CPU_PROVIDER]
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers)
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise InputError(
            f"{path} is not a valid ONNX model ({' '.join(str(error).split())}); export it again"
        ) from None
    if device != "cpu" and _CUDA_PROVIDER not in session.get_providers():
        raise InputError(f"ONNX Runtime cannot open device {device}; use device=cpu")
    return session, hash_file(path)


def _select_device(name: str) -> str:
    validate_device(name)
    has_cuda = _CUDA_PROVIDER in import_library("onnxruntime").get_available_providers()
    if name == "auto":
        return "cuda" if has_cuda else "cpu"
    if name == "mps" or (name != "cpu" and not has_cuda):
        raise InputError(
            f"ONNX Runtime has no device {name}; use device=cpu, or onnxruntime-gpu for CUDA"
        )
    return name


def _read_class_names(session: Any) -> dict[int, str]:
    """Ultralytics stores them in the metadata, as a Python literal."""
    with contextlib.suppress(KeyError, ValueError, SyntaxError, AttributeError):
        names = ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"])
        return {index: str(name) for index, name in names.items()}
    return {}
