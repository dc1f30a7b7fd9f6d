"""Object detectors of the transformers library, such as DETR and RT-DETR."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.trackers.learned import hub, libraries
from vptz.trackers.learned.detection import MIN_SCORE, Detection
from vptz.trackers.learned.libraries import import_library

_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_TIMM_RESNET_KEY = re.compile(
    r"(?<=conv_encoder\.model\.)(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)"
)


class HubDetector:
    def __init__(self, model: str, input_size: int = 0, device: str = "auto") -> None:
        self._torch = import_library("torch")
        self._device = libraries.select_torch_device(device)
        network, self._processor, versions = load_hub_model(model)
        self._network = network.to(self._device)
        self._processor_options = {}
        if input_size:
            size = dict(self._processor.size)
            scale = input_size / min(size.values())
            self._processor_options["size"] = {k: round(v * scale) for k, v in size.items()}
        self.runtime_versions = {
            **versions,
            "device": libraries.describe_torch_device(self._device),
        }

    def detect(self, image: np.ndarray) -> list[Detection]:
        inputs = self._processor(
            images=cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
            input_data_format="channels_last",
            return_tensors="pt",
            **self._processor_options,
        )
        with self._torch.inference_mode():
            [result] = self._processor.post_process_object_detection(
                self._network(**inputs.to(self._device)),
                threshold=MIN_SCORE,
                target_sizes=[image.shape[:2]],
            )
        names = self._network.config.id2label
        rows = zip(*(result[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
        return [
            Detection(Box(left, top, right - left, bottom - top), score, names.get(index, index))
            for (left, top, right, bottom), score, index in rows
        ]


@cache
def load_hub_model(model: str) -> tuple[Any, Any, dict[str, str]]:
    """Return the network on the CPU, its image processor, and the versions to record."""
    import_library("torch")
    transformers = import_library("transformers")
    directory, versions = hub.resolve_model(model)
    config = libraries.load_config(model, directory)
    model_class = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING.get(type(config), None)
    if model_class is None:
        raise InputError(f"{model} is not an object detector; use one such as {hub.DETR_MODEL}")
    weights = _convert_timm_resnet(config, directory)
    try:
        network = libraries.load_pretrained(
            model_class, model, None if weights else directory, config=config, state_dict=weights
        )
        processor = transformers.AutoImageProcessor.from_pretrained(
            directory, backend="pil", trust_remote_code=False
        )
    except ImportError as error:
        raise InputError(f"{model}: {' '.join(str(error).split())}") from None
    return network, processor, versions


def _convert_timm_resnet(config: Any, directory: Path) -> dict[str, Any] | None:
    """Replace a timm ResNet backbone in `config` by transformers' own, and return the weights.

    The networks are equal, and this one needs neither timm nor torchvision. Other backbones are
    left unchanged, and the result is None.
    """
    backbone = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if backbone is None or depths is None or backbone.output_stride:
        return None
    config.backbone_config = import_library("transformers").ResNetConfig(
        depths=depths, out_indices=list(backbone.out_indices)
    )
    weights = import_library("safetensors.torch").load_file(directory / hub.WEIGHTS_FILE)
    return {
        _TIMM_RESNET_KEY.sub(_rename_resnet_layer, key): tensor
        for key, tensor in weights.items()
        if not key.endswith("num_batches_tracked")
    }


def _rename_resnet_layer(match: re.Match[str]) -> str:
    stage, block, kind, number = match.groups()
    is_convolution = kind == "conv" or (kind, number) == ("downsample.", "0")
    operation = "convolution" if is_convolution else "normalization"
    if stage is None:
        return f"embedder.embedder.{operation}"
    layer = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
    return f"encoder.stages.{int(stage) - 1}.layers.{block}.{layer}.{operation}"
