"""OpenCV's trackers."""

import ctypes
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.module_digests import hash_file
from vptz.core.runtime.parameters import Range
from vptz.trackers.adapters.opencv_models import find_model_files
from vptz.trackers.common.image_ops import clip_to_image
from vptz.trackers.common.stabiliser import StabilisedAdapter


def find_installed_trackers() -> dict[str, Any]:
    """Return the tracker classes by name. A current class overrides its legacy version."""
    return {
        match[1]: getattr(module, match[0].removesuffix("_create"))
        for module in (getattr(cv2, "legacy", None), cv2)
        for name in dir(module)
        if (match := re.fullmatch(r"Tracker(\w+)_create", name))
    }


def _is_inside_image(box: Box, image: np.ndarray) -> bool:
    height, width = image.shape[:2]
    return 0 < box.x < box.x + box.w < width and 0 < box.y < box.y + box.h < height


@dataclass(kw_only=True)
class _OpenCvAdapter(StabilisedAdapter):
    """OpenCV needs an integer box inside the image, so it tracks the part that fits."""

    seed: Annotated[int, "seed of OpenCV's random number generators"] = 0
    # MIL hangs on a smaller box, and throws on one that leaves no room for negative samples.
    _min_side, _min_margin = 8, 16

    def create_tracker(self) -> Any:
        raise NotImplementedError

    def init_tracker(self, view: View, box: Box) -> None:
        cv2.setRNGSeed(self.seed)
        # MIL draws its features from the C library's generator, where 0 and 1 are the same seed.
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).srand(self.seed + 1)
        image = self._pad_image(view.image)
        height, width = image.shape[:2]
        x, y, w, h = clip_to_image(box, image, self._min_side)
        excess_width = max(0, w + self._min_margin - width)
        excess_height = max(0, h + self._min_margin - height)
        x, y = x + excess_width // 2, y + excess_height // 2
        w, h = w - excess_width, h - excess_height
        self._relative_box = Box((box.x - x) / w, (box.y - y) / h, box.w / w, box.h / h)
        self._tracker = self.create_tracker()
        self._tracker.init(image, (x, y, w, h))
        self._last_rect = Box(x, y, w, h)

    def update_tracker(self, view: View) -> Box | None:
        image = self._pad_image(view.image)
        try:
            found, (x, y, w, h) = self._tracker.update(image)
        except cv2.error as error:
            # Some trackers fail an assertion on their crop once the box has left the image.
            if "Assertion failed" not in str(error) or _is_inside_image(self._last_rect, image):
                raise
            found = False
        view.debug.number("found", found)
        if view.debug and hasattr(self._tracker, "getTrackingScore"):
            view.debug.number("score", self._tracker.getTrackingScore())
        if not found:
            return None
        self._last_rect = Box(x, y, w, h)
        view.debug.box("OpenCV's box", (x, y, w, h))
        relative = self._relative_box
        return Box(x + relative.x * w, y + relative.y * h, relative.w * w, relative.h * h)

    def _pad_image(self, image: np.ndarray) -> np.ndarray:
        min_size = self._min_side + self._min_margin
        bottom, right = (max(0, min_size - side) for side in image.shape[:2])
        if bottom or right:
            return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        return image


@dataclass(kw_only=True)
class Mil(_OpenCvAdapter):
    """Boosts Haar features on bags of samples (Babenko et al. 2009; OpenCV's code)."""

    search: Annotated[float, "search radius in pixels", Range(5, 200)] = 25.0

    def create_tracker(self) -> Any:
        parameters = cv2.TrackerMIL.Params()
        parameters.samplerSearchWinSize = self.search
        return cv2.TrackerMIL.create(parameters)

    def init_tracker(self, view: View, box: Box) -> None:
        super().init_tracker(view, box)
        self._last_box = box

    def update_tracker(self, view: View) -> Box | None:
        side = 2 * self.search
        view.debug.box("search window", Box.around(self._last_box.centre, side, side))
        box = super().update_tracker(view)
        self._last_box = box or self._last_box
        return box


@dataclass(kw_only=True)
class OpenCv(_OpenCvAdapter):
    """Any tracker in the installed OpenCV, with OpenCV's defaults."""

    target: str
    models: Annotated[str, "directory of a learned tracker's ONNX files, if not cached"] = "."

    def __post_init__(self) -> None:
        installed = find_installed_trackers()
        name = next((name for name in installed if name.lower() == self.target.lower()), None)
        if name is None:
            contrib_hint = (
                "; opencv-contrib-python, in place of opencv-python, adds CSRT, KCF and others"
            )
            raise InputError(
                f"opencv:{self.target} is not in OpenCV {cv2.__version__}; use one of "
                f"{', '.join(sorted(installed))}{'' if 'CSRT' in installed else contrib_hint}"
            )
        self._tracker_class = installed[name]
        self._model_files = find_model_files(name, self.models)
        self.runtime_versions = {
            Path(file).name: f"sha256:{hash_file(file)}" for file in self._model_files.values()
        }
        if name == "TLD":  # it crashes the process with smaller values
            self._min_side, self._min_margin = 20, 44
        try:
            self._validate_model()
        except cv2.error as error:
            files = " or ".join(self._model_files.values()) or "its model"
            raise InputError(
                f"opencv:{name} cannot load {files} ({' '.join(error.err.split())}); "
                "download it again"
            ) from None

    def _validate_model(self) -> None:
        """Run one update, because a wrong network loads successfully and fails only there."""
        tracker = self.create_tracker()
        if self._model_files:
            image = np.zeros((480, 640, 3), np.uint8)
            tracker.init(image, (290, 200, 60, 80))
            tracker.update(image)

    def create_tracker(self) -> Any:
        if not self._model_files:
            return self._tracker_class.create()
        parameters = self._tracker_class.Params()
        for name, path in self._model_files.items():
            setattr(parameters, name, path)
        return self._tracker_class.create(parameters)
