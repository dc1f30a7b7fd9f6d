"""Opening scenarios, rendering their views and creating episodes."""

import multiprocessing
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from vptz import arguments
from vptz.core import scenario as core
from vptz.core.console import open_with_progress
from vptz.core.errors import InputError
from vptz.core.evaluation.selection import select_sequences
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.simulation.settings import create_camera
from vptz.core.view_export.target_boxes import TargetBox, project_target
from vptz.episode import Episode
from vptz.view_sources import AnyViewSource, InProcessViewSource, SubprocessViewSource


class Scenario:
    """One video or image sequence, with the ground truth of its targets.

    Create it with `open_scenario`. It is a context manager, and can be pickled.

    Attributes:
        name: The scenario's name.
        sequences: The names of its sequences, one per annotated target.
        size: The (width, height) of a source frame, in pixels.
        timestamps: The time of each frame, in seconds.
        notes: Messages on what was assumed or omitted when the source was opened.
    """

    def __init__(self, core_scenario: core.Scenario) -> None:
        self.core_scenario = core_scenario
        self.name = core_scenario.name
        self.sequences = [sequence.name for sequence in core_scenario.sequences]
        self.size = core_scenario.frame_source.width, core_scenario.frame_source.height
        self.timestamps = core_scenario.frame_source.timestamps.copy()
        self.notes = core_scenario.notes
        self._in_process_source = InProcessViewSource()
        self._subprocess_source = SubprocessViewSource()

    def render(
        self,
        frame: int = 0,
        pan: float = 0.0,
        tilt: float = 0.0,
        fov: float | None = None,
        size: tuple[int, int] | None = None,
        antialias: bool = False,
    ) -> np.ndarray:
        """Render one view.

        Args:
            frame: The frame index, from 0.
            pan: Degrees to the right of the frame's centre.
            tilt: Degrees above the horizon, in [-90, 90].
            fov: The vertical field of view, in degrees. Default: 90, or the whole frame of
                flat video.
            size: The view's (width, height), in pixels. Default: (640, 480), or the frame size of
                flat video.
            antialias: Whether to supersample the view.

        Returns:
            A new uint8 array of shape (height, width, 3), in BGR order.
        """
        camera = self._create_camera(pan, tilt, fov, size)
        request = ViewRequest(arguments.to_int("frame", frame), camera, antialias)
        return self._view_source.render_view(self.core_scenario, request)

    def render_batch(
        self,
        frames: int | Iterable[int],
        pan: float | Iterable[float] = 0.0,
        tilt: float | Iterable[float] = 0.0,
        fov: float | Iterable[float] | None = None,
        size: tuple[int, int] | None = None,
        antialias: bool = False,
    ) -> np.ndarray:
        """Render N views, decoding each frame once. Each view equals the result of `render`.

        Args:
            frames: N frame indices in any order, or one for all views.
            pan: N values or one, as for `render`.
            tilt: N values or one, as for `render`.
            fov: N values or one, as for `render`.
            size: The (width, height) of every view, as for `render`.
            antialias: Whether to supersample the views.

        Returns:
            A new uint8 array of shape (N, height, width, 3), in BGR order.
        """
        projection, size = self.core_scenario.projection, arguments.to_view_size(size)
        default = create_camera(projection, 0, 0, None, size)
        rows = arguments.broadcast_values(frames=frames, pan=pan, tilt=tilt, fov=fov)
        requests = []
        for frame, view_pan, view_tilt, view_fov in rows:
            camera = create_camera(
                projection,
                arguments.to_float("pan", view_pan),
                arguments.to_float("tilt", view_tilt),
                arguments.to_optional_float("fov", view_fov),
                size,
            )
            requests.append(ViewRequest(arguments.to_int("frames", frame), camera, antialias))
        views = self._view_source.render_batch(self.core_scenario, requests)
        return np.array(views, np.uint8).reshape(-1, default.height, default.width, 3)

    def get_ground_truth(
        self,
        frame: int = 0,
        pan: float = 0.0,
        tilt: float = 0.0,
        fov: float | None = None,
        size: tuple[int, int] | None = None,
        *,
        camera: Camera | None = None,
    ) -> dict[str, TargetBox]:
        """Return the ground truth of every target in the view that `render` gives.

        Args:
            frame: The frame index, from 0.
            pan: As for `render`.
            tilt: As for `render`.
            fov: As for `render`.
            size: As for `render`.
            camera: A camera, such as `view.camera`, which replaces `pan`, `tilt`, `fov` and `size`.

        Returns:
            Each target's status and box, by sequence name.
        """
        frame, last_frame = arguments.to_int("frame", frame), len(self.timestamps) - 1
        if not 0 <= frame <= last_frame:
            raise InputError(f"`frame` must be in [0, {last_frame}], got {frame}")
        camera = camera or self._create_camera(pan, tilt, fov, size)
        if not isinstance(camera, Camera):
            raise InputError(f"`camera` must be a vptz.Camera, got {camera!r}")
        sequences = self.core_scenario.sequences
        return {sequence.name: project_target(sequence, frame, camera) for sequence in sequences}

    def episode(
        self,
        sequence: str | None = None,
        *,
        comm_delay: float = 0.0,
        processing_delay: float = 0.0,
        camera: arguments.PathLike = "paper",
        fov: float | None = None,
        size: tuple[int, int] | None = None,
        antialias: bool = False,
        camera_moves: bool = False,
        seed: int = 0,
    ) -> Episode:
        """Create an episode to advance step by step.

        Args:
            sequence: The sequence's name. Default: the first.
            comm_delay: The communication delay of each step, in seconds.
            processing_delay: The processing time charged for each step, in seconds.
            camera: A stop-and-go profile ("paper", "ideal", "conference", "dome"), a streaming
                profile ("ptzoptics-pt20x", "sony-evi-d100", "ip-dome"), or a TOML file.
            fov: The initial vertical field of view, in degrees. Default: 90, or the whole frame of
                flat video.
            size: The view's (width, height), in pixels. Default: (640, 480), or the frame size of
                flat video.
            antialias: Whether to supersample each view.
            camera_moves: Selects the initial pose on flat video. True centres the camera on the
                target, as `evaluate` does for every controller except "fixed".
            seed: The seed of a streaming camera's latency jitter, as for `evaluate`.

        Returns:
            The episode, before its first step. The caller's own time is not measured.
        """
        [(_, sequences)] = select_sequences([self.core_scenario], arguments.to_list(sequence), ())
        processing_delay = arguments.to_float("processing_delay", processing_delay)
        options = arguments.create_run_options(
            camera, fov, size, comm_delay, processing_delay, antialias, seed
        )
        settings = options.to_settings(self.core_scenario.projection, camera_moves)
        return Episode(self.core_scenario, sequences[0], settings, self._view_source)

    def close(self) -> None:
        """Release the decoder without waiting for garbage collection. Rendering reopens it."""
        self._view_source.close()

    def _create_camera(
        self, pan: float, tilt: float, fov: float | None, size: tuple[int, int] | None
    ) -> Camera:
        return create_camera(
            self.core_scenario.projection,
            arguments.to_float("pan", pan),
            arguments.to_float("tilt", tilt),
            arguments.to_optional_float("fov", fov),
            arguments.to_view_size(size),
        )

    @property
    def _view_source(self) -> AnyViewSource:
        # A worker may be a fork of a process that has used OpenGL, where OpenGL calls hang.
        is_worker = multiprocessing.parent_process() is not None
        return self._subprocess_source if is_worker else self._in_process_source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple:
        return Scenario, (self.core_scenario,)

    def __repr__(self) -> str:
        size, frame_count = "{}x{}".format(*self.size), len(self.timestamps)
        sequence_count = len(self.sequences)
        return f"<Scenario {self.name}: {size}, {frame_count} frames, {sequence_count} sequences>"


