"""Compare the Gymnasium environments with a script that calls cv2.remap on frames in memory."""

import argparse
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import gymnasium
import numpy as np
import psutil
from harness import CORE_COUNT, print_measurement, run_python

from vptz.core.scenario import Scenario
from vptz.gym_views import ObservationRenderer
from vptz.scenario import open_sources

ENV_ID = "vptz.gym:vptz/Camera-v0"
FOV = 30  # within the limits of both cameras
CAMERAS = {
    "stop-and-go": {"camera": "paper"},
    "streaming": {"camera": "ip-dome", "actions": "velocity"},
}
MAX_PEER_BYTES = 2**30
Stepper = Callable[[], int]  # takes a step, and returns the number of views


class RemapPeer:
    """Renders random views on all cores. It has no clock, motors or reward."""

    def __init__(self, frames: list[np.ndarray], size: tuple[int, int], copy_count: int) -> None:
        width, height = size
        focal = height / 2 / math.tan(math.radians(FOV) / 2)
        self.ray_x = np.tile((np.arange(width, dtype="f4") + 0.5 - width / 2) / focal, (height, 1))
        self.ray_y = (height / 2 - np.arange(height, dtype="f4")[:, None] - 0.5) / focal
        self.frames, self.rng = frames, np.random.default_rng(0)
        self.images = np.empty((copy_count, height, width, 3), np.uint8)
        self.pool = ThreadPoolExecutor(CORE_COUNT)

    def render_step(self) -> int:
        count = len(self.images)
        self.frame_indices = self.rng.integers(len(self.frames), size=count)
        self.pans, self.tilts = self.rng.uniform([-1, -0.3], [1, 0.1], (count, 2)).astype("f4").T
        # Maps for a few views at a time fit in the CPU's cache, and hold the GIL for less time.
        chunk_size = max(1, 60_000 // self.ray_x.size)
        chunks = [slice(start, start + chunk_size) for start in range(0, count, chunk_size)]
        list(self.pool.map(self.render_chunk, chunks))
        return count

    def render_chunk(self, chunk: slice) -> None:
        (height, width, _), view_shape = self.frames[0].shape, self.ray_x.shape
        sin, cos = (function(self.tilts[chunk, None, None]) for function in (np.sin, np.cos))
        up = cv2.repeat((self.ray_y * cos + sin).reshape(-1, 1), 1, view_shape[1])
        forward = cv2.repeat((cos - self.ray_y * sin).reshape(-1, 1), 1, view_shape[1])
        radius, longitude = cv2.cartToPolar(forward, cv2.repeat(self.ray_x, len(sin), 1))
        x = longitude.reshape(-1, *view_shape) * (width / math.tau)
        x += (self.pans[chunk, None, None] + 1) * (width / 2) - 0.5
        x -= width * np.floor(x / width)  # remap is faster for coordinates inside the image
        y = (cv2.phase(up, radius) * (height / math.pi) - 0.5).reshape(x.shape)
        for index, *maps, out in zip(
            self.frame_indices[chunk], x, y, self.images[chunk], strict=True
        ):
            cv2.remap(self.frames[index], *maps, cv2.INTER_LINEAR, out, cv2.BORDER_WRAP)


def decode_frames(scenario: Scenario) -> list[np.ndarray]:
    capture, frames = cv2.VideoCapture(str(scenario.frame_source.path)), []
    while (frame := capture.read()[1]) is not None and len(frames) * frame.nbytes < MAX_PEER_BYTES:
        frames.append(frame)
    return frames


def create_envs(
    source: str, size: tuple[int, int], count: int, camera: str
) -> gymnasium.vector.VectorEnv:
    options = {"source": source, "size": size, "fov": FOV, "random_start": True, **CAMERAS[camera]}
    return gymnasium.make_vec(ENV_ID, count, "vector_entry_point", **options)


def create_vector_stepper(envs: gymnasium.vector.VectorEnv) -> Stepper:
    rng = np.random.default_rng(0)
    envs.reset(seed=0)
    return lambda: len(envs.step(rng.uniform(-0.3, 0.3, (envs.num_envs, 3)))[1])


def step_single_env(env: gymnasium.Env, rng: np.random.Generator) -> int:
    if env.step(rng.uniform(-0.3, 0.3, 3))[3]:
        env.reset()
    return 1


def measure_rates(duration: float, *steppers: Stepper) -> list[float]:
    """Return each stepper's best views per second in three interleaved rounds."""

    def measure_rate(stepper: Stepper) -> float:
        start_time, view_count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start_time) < duration / 3:
            view_count += stepper()
        return view_count / elapsed

    return np.max([list(map(measure_rate, steppers)) for _ in range(3)], axis=0).tolist()


