"""Projection options in commands, scenario files and stored results."""

import json
import shutil

import numpy as np
import pytest

import vptz
from support.synthetic_video import (
    build_sv3d_box,
    insert_mp4_boxes,
    make_background,
    make_walk_records,
    write_ground_truth,
    write_image,
    write_video,
)
from vptz.core.annotation.provenance import build_track
from vptz.core.annotation.saving import TrackChange, save_annotation
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.projections import DualFisheye, Equirectangular, Fisheye
from vptz.core.results.replay import reopen_run
from vptz.core.results.run_files import load_metadata
from vptz.core.scenario import SourceSpec


def open_scenario(path, **options):
    return open_scenarios(SourceSpec(str(path), **options)).select_scenario()


@pytest.fixture
def video(tmp_path):
    write_ground_truth(tmp_path / "a.csv", make_walk_records(3))
    return write_video(tmp_path / "a.mp4", [make_background((128, 64))] * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"projection": "barrel"}, "`projection` must be equirectangular, cubemap"),
        ({"orientation": "1,2"}, "`orientation` must be yaw, pitch and roll"),
        ({"orientation": "1,2,nan"}, "`orientation` must be yaw, pitch and roll"),
        ({"coverage": (400, 90)}, "`coverage` must span"),
        ({"lens_fov": 190}, "`lens_fov` does not apply to equirectangular"),
        ({"projection": "fisheye", "lens_fov": 0}, r"`lens_fov` must be .* \[30, 360\]"),
        ({"projection": "fisheye", "lens_centre": (500, 9)}, "`lens_centre` must be one point"),
        ({"projection": "dual-fisheye", "mount": "wall"}, "`mount` does not apply"),
    ],
)
def test_invalid_options_are_rejected(video, options, message):
    with pytest.raises(InputError, match=message):
        open_scenario(video, **options)


def test_options_override_the_scenario_file_which_overrides_tags(tmp_path, video):
    insert_mp4_boxes(video, build_sv3d_box(pose=(0, 0, 10)))
    path = tmp_path / "scenario.toml"
    path.write_text('video="a.mp4"\nprojection="Fisheye"\nmount="wall"\norientation=[0, 5, 0]')
    assert open_scenario(path).projection == Fisheye((0, 5, 0), mount="wall")
    assert open_scenario(path, mount="floor", orientation="0,0,0").projection == Fisheye(
        mount="floor"
    )
    assert open_scenario(path, projection="dual-fisheye").projection == DualFisheye((0, 5, 0))
    path.write_text('video="a.mp4"\nlens_fov="wide"')
    with pytest.raises(InputError, match=r"scenario\.toml: lens_fov must be a number"):
        open_scenario(path)


@pytest.mark.parametrize(
    "options",
    [
        {
            "projection": "dual-fisheye",
            "lens_fov": 195.5,
            "lens_centre": "30,33",
            "lens_radius": 29,
        },
        {"projection": "fisheye", "mount": "floor", "orientation": (1, 2, 3)},
        {"stereo": "side-by-side", "coverage": (180, 180)},
        {"stereo": "top-bottom", "projection": "flat"},
        {"projection": "eac"},
    ],
)
def test_saved_annotation_keeps_the_options(tmp_path, video, options):
    scenario = open_scenario(video, **options)
    save_annotation(scenario, [], tmp_path / "b.toml", updates_existing=False)
    saved = open_scenario(tmp_path / "b.toml")
    assert saved.projection.get_parameters() == scenario.projection.get_parameters()
    assert saved.get_footage_fingerprint() == scenario.get_footage_fingerprint()
    assert saved.get_footage_fingerprint() != open_scenario(video).get_footage_fingerprint()


def test_annotation_is_not_added_to_a_file_with_another_orientation(tmp_path, video):
    path, ground_truth = tmp_path / "b.toml", str(tmp_path / "a.csv")
    scenario = open_scenario(video, ground_truth=ground_truth)
    track = build_track(scenario.sequences[0], scenario.frame_source.timestamps, {})
    save_annotation(scenario, [TrackChange(track, track)], path, updates_existing=False)
    rotated = open_scenario(video, ground_truth=ground_truth, orientation=(9, 0, 0))
    with pytest.raises(InputError, match="has other projection settings"):
        save_annotation(rotated, [TrackChange(track, track)], path, updates_existing=False)
    save_annotation(open_scenario(path, orientation=(9, 0, 0)), [], path, updates_existing=True)
    assert open_scenario(path).projection == Equirectangular((9, 0, 0))
    assert len(open_scenario(path).sequences) == 1


def test_default_options_keep_the_fingerprint(video):
    scenario = open_scenario(video, stereo="mono", orientation=(0, 0, 0), coverage=(360, 180))
    expected = open_scenario(video).frame_source.get_fingerprint()
    assert scenario.get_footage_fingerprint() == expected


def test_lens_circle_is_measured_within_a_pixel(tmp_path):
    rows, columns = np.indices((540, 960)) + 0.5
    image = make_background((960, 540)) // 2 + 60
    image[np.hypot(columns - 470.5, rows - 262) > 300] = 8  # cropped at the top and the bottom
    image[200:300, 170:200] = 8  # a dark object at the rim
    projection = open_scenario(
        write_image(tmp_path / "a.bmp", image), projection="fisheye"
    ).projection
    circle = np.multiply(projection.circles, (960, 540, 960, 540))
    assert circle == pytest.approx((470.5, 262, 300, 300), abs=1)


@pytest.mark.slow
def test_runs_store_their_projection(tmp_path, video):
    for lens_fov in 200, 210:
        scenario = vptz.open_scenario(
            video, truth=tmp_path / "a.csv", projection="dual-fisheye", lens_fov=lens_fov
        )
        vptz.evaluate(scenario, "oracle", out=tmp_path / "out", processing_delay=0, jobs=1)
    directories = sorted((tmp_path / "out" / "runs").iterdir())
    specs = sorted((load_metadata(path).spec for path in directories), key=lambda s: s.scenario)
    assert [reopen_run(spec)[0].projection for spec in specs] == [
        DualFisheye(lens_fov=200),
        DualFisheye(lens_fov=210),
    ]
    document = json.loads((directories[0] / "run.json").read_text())
    assert list(document["setup"]["panorama"]) == [
        "projection",
        "orientation",
        "lens_fov",
        "circles",
    ]
    document["setup"]["panorama"]["circles"] = [0.5]
    damaged = shutil.copytree(directories[0], tmp_path / "damaged")
    (damaged / "run.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="is damaged"):
        load_metadata(damaged)
