"""Compare the episode API, the Gymnasium environment and replay with decoding alone."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import clips
import gymnasium
from harness import decode_frames, measure_min_times, print_measurement, run_vptz
from runs import build_evaluate_arguments

import vptz


def run_api_episode(clip: clips.Clip) -> None:
    with vptz.open_scenario(clip.get_scenario_directory()) as scenario:
        episode = scenario.episode("target-0")
        for view in episode:
            episode.step(episode.first_box, (view.camera.pan + 0.3, view.camera.tilt))


def run_gymnasium_episode(clip: clips.Clip) -> None:
    source = clip.get_scenario_directory()
    with gymnasium.make("vptz.gym:vptz/Camera-v0", source=source, size=(160, 120)) as env:
        env.reset(seed=0)
        truncated = False
        while not truncated:
            _, _, _, truncated, _ = env.step([0.01, 0, 0])


def measure_interfaces(clip: clips.Clip, output_directory: Path) -> None:
    run_vptz(*build_evaluate_arguments(clip), "--out", output_directory)
    [run_directory] = output_directory.glob("runs/*")
    interfaces: dict[str, Callable[[], object]] = {
        "Python: Episode.step": partial(run_api_episode, clip),
        "Gymnasium, 160x120": partial(run_gymnasium_episode, clip),
        "vptz replay": partial(run_vptz, "replay", run_directory),
        "vptz replay -o clip.mp4": partial(run_vptz, "replay", run_directory, "-o", "clip.mp4"),
    }
    decode_time, *wall_times = measure_min_times(
        1, partial(decode_frames, clip.get_video_path()), *interfaces.values()
    )
    for label, wall_time in zip(interfaces, wall_times, strict=True):
        print_measurement(f"{label}, {clip.name}", wall_time, "decoding alone", decode_time)


if __name__ == "__main__":
    for clip in clips.SMALL, clips.VIDEO_4K:
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure_interfaces(clip, Path(temporary_directory))
