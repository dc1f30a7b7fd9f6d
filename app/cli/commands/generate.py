"""The `vptz generate` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vptz.core.errors import InputError


def generate_scenarios(
    scene: Annotated[
        str, Argument(help="A scene file, a built-in scene (atrium, lab, square, demo) or suite.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Output directory; must be new or empty.")],
    seed: Annotated[int, Option(help="Random seed for trajectories, clothes and props.")] = 0,
) -> None:
    """Generate a synthetic scenario with exact ground truth."""
    from vptz.core.console import show_progress
    from vptz.core.synthetic.builtin import BUILTIN_SEEDS
    from vptz.core.synthetic.generator import generate_scenario
    from vptz.core.synthetic.schema import load_scene
    from vptz.core.synthetic.staging import create_staging_directory

    if seed < 0:
        raise InputError(f"--seed must be at least 0, got {seed}")
    subdirectories = (
        {name: name for name in BUILTIN_SEEDS["suite"]} if scene == "suite" else {scene: ""}
    )
    scenes = {name: load_scene(name) for name in subdirectories}
    omitted_names: dict[str, list[str]] = {}
    with create_staging_directory(out) as staging_directory, show_progress() as on_progress:

        def report_scene_progress(fraction: float) -> None:
            on_progress(f"Generating {scene}", (len(omitted_names) + fraction) / len(scenes))

        for name, spec in scenes.items():
            omitted_names[name] = generate_scenario(
                spec, seed, staging_directory / subdirectories[name], report_scene_progress
            )
    for name, spec in scenes.items():
        for sequence in omitted_names[name]:
            print(f"{name}: omitted {sequence}: its target is occluded", file=sys.stderr)
        sequence_count = len(spec.effective_sequences) - len(omitted_names[name])
        print(
            f"{out / subdirectories[name]}: {spec.frame_count} frames, {sequence_count} sequences"
        )
