"""SAM 2 as a streaming single-object tracker."""

from functools import cache
from typing import Annotated, Any, Literal

import cv2
import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import View
from vptz.trackers.common.image_ops import clip_to_image
from vptz.trackers.learned import hub, libraries
from vptz.trackers.learned.libraries import Device, import_library

NATIVE_INPUT_SIZE = 1024
MIN_COMPONENT_FRACTION = 0.1  # of the largest component's area; smaller components are noise

_RGB_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_RGB_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_CORNER_LABELS = 2, 3  # SAM 2 encodes a box as its top-left and bottom-right points


class Sam2:
    """Segments the target in each view (SAM 2, Ravi et al. 2024; needs the learned extra)."""

    reuses_process = True

    def __init__(
        self,
        model: Annotated[str, "Hugging Face name, or a directory"] = hub.SAM2_MODEL,
        input_size: Annotated[
            Literal[256, 512, 768, 1024], "side of the network's input; smaller is faster"
        ] = 1024,
        device: Device = "auto",
    ) -> None:
        self._torch = import_library("torch")
        self._device = libraries.select_torch_device(device)
        network, versions = _load_network(model, input_size)
        needs_warm_up = network.device.type == "cpu" != self._device.type
        self._network = network.to(self._device)
        self.runtime_versions = {
            **versions,
            "device": libraries.describe_torch_device(self._device),
        }
        self.confidence = 1.0
        if needs_warm_up:
            self._warm_up_gpu()

    @staticmethod
    def preload_model(model: str = hub.SAM2_MODEL, input_size: int = NATIVE_INPUT_SIZE) -> None:
        _load_network(model, input_size)

    def start(self, view: View, box: Box) -> None:
        torch, size = self._torch, self._network.config.image_size
        self._session = import_library("transformers").Sam2VideoInferenceSession(
            inference_device=self._device,
            inference_state_device=self._device,
            video_storage_device=self._device,
            dtype=torch.float32,
        )
        self._frame_index = 0
        object_index = self._session.obj_id_to_idx(0)
        if view.mask is not None and view.mask.any():
            mask = cv2.resize(view.mask, (size, size)) > 127
            self._session.add_mask_inputs(object_index, 0, torch.from_numpy(mask)[None, None])
        else:
            x, y, w, h = clip_to_image(box, view.image)
            corners = np.array([[x, y], [x + w, y + h]]) * size / view.image.shape[1::-1]
            prompt = {
                "point_coords": torch.tensor(corners, dtype=torch.float32)[None, None],
                "point_labels": torch.tensor(_CORNER_LABELS, dtype=torch.int32)[None, None],
            }
            self._session.add_point_inputs(object_index, 0, prompt)
        self._session.obj_with_new_inputs = [0]
        self._segment_view(view)

    def update(self, view: View) -> Box | None:
        self._frame_index += 1
        return compute_mask_box(self._segment_view(view))

    def _segment_view(self, view: View) -> np.ndarray:
        """Return the target's mask, which is empty if the network reports it as absent."""
        torch, size = self._torch, self._network.config.image_size
        is_shrinking = min(view.image.shape[:2]) > size
        interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
        bgr = cv2.resize(view.image, (size, size), interpolation=interpolation)
        rgb = (cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB) - _RGB_MEAN) / _RGB_STD
        frame = torch.from_numpy(rgb).permute(2, 0, 1).contiguous()
        output = self._network(self._session, frame_idx=self._frame_index, frame=frame)
        self._discard_old_frames()
        # Copying to the CPU waits for the GPU, so the caller's timing includes all of its work.
        logits = output.pred_masks.squeeze().float().cpu().numpy()
        self.confidence = output.object_score_logits.sigmoid().item()
        mask = cv2.resize(logits, view.image.shape[1::-1]) > 0
        view.debug.heatmap("mask", mask)
        view.debug.number("object score", self.confidence)
        return mask

    def _discard_old_frames(self) -> None:
        """The session keeps every frame, but the network reads only the first and the latest."""
        expired_index = self._frame_index - self._get_history_length()
        self._session.processed_frames.clear()
        self._session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(expired_index, None)
        self._session.frames_tracked_per_obj[0].pop(expired_index, None)

    def _get_history_length(self) -> int:
        config = self._network.config
        return max(config.num_maskmem, config.max_object_pointers_in_encoder)

    def _warm_up_gpu(self) -> None:
        """The first use of each tensor shape loads kernels, and shapes vary with the history."""
        view = View(np.zeros((480, 640, 3), np.uint8), 0.0, Camera())
        self.start(view, Box(280, 200, 80, 80))
        for _ in range(self._get_history_length() + 1):
            self.update(view)


def compute_mask_box(mask: np.ndarray) -> Box | None:
    """Return the bounding box of the large connected components of the boolean `mask`."""
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    if not len(stats):
        return None
    areas = stats[:, cv2.CC_STAT_AREA]
    x, y, w, h = stats[areas >= MIN_COMPONENT_FRACTION * areas.max(), :4].T.astype(float)
    return Box(*map(float, (x.min(), y.min(), (x + w).max() - x.min(), (y + h).max() - y.min())))


@cache
def _load_network(model: str, input_size: int) -> tuple[Any, dict[str, str]]:
    import_library("torch")
    model_class = import_library("transformers").Sam2VideoModel
    directory, versions = hub.resolve_model(model)
    config = libraries.load_config(model, directory)
    if config.model_type != "sam2_video":
        raise InputError(f"{model} is not a SAM 2 video model; use one such as {hub.SAM2_MODEL}")
    config.image_size = config.prompt_encoder_config.image_size = input_size
    config.memory_attention_rope_feat_sizes = [input_size // 16] * 2
    config.vision_config.backbone_feature_sizes = [[input_size // step] * 2 for step in (4, 8, 16)]
    return libraries.load_pretrained(model_class, model, directory, config=config), versions
