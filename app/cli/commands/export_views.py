"""The `vptz export-views` command."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from vptz.app.cli import options
from vptz.app.cli.source_options import SourceOptions, add_source_options
from vptz.core.errors import InputError
from vptz.core.text_format import format_as_options, format_count, sanitize_text

DEFAULT_OUTPUT = Path("views")
EXIT_PROBLEMS_FOUND = 1


@add_source_options
def export_views(
    source: options.Source,
    out: Annotated[
        Path, Option("--out", "-o", description="New or empty output directory.")
    ] = DEFAULT_OUTPUT,
    label_format: Annotated[
        Literal["coco", "yolo"], Option("--format", description="Label format.")
    ] = "coco",
    count: Annotated[int, Option(description="Number of random views.")] = 1000,
    size: options.Size = None,
    fov: Annotated[
        str | None,
        Option(
            metavar="MIN,MAX",
            description="Range of the vertical field of view, or one value.  "
            "[default: 30,90; flat video: up to 2.5x zoom]",
        ),
    ] = None,
    blur: Annotated[
        float, Option(metavar="PIXELS", description="Longest motion blur, in half of the views.")
    ] = 0.0,
    positive_share: Annotated[
        float, Option(description="Share of the views that contain a target.")
    ] = 0.8,
    validation_share: Annotated[
        float | None,
        Option(description="Share of the validation set.  [default: 0.2; with --poses: 0]"),
    ] = None,
    seed: Annotated[int, Option(description="Seed of the random views.")] = 0,
    poses: Annotated[
        Path | None,
        Option(metavar="FILE", description="CSV of frame,pan,tilt,fov, instead of random views."),
    ] = None,
    sequence: Annotated[
        list[str] | None,
        Option(metavar="NAME", description="Label only this target; * is a wildcard. Repeatable."),
    ] = None,
    people: Annotated[
        bool, Option("--people", description="Label every person of demo or suite.")
    ] = False,
    class_per_target: Annotated[
        bool, Option("--class-per-target", description="Give each target its own class.")
    ] = False,
    allow_unannotated: Annotated[
        bool,
        Option("--allow-unannotated", description="Treat unannotated targets as background."),
    ] = False,
    image_format: Annotated[Literal["jpg", "png"], Option(description="Image format.")] = "jpg",
    antialias: options.Antialias = False,
    *,
    source_options: SourceOptions,
) -> None:
    """Write labelled views as a COCO or YOLO training set."""
    from vptz.core.console import open_with_progress, show_progress
    from vptz.core.files import get_absolute_path
    from vptz.core.scenario import SourceSpec
    from vptz.core.view_export import exporter
    from vptz.core.view_export.settings import ExportSettings

    settings = ExportSettings(
        format=label_format,
        count=count,
        size=options.parse_size(size),
        fov=_parse_fov_range(fov),
        blur=blur,
        positive_share=positive_share,
        validation_share=validation_share,
        seed=seed,
        poses=poses,
        sequences=tuple(sequence or ()),
        people=people,
        class_per_target=class_per_target,
        allow_unannotated=allow_unannotated,
        image_format=image_format,
        antialias=antialias,
    )
    collection = open_with_progress(SourceSpec(source, **source_options))
    with show_progress() as on_progress:
        summary = exporter.export_views(
            collection.scenarios, get_absolute_path(out), settings, on_progress
        )
    source_notes = (note for scenario in collection.scenarios for note in scenario.notes)
    for line in dict.fromkeys([*source_notes, *summary.notes, *collection.problems]):
        print(f"vptz: {sanitize_text(format_as_options(line))}", file=sys.stderr)
    counts = summary.image_counts
    lines = (
        f"{format_count(sum(counts.values()), 'view')}: {counts['train']:,} train, "
        f"{counts['val']:,} val; {summary.positive_count:,} with a target",
        f"{format_count(summary.box_count, 'label')} of {', '.join(summary.classes)}",
        f"check them in {out / exporter.SHEET_NAME}",
    )
    print("\n".join(map(sanitize_text, lines)))
    if collection.problems:
        raise Exit(EXIT_PROBLEMS_FOUND)


def _parse_fov_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    minimum, _, maximum = text.partition(",")
    try:
        return float(minimum), float(maximum or minimum)
    except ValueError:
        raise InputError(f"--fov must be MIN,MAX in degrees, such as 30,90, got {text}") from None
