"""The `vptz replay` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from vptz.app.cli.options import parse_size
from vptz.core.errors import InputError
from vptz.core.text_format import format_count

EXIT_MISMATCH = 1
MAX_PRINTED_MISMATCHES = 10


def replay_run(
    run: Annotated[Path, Argument(help="Run directory: DIR/runs/ID.", show_default=False)],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Also export the run as an MP4 clip."),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            metavar="WxH",
            help="Clip size in pixels, rounded up to even numbers. The vertical field of view is "
            "unchanged.  [default: the run's view size]",
        ),
    ] = None,
    no_overlays: Annotated[
        bool, Option("--no-overlays", help="Export the clip without boxes, captions and the map.")
    ] = False,
    source: Annotated[
        str | None, Option(help="New location of a moved source.", show_default=False)
    ] = None,
) -> None:
    """Recompute a stored run and verify it.

    Uses the recorded tracker outputs, so no tracker code is executed. The exit status is 1 if the
    result differs from the record.
    """
    import sys

    from vptz.app.terminal_tables import print_results
    from vptz.app.video_export.export import export_clip
    from vptz.core.console import show_progress
    from vptz.core.results.replay import (
        find_mismatches,
        has_changed_targets,
        reopen_moved_run,
        reopen_run,
    )
    from vptz.core.results.run_files import load_record

    clip_size = parse_size(size)
    if not output and (clip_size or no_overlays):
        raise InputError("--size and --no-overlays apply to a clip; add --output clip.mp4")
    record = load_record(run)
    spec = record.metadata.spec
    scenario, episode = reopen_moved_run(spec, source) if source else reopen_run(spec)
    if mismatches := list(find_mismatches(record, episode)):
        for line in mismatches[:MAX_PRINTED_MISMATCHES]:
            print(f"vptz: {line}", file=sys.stderr)
        difference_count = format_count(len(mismatches), "difference")
        print(f"vptz: {run} does not match its record: {difference_count}", file=sys.stderr)
        raise Exit(EXIT_MISMATCH)
    print_results([record.metadata])
    if record.commands is None:
        print(f"\nAll {len(record.steps)} steps match the record.")
        if has_changed_targets(spec, episode):
            print(
                "The scenario's other targets or absences have changed, so the identity metrics "
                "are not verified; evaluate again to update them."
            )
    else:
        print(f"\nThe poses of {format_count(len(record.commands), 'command')} match the record.")
    if output:
        with show_progress() as on_progress:
            message = export_clip(
                record,
                scenario,
                episode,
                output,
                on_progress,
                size=clip_size,
                overlays=not no_overlays,
            )
        print(message)
