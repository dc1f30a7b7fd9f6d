"""The Python equivalent of `vptz export-views`."""

from collections.abc import Iterable

from vptz import arguments
from vptz.core.console import show_progress
from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.view_export import exporter
from vptz.core.view_export.exporter import ExportSummary
from vptz.core.view_export.settings import ExportSettings
from vptz.scenario import Source, open_sources


def export_views(
    source: Source | Iterable[Source],
    out: arguments.PathLike,
    *,
    format: str = "coco",
    count: int = 1000,
    size: tuple[int, int] | None = None,
    fov: float | tuple[float, float] | None = None,
    blur: float = 0.0,
    positive_share: float = 0.8,
    validation_share: float | None = None,
    seed: int = 0,
    poses: arguments.PathLike | None = None,
    sequence: str | Iterable[str] | None = None,
    people: bool = False,
    class_per_target: bool = False,
    allow_unannotated: bool = False,
    image_format: str = "jpg",
    antialias: bool = False,
) -> ExportSummary:
    """Write labelled views as a training set.

    Args:
        source: A source as for `open_scenario`, an open scenario, or a list of them.
        out: A new or empty directory.
        format: "coco" or "yolo".
        count: The number of random views.
        size: A view's (width, height), in pixels. Default: (640, 480), or the frame size of flat
            video.
        fov: The vertical field of view in degrees, or its (minimum, maximum). Default: (30, 90),
            or up to 2.5x zoom on flat video.
        blur: The longest motion blur, in pixels. Half of the views are blurred.
        positive_share: The share of the views that contain a target.
        validation_share: The share of the validation set. Default: 0.2, or 0 with `poses`.
        seed: The seed of the random views.
        poses: A CSV file of frame,pan,tilt,fov, which replaces the random views.
        sequence: The names of the targets to label; * is a wildcard. Default: all.
        people: Whether to label every person of "demo" or "suite", instead of the sequences.
        class_per_target: Whether each target has its own class, instead of its category.
        allow_unannotated: Whether to use frames in which a target is unannotated, and so treat
            that target as background.
        image_format: "jpg" or "png".
        antialias: Whether to supersample each view.

    Returns:
        The counts, the classes and the notes.

    Raises:
        InputError: If an argument is invalid, or `out` is not empty.
    """
    fov_values = [arguments.to_float("fov", value) for value in arguments.to_list(fov)]
    if len(fov_values) > 2:
        raise InputError(f"`fov` must be a number or (minimum, maximum), got {fov!r}")
    settings = ExportSettings(
        format=format,
        count=arguments.to_int("count", count),
        size=arguments.to_view_size(size),
        fov=(fov_values[0], fov_values[-1]) if fov_values else None,
        blur=arguments.to_float("blur", blur),
        positive_share=arguments.to_float("positive_share", positive_share),
        validation_share=arguments.to_optional_float("validation_share", validation_share),
        seed=arguments.to_int("seed", seed),
        poses=get_absolute_path(str(poses)) if poses else None,
        sequences=tuple(arguments.to_list(sequence)),
        people=bool(people),
        class_per_target=bool(class_per_target),
        allow_unannotated=bool(allow_unannotated),
        image_format=image_format,
        antialias=bool(antialias),
    )
    scenarios = open_sources(source)
    with show_progress() as on_progress:
        return exporter.export_views(scenarios, get_absolute_path(str(out)), settings, on_progress)