Source = arguments.PathLike | Scenario


def open_scenario(
    source: arguments.PathLike = "demo",
    name: str | None = None,
    *,
    truth: arguments.PathLike | None = None,
    fps: float | None = None,
    projection: str | None = None,
    hfov: float | None = None,
    stereo: str | None = None,
    orientation: Sequence[float] | None = None,
    coverage: Sequence[float] | None = None,
    lens_fov: float | None = None,
    mount: str | None = None,
    lens_centre: Sequence[float] | None = None,
    lens_radius: float | Sequence[float] | None = None,
) -> Scenario:
    """Open one scenario.

    Args:
        source: "demo", "suite", or the path of a scenario, a dataset, a video, an image or a
            directory of frames.
        name: The scenario to open. Required if `source` contains several.
        truth: A ground-truth file, for a source that has no scenario file.
        fps: The frame rate of a source without timestamps, such as a directory of frames.
        projection: "equirectangular", "cubemap", "eac", "fisheye", "dual-fisheye" or "flat". This
            and the following arguments override the file's tags and its scenario file.
        hfov: The horizontal field of view of flat video, in degrees.
        stereo: "top-bottom" or "side-by-side" selects the left eye; "mono" the whole frame.
        orientation: The (yaw, pitch, roll) that levels a panorama, in degrees, as in `v360`.
        coverage: The (width, height) of a partial equirectangular panorama, or its (minimum pan,
            maximum pan, minimum tilt, maximum tilt), in degrees.
        lens_fov: The field of view across a fisheye lens circle, in degrees. Default: 180.
        mount: "ceiling", "wall" or "floor", for a single fisheye. Default: "ceiling".
        lens_centre: The (x, y) of each lens circle, in pixels. Default: detected.
        lens_radius: The radius of a lens circle, or its (x, y) radii, in pixels. Default: detected.

    Returns:
        The scenario.

    Raises:
        InputError: If the source cannot be opened, or `name` does not select one scenario.
    """
    collection = _open_collection(
        arguments.create_source_spec(
            source,
            truth,
            fps,
            projection,
            hfov,
            stereo=stereo,
            orientation=orientation,
            coverage=coverage,
            lens_fov=lens_fov,
            mount=mount,
            lens_centre=lens_centre,
            lens_radius=lens_radius,
        )
    )
    if name is None and len(collection.scenarios) > 1:
        names = ", ".join(scenario.name for scenario in collection.scenarios)
        raise InputError(f"{source} contains several scenarios; set `name` to one of {names}")
    return Scenario(collection.select_scenario(name))


