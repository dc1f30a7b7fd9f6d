"""Measure the frame rate of `update`, in CPU time on one core, for a small and a large target.

python benchmarks/tracker_speed.py [TRACKER...]
"""

import itertools
import sys
import time

import cv2
import numpy as np

from vptz.app.terminal_tables import print_table
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import View
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.trackers.registry import parse_tracker_specs

TRACKERS = ["stc", "au-stc", "ct", "mil", "camshift", "pursuit"]
SIZES = [(60, 80), (300, 400)]
FRAME_COUNT = 40
ROUND_COUNT, ROUND_DURATION = 5, 0.3  # the fastest round is reported


def make_texture(width: int, height: int, seed: int) -> np.ndarray:
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def make_circular_sequence(size: tuple[int, int]) -> list[tuple[View, Box]]:
    """Return one period of a textured target's circular motion over a static background."""
    camera, (w, h), frames = Camera(), size, []
    background, target = make_texture(camera.width, camera.height, 0), make_texture(w, h, 1)
    for angle in np.linspace(0, 2 * np.pi, FRAME_COUNT, endpoint=False):
        x = round((camera.width - w) / 2 + 20 * np.cos(angle))
        y = round((camera.height - h) / 2 + 20 * np.sin(angle))
        image = background.copy()
        image[y : y + h, x : x + w] = target
        frames.append((View(image, 0.0, camera), Box(x, y, w, h)))
    return frames


def measure_fps(spec: ComponentSpec, frames: list[tuple[View, Box]]) -> float:
    tracker, loop = spec.load_factory()(**spec.arguments), itertools.cycle(frames)
    tracker.start(*next(loop))
    start_time = time.thread_time()
    for count, (view, _) in enumerate(loop, 1):
        view.time = count / 30
        tracker.update(view)
        if (elapsed := time.thread_time() - start_time) > ROUND_DURATION:
            break
    return count / elapsed


def main() -> None:
    cv2.setNumThreads(1)
    specs = [spec for name in sys.argv[1:] or TRACKERS for spec in parse_tracker_specs(name)]
    sequences = [make_circular_sequence(size) for size in SIZES]
    rounds = [
        [[measure_fps(spec, sequence) for sequence in sequences] for spec in specs]
        for _ in range(ROUND_COUNT)
    ]
    rates = dict(zip((spec.label for spec in specs), np.max(rounds, axis=0), strict=True))
    mil_fps = rates.get("mil", [np.nan])[0]
    rows = [
        [name, f"{small:.0f}", f"{large:.0f}", f"{small / large:.2f}", f"{small / mil_fps:.1f}"]
        for name, (small, large) in rates.items()
    ]
    sizes = [f"fps, {w}x{h}" for w, h in SIZES]
    print_table(["tracker", *sizes, "large/small time", "speedup over mil"], rows, 1)


if __name__ == "__main__":
    main()
