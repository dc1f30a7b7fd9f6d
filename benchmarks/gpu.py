"""Measure rendering, decoding and sweeps on a machine with a GPU, in under 4 minutes.

    python benchmarks/gpu.py [devices] [batches] [decoding] [sweeps] [baseline]

Each part runs in its own process with a timeout, so a driver's crash loses only that part.
"""

import logging
import os
import sys
import time
from contextlib import closing, suppress
from functools import partial

import clips
import numpy as np
import psutil
from harness import CORE_COUNT, measure_min_times, measure_wall_time, print_measurement, run_python
from sweeps import COMM_DELAYS, TRACKER_OPTIONS, run_baseline

import vptz
from vptz.core.errors import InputError
from vptz.core.evaluation.partitioning import MAX_CORES_PER_BATCH
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.rendering.context import MAX_EGL_DEVICES
from vptz.core.rendering.frame_cache import DEFAULT_CACHE_BYTES
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource, open_view_source
from vptz.core.video.decoder import VideoDecoder
from vptz.core.video.hardware_decoding import are_frames_equal
from vptz.core.video.video_file import VideoFile, open_video

TIME_LIMIT = 230  # seconds, for all parts
PART_TIMEOUT = 90  # seconds
HEVC = clips.Clip("hevc-10-bit-short", 3840, 16, "libx265", "yuv420p10le", loop_count=6)
SEEK_FRAMES = 70, 5, 95, 33
# Runs the command with another value of MAX_CORES_PER_BATCH, which is the first argument.
SWEEP_SCRIPT = """
import runpy, sys
from vptz.core.evaluation import partitioning
partitioning.MAX_CORES_PER_BATCH = int(sys.argv.pop(1))
runpy.run_module("vptz", run_name="__main__")
"""


def list_devices() -> None:
    print(f"{CORE_COUNT} usable cores, {psutil.cpu_count(logical=False)} physical")
    with Renderer() as renderer:
        print(f"selected: {renderer.name}")
    for device_index in range(MAX_EGL_DEVICES if sys.platform == "linux" else 0):
        os.environ["GLCONTEXT_DEVICE_INDEX"] = str(device_index)
        try:
            with Renderer() as renderer:
                print(f"EGL device {device_index}: {renderer.name}")
        except InputError as error:
            if "requested device index" in str(error):
                return
            print(f"EGL device {device_index}: {error}")


def measure_batches() -> None:
    scenario = vptz.open_scenario("demo").core_scenario
    frame_count = len(scenario.frame_source.timestamps)
    with open_view_source(scenario, DEFAULT_CACHE_BYTES) as view_source:
        view_source.preload_frames(range(frame_count))
        for size, view_count in (
            *(((84, 84), count) for count in (1, 128, 1024, 4096)),
            *(((160, 120), count) for count in (128, 1024)),
            ((640, 480), 12),
        ):
            measure_batch(view_source, frame_count, size, view_count)