def open_scenarios(
    source: arguments.PathLike,
    *,
    fps: float | None = None,
    hfov: float | None = None,
    **projection_options: Any,
) -> list[Scenario]:
    """Open every scenario of a dataset or a directory.

    Args:
        source: As for `open_scenario`.
        fps: The frame rate of a source without timestamps, such as a directory of frames.
        hfov: The horizontal field of view of flat video, in degrees.
        **projection_options: `projection` and the later arguments of `open_scenario`.

    Returns:
        The scenarios. Each one that cannot be opened is skipped with a warning.

    Raises:
        InputError: If the source cannot be opened.
    """
    return list(
        map(
            Scenario,
            _open_collection(
                arguments.create_source_spec(source, fps=fps, hfov=hfov, **projection_options)
            ).scenarios,
        )
    )


def open_sources(sources: Source | Iterable[Source]) -> list[core.Scenario]:
    if not (source_list := arguments.to_list(sources)):
        raise InputError('no source was given; name one, as in `source="demo"`')
    scenarios: list[core.Scenario] = []
    for source in source_list:
        if isinstance(source, Scenario):
            scenarios.append(source.core_scenario)
        else:
            scenarios += _open_collection(arguments.create_source_spec(source)).scenarios
    return scenarios


def _open_collection(source_spec: core.SourceSpec) -> core.ScenarioCollection:
    collection = open_with_progress(source_spec)
    for problem in collection.problems:
        warnings.warn(problem, stacklevel=3)
    return collection
