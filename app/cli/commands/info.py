"""The `vptz info` command."""

from typing import TYPE_CHECKING, Any

from typer import Exit

from vptz.app.cli import options
from vptz.app.cli.source_options import SourceOptions, add_source_options
from vptz.core.text_format import align_columns, format_as_options, format_count, sanitize_text

if TYPE_CHECKING:
    from vptz.core.scenario import Scenario

EXIT_PROBLEMS_FOUND = 1


@add_source_options
def print_source_info(
    source: options.Source,
    as_json: options.AsJson = False,
    *,
    source_options: SourceOptions,
) -> None:
    """Describe the scenarios of a source.

    Prints the frame size, frame count, frame rate, sequences and attributes of each scenario.
    The exit status is 1 if the source has problems.
    """
    import json

    from vptz.core.console import open_with_progress
    from vptz.core.scenario import SourceSpec

    collection = open_with_progress(SourceSpec(source, **source_options))
    scenarios = [_describe_scenario(scenario) for scenario in collection.scenarios]
    problems = list(map(format_as_options, collection.problems))
    if as_json:
        print(json.dumps({"scenarios": scenarios, "problems": problems}, indent=2))
    else:
        blocks = [
            "\n".join(map(sanitize_text, _format_description(description)))
            for description in scenarios
        ]
        if len(scenarios) > 1:
            sequence_count = sum(len(description["sequences"]) for description in scenarios)
            blocks.append(f"{len(scenarios)} scenarios, {format_count(sequence_count, 'sequence')}")
        blocks += [f"problem: {sanitize_text(problem)}" for problem in problems]
        print("\n\n".join(blocks))
    if problems:
        raise Exit(EXIT_PROBLEMS_FOUND)


def _describe_scenario(scenario: "Scenario") -> dict[str, Any]:
    import numpy as np

    from vptz.core.datasets.projection_builder import describe_options

    frame_source, projection = scenario.frame_source, scenario.projection
    timestamps = frame_source.timestamps
    intervals = np.diff(timestamps)
    projection_options = describe_options(projection, frame_source)
    projection_options.pop("projection", None)
    return {
        "name": scenario.name,
        "footage": str(frame_source.path),
        "projection": projection.name,
        "hfov": round(projection.default_camera.hfov, 6) if projection.is_flat else None,
        "projection_options": projection_options,
        "width": frame_source.width,
        "height": frame_source.height,
        "frames": len(timestamps),
        "fps": round(len(intervals) / timestamps[-1], 6) if len(intervals) else None,
        # Some containers round times to milliseconds.
        "variable_rate": bool(len(intervals) and np.ptp(intervals) > 0.0021),
        "seconds": round(timestamps[-1] + intervals[-1], 6) if len(intervals) else 0.0,
        "sequences": [
            {
                "name": sequence.name,
                "first_frame": sequence.first_frame,
                "last_frame": sequence.last_frame,
                "annotated_frames": len(sequence.frames),
                "gaps": int((np.diff(sequence.frames) > 1).sum()),
                "attributes": list(sequence.attributes),
                "mask": sequence.mask and str(sequence.mask),
            }
            for sequence in scenario.sequences
        ],
        "notes": list(map(format_as_options, scenario.notes)),
    }


def _format_description(description: dict[str, Any]) -> list[str]:
    hfov_text = f", hfov {description['hfov']:g}°" if description["hfov"] else ""
    summary = (
        f"{description['width']}x{description['height']} {description['projection']}{hfov_text}, "
    )
    summary += format_count(description["frames"], "frame")
    if description["fps"]:
        variable_text = " (variable)" if description["variable_rate"] else ""
        fps, duration = round(description["fps"], 3), description["seconds"]
        summary += f" at {fps:g} fps{variable_text}, {duration:.1f} s"
    rows = [
        (
            sequence["name"],
            f"{sequence['first_frame']}-{sequence['last_frame']}",
            str(sequence["annotated_frames"]),
            str(sequence["gaps"]),
            " ".join(sequence["attributes"]),
        )
        for sequence in description["sequences"]
    ]
    header = "sequence", "frames", "annotated", "gaps", "attributes"
    table = (
        align_columns([header, *rows])
        if rows
        else ["no sequences; add ground truth with --truth FILE"]
    )
    notes = [f"note: {note}" for note in description["notes"]]
    settings = [
        f"{name}: {_format_option_value(value)}"
        for name, value in description["projection_options"].items()
    ]
    details = description["footage"], summary, *settings, *table, *notes
    return [description["name"], *(f"  {line}" for line in details)]


def _format_option_value(value: str | float | tuple[float, ...]) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format_option_value, value))
    return value if isinstance(value, str) else f"{value:g}"