def compare_with_peer(arguments: argparse.Namespace) -> None:
    frames = decode_frames(open_sources(arguments.source)[0])
    cv2.setNumThreads(1)  # the peer's own threads use the cores
    for size in arguments.sizes:
        for count in arguments.copies:
            peer = RemapPeer(frames, size, count)
            envs = [create_envs(arguments.source, size, count, camera) for camera in CAMERAS]
            steppers = peer.render_step, *map(create_vector_stepper, envs)
            peer_rate, *rates = measure_rates(arguments.seconds, *steppers)
            for camera, env, rate in zip(CAMERAS, envs, rates, strict=True):
                label = f"{count} copies, {size[0]}x{size[1]}, {camera}"
                print_measurement(label, rate, "cv2.remap on all cores", peer_rate, "/s")
                env.close()


def measure_single_env(arguments: argparse.Namespace) -> None:
    for size in arguments.sizes:
        for camera, options in CAMERAS.items():
            with gymnasium.make(
                ENV_ID, source=arguments.source, size=size, fov=FOV, **options
            ) as env:
                env.reset(seed=0)
                stepper = partial(step_single_env, env, np.random.default_rng(0))
                [rate] = measure_rates(arguments.seconds, stepper)
            print_measurement(f"single environment, {size[0]}x{size[1]}, {camera}", rate, unit="/s")


def measure_clock(arguments: argparse.Namespace) -> None:
    """Time everything but rendering, over enough steps to include automatic resets."""
    for count in 1024, 4096:
        for camera in CAMERAS:
            with mock.patch.object(ObservationRenderer, "render_views", lambda *_: None):
                stepper = create_vector_stepper(
                    create_envs(arguments.source, (84, 84), count, camera)
                )
                start_time = time.process_time()
                step_count = sum(stepper() for _ in range(200))
            cpu_time = (time.process_time() - start_time) / step_count * 1e6
            print_measurement(f"clock and reward, {count} copies, {camera}", cpu_time, unit="us")


def print_peak_memory(source: str, copy_count: int) -> None:
    with closing(create_envs(source, (84, 84), copy_count, "streaming")) as envs:
        stepper, process = create_vector_stepper(envs), psutil.Process()
        print(max(stepper() and process.memory_info().rss for _ in range(3)) / 1e6)


def measure_memory(arguments: argparse.Namespace) -> None:
    options = __file__, "--source", arguments.source, "--print-memory"
    usual, large = (float(run_python(*options, count)) for count in (128, 1280))
    print_measurement("memory, 1280 copies, 84x84", large, "128 copies", usual, "MB")


def parse_size(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="demo", help="an equirectangular video's scenario")
    parser.add_argument("--sizes", nargs="+", type=parse_size, default=[(84, 84), (160, 120)])
    parser.add_argument("--copies", nargs="+", type=int, default=[128, 1024])
    parser.add_argument("--seconds", type=float, default=2, help="for each measurement")
    parser.add_argument("--print-memory", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if Path(arguments.source).exists():
        arguments.source = str(Path(arguments.source).absolute())
    if arguments.print_memory:
        print_peak_memory(arguments.source, arguments.print_memory)
    else:
        for measure in compare_with_peer, measure_single_env, measure_clock, measure_memory:
            measure(arguments)
