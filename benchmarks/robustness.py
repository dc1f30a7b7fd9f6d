"""Mean overlap of trackers on flat video, over five variants of each sequence.

    python benchmarks/robustness.py path/to/OTB --tracker pursuit --tracker au-stc

One pixel or one frame can decide whether a run keeps its target, so one run is a poor estimate.
The variants are the original, a mirrored, a re-encoded (H.264), a reversed and a later-starting
copy. The protocol is the classic one: a fixed camera, every frame, and a lost tracker is scored
with its last box. Trackers run in this process, on one thread; `steps/s` is per CPU second.
"""

import argparse
import io
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # read when NumPy is imported

import av
import cv2
import numpy as np

import vptz
from vptz.app.terminal_tables import print_table
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import View
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.runtime.seeding import call_factory, set_run_seed
from vptz.trackers.registry import parse_tracker_specs

VARIANTS = "original", "mirrored", "re-encoded", "reversed", "later"
ENCODER_OPTIONS = {"crf": "26", "preset": "veryfast", "threads": "1"}
SKIPPED_FRACTION = 0.25  # of the annotated frames, in the later-starting variant


class Clip(NamedTuple):
    """One variant of a sequence. The lists have one item per step; the first has a box."""

    images: list[np.ndarray]
    times: list[float]
    boxes: list[Box | None]
    camera: Camera


class RunResult(NamedTuple):
    overlap: float
    step_count: int
    cpu_time: float


def reencode_frames(frames: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the BGR `frames` after an H.264 round trip with 4:2:0 chroma."""
    _, height, width, _ = frames.shape
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 30, ENCODER_OPTIONS)
        context = stream.codec_context
        context.width, context.height = width + width % 2, height + height % 2
        for frame in frames:
            padded = cv2.copyMakeBorder(frame, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(padded, format="bgr24")))
        container.mux(stream.encode())
    buffer.seek(0)
    with av.open(buffer, "r") as container:
        for decoded in container.decode(video=0):
            yield decoded.to_ndarray(format="bgr24")[:height, :width]


def load_frames(scenario: vptz.Scenario, cache_directory: Path, is_reencoded: bool) -> np.ndarray:
    """Return all frames as a memory-mapped array, decoding them unless they are cached."""
    fingerprint = scenario.core_scenario.frame_source.get_fingerprint()
    path = cache_directory / f"{fingerprint}{'-reencoded' * is_reencoded}.npy"
    if not path.exists():
        frame_count, (width, height) = len(scenario.timestamps), scenario.size
        images: Iterator[np.ndarray] = map(scenario.render, range(frame_count))
        if is_reencoded:
            images = reencode_frames(load_frames(scenario, cache_directory, False))
        partial_path, shape = path.with_suffix(".partial"), (frame_count, height, width, 3)
        frames = np.lib.format.open_memmap(partial_path, "w+", np.uint8, shape)
        for index, image in enumerate(images):
            frames[index] = image
        del frames
        partial_path.replace(path)
    return np.load(path, mmap_mode="r")


def create_clip(scenario: vptz.Scenario, name: str, variant: str, cache_directory: Path) -> Clip:
    sequence = scenario.core_scenario.sequences[scenario.sequences.index(name)]
    camera = scenario.core_scenario.projection.default_camera
    frames = load_frames(scenario, cache_directory, variant == "re-encoded")
    start_index = int(SKIPPED_FRACTION * len(sequence.frames)) if variant == "later" else 0
    indices = range(int(sequence.frames[start_index]), sequence.last_frame + 1)
    times = scenario.timestamps[indices]
    if variant == "reversed":
        indices, times = indices[::-1], times[-1] - times[::-1]
    images = [frames[index] for index in indices]
    boxes = [target and target.project_box(camera) for target in map(sequence.get_target, indices)]
    if variant == "mirrored":
        images = [image[:, ::-1] for image in images]
        boxes = [box and box._replace(x=camera.width - box.x - box.w) for box in boxes]
    return Clip(images, times.tolist(), boxes, camera)


def copy_image(image: np.ndarray) -> np.ndarray:
    """Return a contiguous copy. NumPy is slow to copy a mirrored view, so OpenCV mirrors it."""
    return cv2.flip(image[:, ::-1], 1) if image.strides[1] < 0 else np.array(image)


def run_tracker(spec: ComponentSpec, clip: Clip) -> RunResult:
    set_run_seed(0)
    tracker: Any = call_factory(spec.label, spec.load_factory(), spec.arguments)
    last_box = clip.boxes[0]
    assert last_box
    tracker.start(View(copy_image(clip.images[0]), clip.times[0], clip.camera), last_box)
    overlaps, cpu_time = [], 0.0
    for image, timestamp, box in zip(clip.images[1:], clip.times[1:], clip.boxes[1:], strict=True):
        view = View(copy_image(image), timestamp, clip.camera)
        start_time = time.process_time()
        output = tracker.update(view)
        cpu_time += time.process_time() - start_time
        if output is not None and min(output[2:]) > 0:
            last_box = Box(*map(float, output))
        if box:
            overlaps.append(last_box.compute_overlap(box))
    if close := getattr(tracker, "close", None):
        close()
    return RunResult(statistics.fmean(overlaps), len(clip.images) - 1, cpu_time)


def format_row(label: str, results: list[list[RunResult]]) -> list[str]:
    """Summarise `results`, which has one list per sequence with one item per variant."""
    overlaps, step_counts, cpu_times = np.moveaxis(np.array(results), -1, 0)
    means = (f"{value:.3f}" for value in (*overlaps.mean(axis=0), overlaps.mean()))
    return [label, *means, f"{step_counts.sum() / max(cpu_times.sum(), 1e-9):.0f}"]


def evaluate_source(
    source: str, specs: list[ComponentSpec], variants: list[str], cache_directory: Path
) -> dict[str, dict[str, list[RunResult]]]:
    """Return a result per variant, by tracker label and then by sequence."""
    results: dict[str, dict[str, list[RunResult]]] = defaultdict(lambda: defaultdict(list))
    for scenario in vptz.open_scenarios(source):
        if not scenario.core_scenario.projection.is_flat:
            raise InputError(f"{scenario.name} is not flat video; use `vptz evaluate` for it")
        for name in scenario.sequences:
            label = name if name == scenario.name else f"{scenario.name}/{name}"
            for variant in variants:
                clip = create_clip(scenario, name, variant, cache_directory)
                for spec in specs:
                    results[spec.label][label].append(run_tracker(spec, clip))
        scenario.close()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--tracker", action="append", help="repeatable; default: pursuit")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--cache", type=Path, help="directory that keeps the decoded frames")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    texts = arguments.tracker or ["pursuit"]
    specs = [spec for text in texts for spec in parse_tracker_specs(text)]
    for source in arguments.sources:
        with tempfile.TemporaryDirectory() as temporary_directory:
            cache_directory = arguments.cache or Path(temporary_directory)
            cache_directory.mkdir(parents=True, exist_ok=True)
            results = evaluate_source(source, specs, arguments.variants, cache_directory)
        for label, by_sequence in results.items():
            rows = [format_row(name, [runs]) for name, runs in by_sequence.items()]
            rows.append(format_row(f"mean of {len(rows)}", list(by_sequence.values())))
            print_table([label, *arguments.variants, "mean", "steps/s"], rows, 1)
            print(flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
