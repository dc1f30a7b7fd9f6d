"""Render a contact sheet per scenario: one row per sequence, with the ground-truth boxes.

python benchmarks/contact_sheet.py [SOURCE [OUTPUT_DIRECTORY]]

The defaults are `demo` and a new temporary directory.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from vptz.core.console import open_with_progress
from vptz.core.geometry import Box, Camera, Target
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import ViewRequest
from vptz.core.rendering.view_source import ViewSource, open_view_source
from vptz.core.scenario import Scenario, SourceSpec

COLUMN_COUNT, CELL_SIZE = 10, 150
GREEN, WHITE = (0, 255, 0), (255, 255, 255)


def project_box(target: Target, camera: Camera) -> Box:
    box = target.project_box(camera)
    assert box is not None  # the camera faces the target
    return box


def render_close_up(view_source: ViewSource, sequence: TargetSequence, row: int) -> np.ndarray:
    target = sequence.get_target_by_index(row)
    camera = Camera(*target.direction, 90, CELL_SIZE, CELL_SIZE)
    span = max(project_box(target, camera)[2:]) / CELL_SIZE
    camera = replace(camera, fov=2 * np.degrees(np.arctan(1.6 * span)))
    image = view_source.render_view(ViewRequest(int(sequence.frames[row]), camera, antialias=True))
    x, y, w, h = project_box(target, camera)
    cv2.rectangle(image, (round(x) - 1, round(y) - 1), (round(x + w), round(y + h)), GREEN)
    return image


def render_contact_sheet(scenario: Scenario) -> np.ndarray:
    image = np.zeros((len(scenario.sequences) * CELL_SIZE, COLUMN_COUNT * CELL_SIZE, 3), np.uint8)
    cells = [
        (sequence.frames[row], sequence_index * CELL_SIZE, column * CELL_SIZE, sequence, row)
        for sequence_index, sequence in enumerate(scenario.sequences)
        for column, row in enumerate(
            np.linspace(0, len(sequence.frames) - 1, COLUMN_COUNT).astype(int)
        )
    ]
    with open_view_source(scenario) as view_source:
        for _, y, x, sequence, row in sorted(cells, key=lambda cell: cell[0]):
            close_up = render_close_up(view_source, sequence, row)
            image[y : y + CELL_SIZE, x : x + CELL_SIZE] = close_up
    for sequence_index, sequence in enumerate(scenario.sequences):
        label = " ".join((sequence.name, *sequence.attributes))
        image[sequence_index * CELL_SIZE : sequence_index * CELL_SIZE + 18] //= 3
        cv2.putText(
            image, label, (4, sequence_index * CELL_SIZE + 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, WHITE
        )
    return image


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else "demo"
    output_directory = Path(
        sys.argv[2] if len(sys.argv) > 2 else tempfile.mkdtemp(prefix="vptz-sheets-")
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for scenario in open_with_progress(SourceSpec(source)).scenarios:
        path = output_directory / f"{scenario.name}.png"
        cv2.imencode(".png", render_contact_sheet(scenario))[1].tofile(path)
        print(path)
