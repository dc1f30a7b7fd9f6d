"""Writers of CVAT, Label Studio and YOLO labels. A track maps frame indices to (x, y, w, h)."""

import json
from pathlib import Path


def format_cvat_box(frame, box, outside=0, **attributes):
    x, y, w, h = box
    extra = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return (
        f'<box frame="{frame}" keyframe="1" outside="{outside}" occluded="0" xtl="{x}" ytl="{y}" '
        f'xbr="{x + w}" ybr="{y + h}" z_order="0"{extra}><attribute name="a">b</attribute></box>'
    )


def format_cvat(shapes_by_track, size=(96, 48), start=0, stop=19, step=""):
    tracks = "".join(
        f'<track id="{index}" label="person" source="manual">\n{shapes}\n</track>\n'
        for index, shapes in enumerate(shapes_by_track)
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version><meta><task>'
        f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>"
        f"<frame_filter>{step and f'step={step}'}</frame_filter></task><original_size>"
        f"<width>{size[0]}</width><height>{size[1]}</height></original_size></meta>\n"
        f"{tracks}</annotations>\n"
    )


def write_cvat(path, tracks, size=(96, 48), frame_count=20):
    def format_shapes(track):
        ends = {frame + 1: box for frame, box in track.items() if frame + 1 < frame_count}
        shapes = sorted((ends | track).items())
        return "\n".join(format_cvat_box(f, box, int(f not in track)) for f, box in shapes)

    Path(path).write_text(format_cvat(map(format_shapes, tracks), size, stop=frame_count - 1))
    return Path(path)


def make_label_studio_key(frame, box, enabled=True, size=(96, 48), rate=16, rotation=0):
    """`frame` counts from 1."""
    percentages = (100 * value / side for value, side in zip(box, size * 2, strict=True))
    values = dict(zip(("x", "y", "width", "height"), percentages, strict=True))
    return {"frame": frame, "enabled": enabled, "rotation": rotation, "time": frame / rate} | values


def make_label_studio_task(key_lists, video="clip.mp4", rate=16, duration=1.25, minimal=False):
    header = {"framesCount": round(duration * rate), "duration": duration, "labels": ["person"]}
    values = [header | {"sequence": keys} for keys in key_lists]
    data = {"video": f"/data/upload/1/0a1b2c3d-{video}"}
    if minimal:
        return {**data, "id": 1, "box": values, "annotator": 1}
    results = [{"id": f"r{i}", "type": "videorectangle", "value": v} for i, v in enumerate(values)]
    return {"id": 1, "data": data, "annotations": [{"was_cancelled": False, "result": results}]}


def write_label_studio(path, tracks, size=(96, 48), frame_count=20, minimal=False):
    key_lists = [
        [make_label_studio_key(f + 1, box, f + 1 in track, size) for f, box in track.items()]
        for track in tracks
    ]
    task = make_label_studio_task(key_lists, duration=frame_count / 16, minimal=minimal)
    Path(path).write_text(json.dumps([task], indent=1))
    return Path(path)


def write_yolo(
    directory, tracks, size=(96, 48), frame_count=20, name="clip_{}", first=1, row="0 {box} {id}"
):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for frame in range(frame_count):
        lines = []
        for identity, track in enumerate(tracks, 1):
            if frame in track:
                x, y, w, h = track[frame]
                values = (x + w / 2) / size[0], (y + h / 2) / size[1], w / size[0], h / size[1]
                lines.append(row.format(box=" ".join(map(str, values)), id=identity) + "\n")
        Path(directory, f"{name.format(frame + first)}.txt").write_text("".join(lines))
    return Path(directory)
