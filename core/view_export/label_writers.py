"""Writers of COCO and YOLO labels. Views are keyed by the image's path in the output directory."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from vptz.core.view_export.labelled_frames import TRAIN, VALIDATION, LabelledFrames, PlannedView
from vptz.core.view_export.target_boxes import TargetBox

DEFAULT_CLASS = "target"


@dataclass(frozen=True)
class ClassList:
    indices: dict[str, int]  # by class name, from 0
    is_per_target: bool

    @classmethod
    def from_sources(cls, sources: list[LabelledFrames], is_per_target: bool) -> "ClassList":
        names = {
            sequence.name if is_per_target else sequence.category or DEFAULT_CLASS
            for source in sources
            for sequence in source.sequences
        }
        return cls({name: index for index, name in enumerate(sorted(names))}, is_per_target)

    def get_index(self, label: TargetBox) -> int:
        return self.indices[label.name if self.is_per_target else label.category or DEFAULT_CLASS]


def write_coco(directory: Path, views: Mapping[str, PlannedView], classes: ClassList) -> None:
    (directory / "annotations").mkdir()
    categories = [{"id": index + 1, "name": name} for name, index in classes.indices.items()]
    for split in {view.split for view in views.values()}:
        images, annotations = [], list[dict[str, Any]]()
        for image_id, (image_path, view) in enumerate(views.items(), 1):
            if view.split != split:
                continue
            size = {"width": view.camera.width, "height": view.camera.height}
            images.append({"id": image_id, "file_name": PurePosixPath(image_path).name, **size})
            for label in view.labels:
                keys = {"id": len(annotations) + 1, "image_id": image_id}
                annotations.append(keys | _describe_label(label, classes))
        document = {
            "info": {"description": f"Views exported by vptz: {split}"},
            "licenses": [],
            "categories": categories,
            "images": images,
            "annotations": annotations,
        }
        (directory / "annotations" / f"instances_{split}.json").write_text(json.dumps(document))


def _describe_label(label: TargetBox, classes: ClassList) -> dict[str, Any]:
    assert label.clipped_box
    (left, top), _, (right, bottom), _ = label.clipped_box.corners
    left, top, right, bottom = (round(value, 2) for value in (left, top, right, bottom))
    return {
        "category_id": classes.get_index(label) + 1,
        "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
        "area": round(label.clipped_box.area, 2),
        "iscrowd": 0,
        "segmentation": [],
        "target": label.name,
        "visible_fraction": round(label.visible_fraction, 3),
    }


def write_yolo(directory: Path, views: Mapping[str, PlannedView], classes: ClassList) -> None:
    splits = {view.split for view in views.values()}
    for split in splits:
        (directory / "labels" / split).mkdir(parents=True)
    for image_path, view in views.items():
        rows, size = [], (view.camera.width, view.camera.height)
        for label in view.labels:
            box = label.clipped_box
            assert box
            values = zip((*box.centre, box.w, box.h), size * 2, strict=True)
            numbers = " ".join(f"{value / side:.6f}" for value, side in values)
            rows.append(f"{classes.get_index(label)} {numbers}\n")
        path = directory / "labels" / view.split / f"{PurePosixPath(image_path).stem}.txt"
        path.write_bytes("".join(rows).encode())
    # Without a `path` key, Ultralytics resolves the directories against this file.
    lines = [f"{split}: images/{split}" for split in (TRAIN, VALIDATION) if split in splits]
    lines.append("names:")
    for name, index in classes.indices.items():  # a JSON string is also a YAML string
        lines.append(f"  {index}: {json.dumps(name, ensure_ascii=not name.isprintable())}")
    (directory / "data.yaml").write_bytes("\n".join([*lines, ""]).encode())
