"""Export of a run as an MP4 file, shared by the command line and the GUI."""

from contextlib import closing
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.files import replace_atomically
from vptz.core.processes.pool import WorkerCrashError, stream_jobs
from vptz.core.progress import ProgressCallback, ignore_progress
from vptz.core.results.record import RunRecord
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import create_camera


def export_clip(
    record: RunRecord,
    scenario: Scenario,
    episode: Episode,
    path: Path,
    on_progress: ProgressCallback = ignore_progress,
    *,
    size: tuple[int, int] | None = None,
    overlays: bool = True,
) -> str:
    """Write the clip to `path` and return a status message.

    `size` is the clip's (width, height), rounded up to even numbers; it defaults to the run's view
    size, and does not change the vertical field of view. `overlays` adds boxes, captions and a map.

    `on_progress` may raise to cancel, which leaves `path` unchanged. A subprocess renders and
    encodes, so any thread may call this while another holds an OpenGL context.
    """
    # A slow import, deferred so that it does not block the GUI thread.
    from vptz.app.video_export.encoder import Clip, encode_clip

    check_clip_path(path, scenario)
    if size:
        create_camera(scenario.projection, 0, 0, None, size)  # validates the size
    path.parent.mkdir(parents=True, exist_ok=True)
    clip = Clip(record, scenario, episode, size, overlays)
    with (
        replace_atomically(path) as temporary_path,
        closing(stream_jobs(encode_clip, [(clip, temporary_path)], 1)) as events,
    ):
        try:
            for _, fraction in events:
                on_progress(f"Exporting {path.name}", fraction)
        except WorkerCrashError as error:
            raise InputError(f"{path} was not written: {error}; try again") from None
    return f"Saved {path} ({clip.duration:.1f} s)"


def check_clip_path(path: Path, scenario: Scenario) -> None:
    """Raise `InputError` unless `path` is an MP4 file name other than the source video's."""
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise InputError(f"the clip's path must be a file name ending in .mp4, got {path}")
    if path.exists() and path.samefile(scenario.frame_source.path):
        raise InputError(f"{path} is the run's source video; choose another path for the clip")
