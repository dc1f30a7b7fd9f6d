"""The effect of a source's projection and pixel aspect ratio on its scenario."""

from types import SimpleNamespace

import numpy as np
import pytest

from support.synthetic_video import (
    build_sv3d_box,
    insert_mp4_boxes,
    make_background,
    make_slide_boxes,
    make_walk_records,
    render_flat_frames,
    write_anamorphic_video,
    write_ground_truth,
    write_video,
)
from vptz.core.annotation.provenance import build_track
from vptz.core.annotation.saving import TrackChange, save_annotation
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import ViewRequest
from vptz.core.projections import EQUIRECTANGULAR, Flat
from vptz.core.rendering.view_source import open_view_source
from vptz.core.results.replay import reopen_run
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunOptions


def open_scenario(source, **options):
    return open_scenarios(SourceSpec(str(source), **options)).select_scenario()


def save_copy(scenario, path):
    track = build_track(scenario.sequences[0], scenario.frame_source.timestamps, {})
    save_annotation(scenario, [TrackChange(track, track)], path, updates_existing=False)
    return path


@pytest.fixture
def cubemap(tmp_path):
    path = write_video(tmp_path / "cubemap.mp4", [make_background((96, 64))] * 3)
    return insert_mp4_boxes(path, build_sv3d_box(b"cbmp", (0, 0)))


def test_an_explicit_projection_overrides_the_cubemap_tag(tmp_path, cubemap):
    assert open_scenario(cubemap).projection.name == "cubemap"
    assert open_scenario(cubemap, projection="flat").projection.is_flat
    scenario_file = tmp_path / "scenario.toml"
    scenario_file.write_text('video = "cubemap.mp4"')
    assert open_scenario(scenario_file).projection.name == "cubemap"
    assert open_scenario(scenario_file, projection="equirectangular").projection == EQUIRECTANGULAR
    scenario_file.write_text('video = "cubemap.mp4"\nprojection = "equirectangular"')
    assert open_scenario(scenario_file).projection == EQUIRECTANGULAR


def test_a_saved_scenario_keeps_the_projection_override(tmp_path, cubemap):
    ground_truth = write_ground_truth(tmp_path / "a.csv", make_walk_records(3))
    scenario = open_scenario(cubemap, ground_truth=str(ground_truth), projection="equirectangular")
    assert open_scenario(save_copy(scenario, tmp_path / "copy" / "scenario.toml")).sequences


@pytest.fixture
def anamorphic_scenario(tmp_path):
    path = write_anamorphic_video(
        tmp_path / "a.mp4", render_flat_frames(make_slide_boxes(3)), "4/3"
    )
    ground_truth = write_ground_truth(tmp_path / "a.csv", make_slide_boxes(3), flat=True)
    return open_scenario(path, ground_truth=str(ground_truth), projection="flat")


def test_non_square_pixels_are_displayed_wider_with_their_ground_truth(anamorphic_scenario):
    camera = anamorphic_scenario.projection.flat_camera
    with open_view_source(anamorphic_scenario) as view_source:
        view = view_source.render_view(ViewRequest(2, camera, False))
    assert view.shape == (144, 256, 3)
    rows, columns = np.nonzero(view[..., 2] > 170)
    drawn_box = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert drawn_box == pytest.approx((32, 42, 32, 32), abs=2)  # chroma is subsampled
    assert anamorphic_scenario.sequences[0].get_target(2).project_box(camera) == pytest.approx(
        (32, 42, 32, 32)
    )


def test_annotations_are_saved_in_stored_pixels(tmp_path, anamorphic_scenario):
    path = save_copy(anamorphic_scenario, tmp_path / "copy" / "scenario.toml")
    saved_rows = np.loadtxt(path.with_name("a.csv"), delimiter=",", skiprows=1)
    assert saved_rows[:, 1:].tolist() == make_slide_boxes(3).tolist()


def test_a_run_recorded_with_square_pixels_reopens_with_its_own_geometry(anamorphic_scenario):
    frame_source, projection = (
        anamorphic_scenario.frame_source,
        Flat(Camera.from_hfov(192, 144, 60)),
    )
    sequence = TargetSequence(
        "a", np.arange(3), make_slide_boxes(3).astype(float), projection=projection
    )
    run_spec = SimpleNamespace(
        source_spec=anamorphic_scenario.source_spec,
        footage_fingerprint=frame_source.get_fingerprint(),
        ground_truth_fingerprint=sequence.compute_fingerprint(),
        sequence="a",
        projection=projection,
        flat_camera=projection.flat_camera,
        settings=RunOptions().to_settings(projection),
        drawn_box=None,
        last_frame=None,
    )
    scenario, episode = reopen_run(run_spec, anamorphic_scenario)
    assert scenario.projection == projection
    assert episode.sequence.records.tolist() == make_slide_boxes(3).tolist()