def measure_batch(
    view_source: ViewSource, frame_count: int, size: tuple[int, int], view_count: int
) -> None:
    random = np.random.default_rng(0)
    frames = random.integers(frame_count, size=view_count)
    poses = random.uniform((-180, -30, 40), (180, 30, 90), (view_count, 3))
    out = np.empty((view_count, size[1], size[0], 3), np.uint8)
    last_view = view_source.render_view(ViewRequest(int(frames[-1]), Camera(*poses[-1], *size)))
    render = partial(view_source.render_poses, frames, poses, size, out)
    line = f"{view_count:5} views of {size[0]}x{size[1]}:"
    for label, is_asynchronous in ("direct read", False), ("pixel buffer", True):
        view_source.renderer.batch_renderer.reads_asynchronously = is_asynchronous
        out[:] = 0
        (seconds,) = measure_min_times(max(3, min(20, 4096 // view_count)), render)
        equality = "equal to" if np.array_equal(out[-1], last_view) else "DIFFERENT from"
        line += f"  {label} {view_count / seconds:9,.0f} views/s ({equality} a single view)"
    print(line)


def compare_decoders() -> None:
    logging.basicConfig(stream=sys.stdout, format="  %(message)s")
    logging.getLogger("vptz.core.video.hardware_decoding").setLevel(logging.DEBUG)
    for clip in clips.VIDEO_4K, HEVC:
        video = open_video(clip.get_video_path(), None)
        for mode, threads in ("software", 0), ("software", 2), ("hardware", 2), ("auto", 0):
            measure_decoding(video, clip.name, mode, threads)
        with (
            closing(VideoDecoder(video, 0, "software")) as software,
            closing(VideoDecoder(video, 0, "hardware")) as hardware,
        ):
            indices = *range(32), *SEEK_FRAMES
            equal_count = sum(
                are_frames_equal(*(dict(d.advance_to(index))[index] for d in (software, hardware)))
                for index in indices
            )
            device = hardware.device_type or "software (the fallback)"
        print(f"{clip.name}: {equal_count} of {len(indices)} frames of {device} equal software's")


def measure_decoding(video: VideoFile, name: str, mode: str, threads: int) -> None:
    frame_count = min(len(video.timestamps), 150)
    with closing(VideoDecoder(video, threads, mode)) as decoder:
        first_frame_time = measure_wall_time(lambda: next(decoder.advance_to(0)))
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        for index in range(1, frame_count):
            next(decoder.advance_to(index))
        fps = frame_count / (time.perf_counter() - start_time)
        cpu_ms = 1000 * (time.process_time() - start_cpu_time) / frame_count
        print(
            f"{name}, {mode}, {threads or 'all'} threads: {decoder.device_type or 'software'}, "
            f"{fps:.0f} fps, {cpu_ms:.1f} ms of CPU per frame, {first_frame_time:.2f} s to frame 0"
        )


def measure_sweep_time(core_count: int, max_cores_per_batch: int = MAX_CORES_PER_BATCH) -> float:
    process, directory = psutil.Process(), clips.VIDEO_4K.get_scenario_directory()
    arguments = "evaluate", directory, *TRACKER_OPTIONS, "--comm-delay", COMM_DELAYS
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:core_count])
    try:
        command = "-c", SWEEP_SCRIPT, max_cores_per_batch, *arguments, "--jobs", core_count
        return measure_wall_time(partial(run_python, *command))
    finally:
        process.cpu_affinity(cores)


def measure_sweep_scaling() -> None:
    measure_sweep_time(CORE_COUNT)  # fills the driver's shader cache
    for core_count in sorted({min(count, CORE_COUNT) for count in (2, 4, 8, CORE_COUNT)})[::-1]:
        print_measurement(f"48 runs, {core_count} cores", measure_sweep_time(core_count))
    for count in (2, 4, 8, 16):
        if count <= CORE_COUNT and count != MAX_CORES_PER_BATCH:
            label = f"48 runs, {CORE_COUNT} cores, at most {count} per batch"
            print_measurement(label, measure_sweep_time(CORE_COUNT, count))
    os.environ["VPTZ_DECODER"] = "hardware"
    for core_count in sorted({min(4, CORE_COUNT), CORE_COUNT}):
        print_measurement(
            f"48 runs, {core_count} cores, hardware decoding", measure_sweep_time(core_count)
        )


def compare_with_baseline() -> None:
    vptz_time = measure_sweep_time(CORE_COUNT)
    baseline_time = measure_wall_time(partial(run_baseline, clips.VIDEO_4K, COMM_DELAYS, "*.csv"))
    print_measurement(f"48 runs, {CORE_COUNT} cores", vptz_time, "baseline.py", baseline_time)


PARTS = {
    "devices": list_devices,
    "batches": measure_batches,
    "decoding": compare_decoders,
    "sweeps": measure_sweep_scaling,
    "baseline": compare_with_baseline,
}


def run_part(name: str, timeout: float) -> None:
    print(f"== {name}", flush=True)
    process = psutil.Popen([sys.executable, "-u", __file__, name])
    try:
        if status := process.wait(timeout):
            print(f"{name} exited with status {status}", flush=True)
    except psutil.TimeoutExpired:
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        print(f"{name} timed out after {timeout:.0f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        PARTS[sys.argv[1]]()
    else:
        deadline = time.monotonic() + TIME_LIMIT
        for part_name in sys.argv[1:] or PARTS:
            run_part(part_name, max(0, min(PART_TIMEOUT, deadline - time.monotonic())))
