"""Discovery of the directories that CVAT, Label Studio and YOLO tools export."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vptz.core.datasets import yolo
from vptz.core.datasets.scenario_builder import filter_videos, list_entries
from vptz.core.errors import InputError
from vptz.core.video.frame_files import is_image_name

SIGNATURE_BYTES = 2**16
# By suffix, a text near the start of an export.
SIGNATURES = {".xml": b"<annotations", ".json": b'"sequence"'}


class LabelledVideo(NamedTuple):
    name: str
    video_path: Path  # a video or a directory of frames
    label_path: Path


def find_labelled_videos(directory: Path, entries: dict[str, Path]) -> list[LabelledVideo]:
    """Return the footage in `directory` that an export in the same directory labels."""
    videos, image_directory = filter_videos(entries), entries.get("images")
    if not (videos or image_directory):
        return []
    labels: dict[Path, Path] = {}
    exports = list(filter(_has_signature, entries.values()))
    for path in exports:
        if path.suffix.lower() == ".json":
            from vptz.core.datasets.label_studio import filter_labelled_videos  # slow to import

            with suppress(InputError):  # another program's file
                labels |= dict.fromkeys(filter_labelled_videos(path, videos), path)
        elif namesakes := [video for video in videos if video.stem == path.stem]:
            labels[namesakes[0]] = path
        elif len(exports) == 1 and (len(videos) == 1 or image_directory):
            labels[image_directory or videos[0]] = path
    label_directory = entries.get("labels")
    if not labels and label_directory and label_directory.is_dir():
        if image_directory and image_directory.is_dir():
            return _find_yolo_subsets(directory.name, image_directory, label_directory)
        stems = {path.stem.rpartition("_")[0] for path in yolo.list_label_files(label_directory)}
        labelled = [video for video in videos if video.stem in stems]
        only_video = videos if len(videos) == 1 and stems else []
        labels = dict.fromkeys(labelled or only_video, label_directory)
    return [
        LabelledVideo(directory.name if video == image_directory else video.stem, video, path)
        for video, path in labels.items()
    ]


def _has_signature(path: Path) -> bool:
    signature = SIGNATURES.get(path.suffix.lower())
    if not (signature and path.is_file()):
        return False
    with path.open("rb") as file:
        return signature in file.read(SIGNATURE_BYTES).replace(b"\0", b"")  # also in UTF-16


def _find_yolo_subsets(name: str, images: Path, labels: Path) -> list[LabelledVideo]:
    entries = list_entries(images)
    if any(map(is_image_name, entries)):
        return [LabelledVideo(name, images, labels)]
    return [
        LabelledVideo(f"{name}-{subset.name}", subset, labels / subset.name)
        for subset in filter(Path.is_dir, entries.values())
    ]
