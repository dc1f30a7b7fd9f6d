"""Compare the ground truth with the video's pixels, in a scene whose background is sky."""

import csv
import tomllib

import av
import numpy as np
import pytest

from support.reference import Pinhole
from vptz.core.synthetic.generator import generate_scenario
from vptz.core.synthetic.schema import load_scene

WIDTH, FPS = 1536, 6
DEGREES_PER_PIXEL = 360 / WIDTH
SCENE = f"""
width = {WIDTH}
fps = {FPS}
seconds = 6
shutter = 0
noise = 0
qp = 10
light = {{ sun = [0, 0, 0] }}
props = [{{ kind = "box", at = [1.6, -1.6], size = [0.7, 3, 0.7] }}]
sequences = [
    {{ person = "ann", part = "body" }},
    {{ person = "ann", part = "head" }},
    {{ person = "ann", part = "torso" }},
    {{ person = "bo", part = "item" }},
    {{ person = "cy", part = "body" }},
]
[[people]]
name = "ann"
top = "#10c010"
bottom = "#202020"
pattern = "plain"
stops = 0
runs = 0
route = [[-3, -2.5], [2, -3.2], [4, -1]]
[[people]]
name = "bo"
top = "#202020"
carries = "ball"
item_colour = "#e010e0"
pace = 0.7
stops = 0
runs = 0
route = [[-3, 2.5], [4, 2.5]]
[[people]]
name = "cy"
route = [[9, -9]]
"""


@pytest.fixture(scope="module")
def generated_scenario(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated")
    (directory / "scene.toml").write_text(SCENE)
    omitted_names = generate_scenario(
        load_scene(str(directory / "scene.toml")), 4, directory / "out", lambda _: None
    )
    return directory / "out", omitted_names


@pytest.fixture(scope="module")
def frames(generated_scenario):
    with av.open(generated_scenario[0] / "video.mp4") as video:
        return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])


@pytest.fixture(scope="module")
def background(frames):
    return np.median(frames[::7], axis=0)


def read_boxes(generated_scenario, name):
    with (generated_scenario[0] / f"{name}.csv").open() as file:
        return {int(frame): [*map(float, rest)] for frame, *rest in list(csv.reader(file))[1:]}


def read_unoccluded_boxes(generated_scenario, name):
    return {
        frame: row
        for frame, row in read_boxes(generated_scenario, name).items()
        if abs(row[0] - 135) > 24
    }


def create_close_up_camera(angular_box):
    return Pinhole(*angular_box[:2], 1.4 * max(angular_box[2:]), 120, 120)


def measure_margins(mask, angular_box):
    """Return the margin between the mask and each side of the box, in panorama pixels."""
    camera = create_close_up_camera(angular_box)
    x, y, w, h = camera.project_box(angular_box)
    rows, columns = np.nonzero(mask)
    margins = columns.min() - x, rows.min() - y, x + w - columns.max() - 1, y + h - rows.max() - 1
    return np.degrees(np.array(margins) / camera.focal) / DEGREES_PER_PIXEL


def get_foreground_mask(frame, background, angular_box):
    camera = create_close_up_camera(angular_box)
    return abs(camera.render_view(frame) - camera.render_view(background)).max(axis=2) > 35


def test_body_box_is_tight_across_the_seam(generated_scenario, frames, background):
    rows = read_unoccluded_boxes(generated_scenario, "ann-body")
    pans = [row[0] for row in rows.values()]
    assert len(rows) > 15 and min(pans) < -172 and max(pans) > 172
    for frame, angular_box in rows.items():
        mask = get_foreground_mask(frames[frame], background, angular_box)
        assert abs(measure_margins(mask, angular_box)).max() < 1.5, frame


def test_head_box_is_tight_at_top_and_sides(generated_scenario, frames, background):
    for frame, angular_box in read_unoccluded_boxes(generated_scenario, "ann-head").items():
        mask = get_foreground_mask(frames[frame], background, angular_box)
        mask[78:] = False  # the neck and shoulders
        assert abs(measure_margins(mask, angular_box)[:3]).max() < 1.5, frame


def test_torso_box_spans_the_shirt(generated_scenario, frames):
    for frame, angular_box in read_unoccluded_boxes(generated_scenario, "ann-torso").items():
        close_up = create_close_up_camera(angular_box).render_view(frames[frame])
        red, green, blue = close_up.transpose(2, 0, 1)
        _, top, _, bottom = measure_margins(green > np.maximum(red, blue) + 40, angular_box)
        assert abs(top) < 2.5 and abs(bottom) < 0.2 * angular_box[3] / DEGREES_PER_PIXEL, frame


def test_ball_box_follows_the_toss(generated_scenario, frames):
    rows, margins = read_boxes(generated_scenario, "bo-ball"), []
    for frame, angular_box in rows.items():
        close_up = create_close_up_camera(angular_box).render_view(frames[frame])
        red, green, blue = close_up.transpose(2, 0, 1)
        margins.append(measure_margins(np.minimum(red, blue) > green + 40, angular_box))
    assert np.ptp([row[1] for row in rows.values()]) > 12
    assert np.min(margins) > -1.5
    assert abs(np.median(margins, axis=0)).max() < 1.5  # hands and white seams cover some edges


def test_occluded_target_keeps_its_box_and_has_occ_attribute(
    generated_scenario, frames, background
):
    rows = read_boxes(generated_scenario, "ann-torso")
    frame, angular_box = min(rows.items(), key=lambda row: abs(row[1][0] - 135))
    assert not get_foreground_mask(frames[frame], background, angular_box).any()
    assert list(rows) == list(range(len(frames)))
    sequences = tomllib.loads((generated_scenario[0] / "scenario.toml").read_text())["sequences"]
    occluded = {entry["name"]: "OCC" in entry["attributes"] for entry in sequences}
    assert occluded == {"ann-body": True, "ann-head": True, "ann-torso": True, "bo-ball": False}


def test_permanently_occluded_target_is_omitted(generated_scenario):
    assert generated_scenario[1] == ["cy-body"]
    assert not (generated_scenario[0] / "cy-body.csv").exists()
