"""Compare frame reading with decoding alone, and time opening long videos and ground truth."""

import json
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
from clips import FPS, shift_packet
from harness import decode_frames, measure_min_times, print_measurement, run_vptz

from vptz.core.datasets.ground_truth_files import read_ground_truth
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.loader import open_frame_source

LITIV_HEADER = "%YAML:1.0\nframeImageHeight: 480.\nverticalFOV: 90.\nbasicGroundTruth:\n"
LITIV_ROW = "   - {{ framePos:{}, height:62, width:74, horizontalAngle:1.5, verticalAngle:97.7 }}\n"
GROUND_TRUTH_FORMATS = {  # the header and the row template, by file name
    "vptz.csv": ("frame,pan,tilt,width,height\n", "{},10.5,5.25,9.5,20\n"),
    "litiv.yml": (LITIV_HEADER, LITIV_ROW),
    "mot.txt": ("", "{},1,258,219,32.913,88.702,1,-1,-1,-1\n"),
}


def make_texture(width: int, height: int) -> np.ndarray:
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


def write_video(path: Path, image: np.ndarray, frame_count: int) -> Path:
    """Encode one second, and repeat its packets."""
    with av.open(str(path), "w") as container:
        height, width = image.shape[:2]
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = width, height
        packets = []
        for index in range(FPS):
            packets += stream.encode(av.VideoFrame.from_ndarray(np.roll(image, index, 1), "bgr24"))
        packets += stream.encode()
        for index, packet in enumerate(islice(cycle(packets), frame_count)):
            container.mux(shift_packet(packet, index // FPS * FPS))
    return path


def write_jpegs(directory: Path, image: np.ndarray, frame_count: int) -> Path:
    directory.mkdir()
    content = cv2.imencode(".jpg", image)[1].tobytes()
    for index in range(frame_count):
        (directory / f"{index:06d}.jpg").write_bytes(content)
    return directory


def read_all_frames(path: Path) -> None:
    with FrameReader(open_frame_source(path)) as reader:
        for frame in range(len(reader.frame_source.timestamps)):
            reader.read_frame(frame)


def measure_frame_reading(directory: Path) -> None:
    video = write_video(directory / "4k.mp4", make_texture(3840, 1920), 90)
    jpegs = write_jpegs(directory / "jpeg", make_texture(3500, 1750), 30)
    for label, path in ("90 frames of 3840x1920 H.264", video), ("30 JPEGs of 3500x1750", jpegs):
        read_time, decode_time = measure_min_times(
            2, partial(read_all_frames, path), partial(decode_frames, path)
        )
        print_measurement(f"read {label}", read_time, "decoding alone", decode_time)


def measure_source_loading(directory: Path) -> None:
    long_video = write_video(directory / "hour.mp4", make_texture(960, 480), 3600 * FPS)
    jpegs = write_jpegs(directory / "image", make_texture(16, 8), 100_000)
    annotation = {"bfov": {"clon": 10.5, "clat": 5.5, "fov_h": 9, "fov_v": 20}}
    annotations = {f"{index:06d}.jpg": annotation for index in range(100_000)}
    (directory / "label.json").write_text(json.dumps(annotations))
    sources = {
        f"a one-hour MP4 of {long_video.stat().st_size / 1e9:.1f} GB": long_video,
        "a directory of 100,000 frames": jpegs,
        "100,000 labelled frames of 360VOT": directory,
    }
    for label, path in sources.items():
        (wall_time,) = measure_min_times(1, partial(run_vptz, "info", path))
        print_measurement(f"vptz info: {label}", wall_time)
    measure_ground_truth_parsing(directory, ScenarioBuilder(open_frame_source(long_video)))


def measure_ground_truth_parsing(directory: Path, builder: ScenarioBuilder) -> None:
    for name, (header, row_template) in GROUND_TRUTH_FORMATS.items():
        readers = []
        for row_count in 100_000, 10_000:
            file = directory / f"{row_count}-{name}"
            file.write_text(header + "".join(map(row_template.format, range(1, row_count + 1))))
            readers.append(partial(read_ground_truth, file, builder))
        large_time, small_time = measure_min_times(2, *readers)
        print_measurement(
            f"read 100,000 rows of {name}", large_time, "10 times 10,000 rows", 10 * small_time
        )


if __name__ == "__main__":
    for benchmark in measure_frame_reading, measure_source_loading:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmark(Path(temporary_directory))
