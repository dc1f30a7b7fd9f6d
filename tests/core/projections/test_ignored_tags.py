"""Annotation and runs of version 0.4.0, which ignored spherical and stereo tags."""

from dataclasses import replace

import pytest

import vptz
from support.synthetic_video import (
    build_mp4_box,
    build_sv3d_box,
    insert_mp4_boxes,
    make_background,
    make_walk_records,
    write_ground_truth,
    write_video,
)
from vptz.app.report.thumbnails import VideoLocator
from vptz.core.annotation.provenance import build_track
from vptz.core.annotation.saving import TrackChange, save_annotation
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.progress import ignore_progress
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.results.replay import reopen_run
from vptz.core.results.run_files import load_metadata
from vptz.core.scenario import SourceSpec

BOXES = {
    "pose": build_sv3d_box(pose=(30, 0, 10)),
    "crop": build_sv3d_box(values=(0, 0, 2**30, 2**30)),
    "cubemap": build_sv3d_box(b"cbmp", (0, 0)),
    "stereo": build_mp4_box(b"st3d", bytes([0, 0, 0, 0, 1])),
}
SIZE = 128, 64
UNTAGGED = {
    "projection": "equirectangular",
    "stereo": "mono",
    "orientation": (0, 0, 0),
    "coverage": (360, 180),
}
SCENARIO_TEXT = 'video = "a.mp4"\n[[sequences]]\nname = "a"\ntruth = "a.csv"\n'
PROVENANCE_TEXT = 'interpolated = "1"\n'


def open_scenario(path, **options):
    return open_scenarios(SourceSpec(str(path), **options)).select_scenario()


def save_first_sequence(scenario, path, updates_existing):
    track = build_track(scenario.sequences[0], scenario.frame_source.timestamps, {})
    save_annotation(scenario, [TrackChange(track, track)], path, updates_existing)


def assert_is_untagged(scenario):
    assert scenario.projection == EQUIRECTANGULAR
    assert (scenario.frame_source.width, scenario.frame_source.height) == SIZE


@pytest.fixture(params=BOXES)
def path(request, tmp_path):
    write_ground_truth(tmp_path / "a.csv", make_walk_records(3))
    video = write_video(tmp_path / "a.mp4", [make_background(SIZE)] * 3)
    insert_mp4_boxes(video, BOXES[request.param])
    (tmp_path / "scenario.toml").write_text(SCENARIO_TEXT)
    return tmp_path / "scenario.toml"


@pytest.mark.parametrize("header", ["", 'projection = "equirectangular"\n'])
def test_a_file_of_the_old_editor_keeps_its_meaning(path, header):
    path.write_text(header + SCENARIO_TEXT + PROVENANCE_TEXT)
    for source in path, path.with_name("a.mp4"):
        assert_is_untagged(scenario := open_scenario(source))
        assert ["are ignored" in note for note in scenario.notes] == [True]
    save_first_sequence(scenario, path, updates_existing=True)
    assert_is_untagged(scenario := open_scenario(path))
    assert not scenario.notes


def test_a_hand_written_file_follows_the_tags_with_a_note(path):
    scenario = open_scenario(path)
    untagged = open_scenario(path, **UNTAGGED)
    assert scenario.get_footage_fingerprint() != untagged.get_footage_fingerprint()
    assert any("0.4.0" in note for note in scenario.notes)
    assert not untagged.notes


@pytest.mark.parametrize("name", ["scenario.toml", "new.toml"])
@pytest.mark.parametrize("header", ["", 'projection = "flat"\nhfov = 60\n'])
def test_the_editor_states_what_the_tags_set(path, name, header):
    if header:
        path.with_name("a.csv").write_text("frame,x,y,w,h\n0,5,5,9,9\n1,5,5,9,9\n2,5,5,9,9\n")
    path.write_text(header + SCENARIO_TEXT)
    scenario, saved_path = open_scenario(path), path.with_name(name)
    save_first_sequence(scenario, saved_path, updates_existing=saved_path == path)
    saved_path.write_text(saved_path.read_text() + PROVENANCE_TEXT)
    saved = open_scenario(saved_path)
    assert saved.get_footage_fingerprint() == scenario.get_footage_fingerprint()
    assert not any("0.4.0" in note for note in saved.notes)


def test_tagged_annotation_is_not_added_to_a_file_of_the_old_editor(path):
    scenario = open_scenario(path)
    path.write_text(SCENARIO_TEXT + PROVENANCE_TEXT)
    with pytest.raises(InputError, match="has other projection settings"):
        save_first_sequence(scenario, path, updates_existing=False)


@pytest.mark.slow
def test_an_old_run_reopens_without_tags(path):
    path.with_name("a.csv").write_text("1,60,20,9,9\n2,61,20,9,9\n3,62,20,9,9\n")  # pixels
    output_directory = path.with_name("out")
    scenario = vptz.open_scenario(path, **UNTAGGED)
    vptz.evaluate(scenario, "oracle", out=output_directory, processing_delay=0, jobs=1)
    [run_directory] = (output_directory / "runs").iterdir()
    spec = replace(load_metadata(run_directory).spec, source_spec=SourceSpec(str(path)))
    assert_is_untagged(reopen_run(spec)[0])
    assert_is_untagged(VideoLocator([], ignore_progress).find_scenario([spec]))
