"""The ONNX files of OpenCV's learned trackers, as their makers publish them."""

from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.trackers.learned.downloads import PublishedFile

_NANO = (
    "https://raw.githubusercontent.com/HonglinChu/SiamTrackers/"
    "248663fde6bf7c40190cf10ee396d5662919ecd3/NanoTrack/models/nanotrackv2"
)
_ZOO = "https://media.githubusercontent.com/media/opencv/opencv_zoo"
_VIT = f"{_ZOO}/47534e27c9851bb1128ccc0102f1145e27f23f98/models/object_tracking_vittrack"
_DASIAMRPN = f"{_ZOO}/fef72f8fa7c52eaf116d3df358d24e6e959ada0e/models/object_tracking_dasiamrpn"

REPOSITORIES = {
    "Nano": "https://github.com/HonglinChu/SiamTrackers",
    **dict.fromkeys(["Vit", "DaSiamRPN"], "https://github.com/opencv/opencv_zoo"),
}
# For each tracker, the file for each of OpenCV's parameters.
MODELS = {
    "Nano": {
        "backbone": PublishedFile(
            "nanotrack_backbone_sim.onnx",
            f"{_NANO}/nanotrack_backbone_sim.onnx",
            1_056_849,
            "530bdd0cd00f19afab79a863e71ba71e3312395a5dc9151af675082bdaaa2fc4",
        ),
        "neckhead": PublishedFile(
            "nanotrack_head_sim.onnx",
            f"{_NANO}/nanotrack_head_sim.onnx",
            726_198,
            "0d8c0637be849f092cc7236cae02e55c8b9455ebe37ba50601d6115db4247cd9",
        ),
    },
    "Vit": {
        "net": PublishedFile(
            "object_tracking_vittrack_2023sep.onnx",
            f"{_VIT}/object_tracking_vittrack_2023sep.onnx",
            714_726,
            "2990f0b7cd44d92afa48cd97db6de7be113fc1d9594fddb74e2725c10478e91d",
        ),
    },
    "DaSiamRPN": {
        "model": PublishedFile(
            "dasiamrpn_model.onnx",
            f"{_DASIAMRPN}/object_tracking_dasiamrpn_model_2021nov.onnx",
            91_040_894,
            "e88370b85cbad914a5eb414d9d9e0820f87fd0cd89b65205a766174206c35719",
        ),
        "kernel_cls1": PublishedFile(
            "dasiamrpn_kernel_cls1.onnx",
            f"{_DASIAMRPN}/object_tracking_dasiamrpn_kernel_cls1_2021nov.onnx",
            23_603_598,
            "d85b03e2aeded6cc9be945dfdc3ed6b8f4151f101e485037b6c5d5b36a6c4204",
        ),
        "kernel_r1": PublishedFile(
            "dasiamrpn_kernel_r1.onnx",
            f"{_DASIAMRPN}/object_tracking_dasiamrpn_kernel_r1_2021nov.onnx",
            47_206_788,
            "082c85d231b88b97a1b2a50e73b640a332c5d98d7c1d80b5da9ab534fa7a9e5b",
        ),
    },
}


def find_model_files(name: str, directory: str) -> dict[str, str]:
    """Return the model path for each of a learned tracker's parameters; empty for others.

    The default `directory`, which is the working directory, falls back to the cache.
    """
    files, model_directory = MODELS.get(name, {}), get_absolute_path(directory)
    missing = [file for file in files.values() if not (model_directory / file.name).is_file()]
    if not missing:
        return {parameter: str(model_directory / file.name) for parameter, file in files.items()}
    command = f"run `vptz models download opencv:{name}`"
    if Path(directory) != Path():
        raise InputError(
            f"opencv:{name} needs {' and '.join(file.name for file in missing)} in "
            f"{model_directory}; {command} and omit models, or download {missing[0].url}"
        )
    if not all(file.is_cached() for file in files.values()):
        raise InputError(
            f"the model of opencv:{name} is not in the cache, or is corrupt; {command}, "
            f"or use opencv:{name}(models=DIRECTORY)"
        )
    return {parameter: str(file.cache_path) for parameter, file in files.items()}
