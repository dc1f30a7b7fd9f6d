"""A PTZ experiment that uses only OpenCV and NumPy: the baseline for the sweep benchmarks.

    python benchmarks/baseline.py VIDEO PROCESSING_DELAY COMM_DELAYS PROCESSES GROUND_TRUTH.csv...

It skips the colour conversion of skipped frames, precomputes the camera's rays, and uses OpenCV's
approximate arctangent. Unlike vptz, it does not isolate the tracker, score steps or store results.
"""

import csv
import itertools
import math
import sys
from collections.abc import Callable
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
from stub_trackers import ConstantBox

WIDTH, HEIGHT, FOCAL, FPS = 640, 480, 240.0, 30
AXIS_SPEED = 300  # degrees per second
RAY_X = np.tile((np.arange(WIDTH, dtype=np.float32) + 0.5 - WIDTH / 2) / FOCAL, (HEIGHT, 1))
RAY_Y = (HEIGHT / 2 - np.arange(HEIGHT, dtype=np.float32)[:, None] - 0.5) / FOCAL


def render_view(panorama: np.ndarray, pan: float, tilt: float) -> np.ndarray:
    height, width = panorama.shape[:2]
    sin, cos = math.sin(math.radians(tilt)), math.cos(math.radians(tilt))
    up = cv2.repeat(RAY_Y * cos + sin, 1, WIDTH)
    forward = cv2.repeat(cos - RAY_Y * sin, 1, WIDTH)
    radius, longitude = cv2.cartToPolar(forward, RAY_X)
    x = longitude * (width / math.tau) + ((pan / 360 + 0.5) * width - 0.5)
    y = cv2.phase(up, radius) * (height / math.pi) - 0.5
    x -= width * np.floor(x / width)  # remap is faster for coordinates inside the image
    return cv2.remap(panorama, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def create_frame_reader(path: Path) -> Callable:
    """Return a function from a frame index to an image. The indices must increase."""
    if path.is_dir():
        files = sorted(path.iterdir())
        return lambda frame: cv2.imread(str(files[frame]))
    capture, frame_counter = cv2.VideoCapture(str(path)), itertools.count()

    def read_frame(frame: int) -> np.ndarray:
        while capture.grab() and next(frame_counter) < frame:
            pass
        return capture.retrieve()[1]

    return read_frame


def run_episode(
    video_path: Path, ground_truth_file: Path, processing_delay: float, comm_delay: float
) -> int:
    """Return the number of steps."""
    with ground_truth_file.open() as file:
        ground_truth = list(csv.DictReader(file))
    read_frame, tracker = create_frame_reader(video_path), ConstantBox()
    pan, tilt = float(ground_truth[0]["pan"]), float(ground_truth[0]["tilt"])
    tracker.start(render_view(read_frame(0), pan, tilt), (300, 176, 40, 128))
    step_count, frame, now, total_delay = 0, 0, 0.0, comm_delay
    while True:
        now = max(now + total_delay, (frame + 1) / FPS)
        frame = int((now + 1e-9) * FPS)
        if frame >= len(ground_truth):
            return step_count
        x, y, w, h = tracker.update(render_view(read_frame(frame), pan, tilt))
        pan_offset = math.degrees(math.atan((x + w / 2 - WIDTH / 2) / FOCAL))
        tilt_offset = math.degrees(math.atan((HEIGHT / 2 - y - h / 2) / FOCAL))
        pan, tilt = pan + pan_offset, tilt + tilt_offset
        motion_delay = (abs(pan_offset) + abs(tilt_offset)) / AXIS_SPEED
        total_delay = processing_delay + comm_delay + motion_delay
        step_count += 1


if __name__ == "__main__":
    video_path, processing_delay, comm_delays, process_count, *ground_truth_files = sys.argv[1:]
    runs = [
        (Path(video_path), Path(file), float(processing_delay), float(comm_delay))
        for comm_delay in comm_delays.split(",")
        for file in ground_truth_files
    ]
    with Pool(min(int(process_count), len(runs))) as pool:
        print(sum(pool.starmap(run_episode, runs, chunksize=1)))
