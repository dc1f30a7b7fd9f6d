"""The built-in datasets `demo` and `suite`, generated into the user's cache on first use."""

import shutil
from functools import partial
from pathlib import Path

from vptz.core.files import get_cache_directory
from vptz.core.progress import ProgressCallback
from vptz.core.synthetic import GENERATOR_VERSION

BUILTIN_SEEDS = {"demo": {"demo": 1}, "suite": {"atrium": 1, "lab": 2, "square": 3}}


def get_builtin_directory(name: str, progress: ProgressCallback | None = None) -> Path:
    """Return the directory of the dataset `name`, after generating any missing scene.

    `progress` receives a status text and the completed fraction; it may raise to cancel.
    """
    directory = get_cache_directory() / f"scenes-{GENERATOR_VERSION}" / name
    seeds = BUILTIN_SEEDS[name]
    for index, (scene_name, seed) in enumerate(seeds.items()):

        def report_progress(status: str, fraction: float, scene_index: int = index) -> None:
            if progress:
                progress(f"{status} {name} (first use only)", (scene_index + fraction) / len(seeds))

        output_directory = directory / scene_name if len(seeds) > 1 else directory
        if not _is_complete(output_directory):
            _generate_under_lock(scene_name, seed, output_directory, report_progress)
    return directory


def _is_complete(directory: Path) -> bool:
    """Check the video too: cache cleaners delete individual files, the largest first."""
    return (directory / "scenario.toml").is_file() and (directory / "video.mp4").is_file()


def _generate_under_lock(
    scene_name: str, seed: int, output_directory: Path, report_progress: ProgressCallback
) -> None:
    # Imported here, because a cache hit needs neither OpenGL nor the encoder.
    from filelock import FileLock, Timeout

    from vptz.core.synthetic.generator import generate_scenario
    from vptz.core.synthetic.schema import load_scene

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output_directory.with_name(f".{output_directory.name}.lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            report_progress("Waiting for another process to generate", 0)
    try:
        if not _is_complete(output_directory):
            shutil.rmtree(output_directory, ignore_errors=True)
            scene = load_scene(scene_name)
            generate_scenario(scene, seed, output_directory, partial(report_progress, "Generating"))
    finally:
        lock.release()
