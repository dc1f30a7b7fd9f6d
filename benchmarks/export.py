"""Compare `vptz export-views` with a py360convert script that writes the same views and labels."""

import tempfile
from pathlib import Path

import clips
from harness import (
    BENCHMARK_DIRECTORY,
    measure_wall_time,
    print_measurement,
    run_python,
    run_vptz,
)

VIEW_COUNT = 1000  # the command's default


def measure_export(clip: clips.Clip) -> None:
    scenario_directory, video_path = clip.get_scenario_directory(), clip.get_video_path()
    with tempfile.TemporaryDirectory() as name:
        output, baseline_output = Path(name, "vptz"), Path(name, "baseline")
        options = "--format", "yolo", "--count", VIEW_COUNT, "--out", output
        vptz_time = measure_wall_time(
            lambda: run_vptz("export-views", scenario_directory, *options)
        )
        script = BENCHMARK_DIRECTORY / "export_baseline.py"
        baseline_time = measure_wall_time(
            lambda: run_python(script, video_path, output / "views.csv", baseline_output)
        )
        assert len(list(baseline_output.glob("*.jpg"))) == VIEW_COUNT
    label = f"export {VIEW_COUNT} 640x480 views, {clip.name}"
    print_measurement(label, vptz_time, "py360convert script", baseline_time)


if __name__ == "__main__":
    measure_export(clips.SMALL)
    measure_export(clips.VIDEO_4K)
