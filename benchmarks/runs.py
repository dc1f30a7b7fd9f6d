"""Compare one run of a stub tracker, including start-up, with decoding its video alone."""

import sys
from functools import partial

import clips
from harness import (
    CONSTANT_BOX_TRACKER,
    decode_frames,
    measure_min_times,
    measure_peak_memory,
    print_measurement,
    run_vptz,
)

import vptz


def build_evaluate_arguments(clip: clips.Clip) -> list[object]:
    options = "--tracker", CONSTANT_BOX_TRACKER, "--processing-delay", 0, "--sequence", "target-0"
    return ["evaluate", clip.get_scenario_directory(), *options]


def measure_run(clip: clips.Clip, size: tuple[int, int] = (640, 480), round_count: int = 2) -> None:
    size_text = "x".join(map(str, size))
    evaluate_in_python = partial(
        vptz.evaluate,
        clip.get_scenario_directory(),
        [CONSTANT_BOX_TRACKER],
        sequences=["target-0"],
        processing_delay=0,
        size=size,
    )
    command_time, api_time, decode_time = measure_min_times(
        round_count,
        partial(run_vptz, *build_evaluate_arguments(clip), "--size", size_text),
        evaluate_in_python,
        partial(decode_frames, clip.get_video_path()),
    )
    label = f"{clip.frame_count * clip.loop_count} frames, {clip.name}, {size_text}"
    print_measurement(f"command: {label}", command_time, "decoding alone", decode_time)
    print_measurement(f"Python: {label}", api_time, "decoding alone", decode_time)


if __name__ == "__main__":
    measure_run(clips.VIDEO_4K)
    measure_run(clips.VIDEO_4K_LONG, round_count=1)
    if "--quick" not in sys.argv:
        for clip in (clips.SMALL, clips.JPEGS, clips.HEVC, clips.VIDEO_8K):
            measure_run(clip)
        measure_run(clips.VIDEO_4K, (1920, 1080))
        long_peak = measure_peak_memory(*build_evaluate_arguments(clips.VIDEO_4K_LONG))
        short_peak = measure_peak_memory(*build_evaluate_arguments(clips.VIDEO_4K))
        print_measurement("memory, 3000 frames of 4k", long_peak, "300 frames", short_peak, "MB")
