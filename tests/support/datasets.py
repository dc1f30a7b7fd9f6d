"""Writers of small datasets in third-party formats. OpenCV writes the LITIV files."""

import json
from pathlib import Path

import cv2
import numpy as np

from support.synthetic_video import render_flat_frames, render_panoramas, write_frames


def write_opencv_yaml(path, list_key, entries, flow=True, **settings):
    mode = cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY
    storage = cv2.FileStorage(".yml", mode)
    for key, value in settings.items():
        storage.write(key, value)
    storage.startWriteStruct(list_key, cv2.FILE_NODE_SEQ)
    for entry in entries:
        storage.startWriteStruct("", cv2.FILE_NODE_MAP | (cv2.FILE_NODE_FLOW if flow else 0))
        for key, value in entry.items():
            storage.write(key, value)
        storage.endWriteStruct()
    storage.endWriteStruct()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(storage.releaseAndGetString(), encoding="utf-8")
    return Path(path)


def write_litiv_ground_truth(path, records, frames=None, flow=True):
    entries = []
    for frame in range(len(records)) if frames is None else frames:
        pan, tilt, *angular_sizes = map(float, records[frame])
        width, height = (480 * np.tan(np.radians(angular_sizes) / 2)).tolist()
        angles = {"horizontalAngle": -pan, "verticalAngle": 90 - tilt}
        entries.append({"framePos": frame, "height": height, "width": width, **angles})
    camera = {"frameImageWidth": 640.0, "frameImageHeight": 480.0, "verticalFOV": 90.0}
    frame_count = float(len(records))
    return write_opencv_yaml(
        path, "basicGroundTruth", entries, flow, totalFrameNum=frame_count, **camera
    )


def make_litiv_test(name="red", scenario="scenario3", first=-1, last=10**6, **overrides):
    return {
        "test_name": name,
        "input_scenario_path": f"{scenario}/frames/{scenario}_%06d.jpg",
        "input_gtseq_path": f"{scenario}/gt/red.yml",
        "input_target_mask_path": f"{scenario}/target_masks/{name}.png",
        "init_frame_idx": first,
        "last_frame_idx": last,
        **overrides,
    }


def write_test_set(root, name, tests, flow=False):
    return write_opencv_yaml(Path(root) / "testsets" / f"{name}.yml", "test_set", tests, flow)


def write_litiv(root, records, scenario="scenario3"):
    directory = Path(root) / scenario
    write_frames(directory / "frames", render_panoramas(records), scenario + "_{:06d}.jpg")
    write_litiv_ground_truth(directory / "gt" / "red.yml", records)
    write_test_set(root, "all", [make_litiv_test(scenario=scenario)])
    return Path(root)


def write_360vot_labels(directory, records):
    keys = "clon", "clat", "fov_h", "fov_v"
    labels = {
        f"{frame:06d}.jpg": {
            "bfov": {**dict(zip(keys, map(float, record), strict=True)), "rotation": 0},
            "bbox": {"cx": 1, "cy": 2, "w": 3, "h": 4, "rotation": 0},
        }
        for frame, record in enumerate(records)
    }
    (Path(directory) / "label.json").write_text(json.dumps(labels, indent=1))


def write_360vot(directory, records):
    write_frames(Path(directory) / "image", render_panoramas(records))
    write_360vot_labels(directory, records)
    return Path(directory)


def write_otb(directory, boxes):
    """`boxes` count pixels from 0; the file counts them from 1."""
    write_frames(Path(directory) / "img", render_flat_frames(boxes), "{:04d}.jpg", first=1)
    np.savetxt(Path(directory) / "groundtruth_rect.txt", np.add(boxes, (1, 1, 0, 0)), "%g", ",")
    return Path(directory)
