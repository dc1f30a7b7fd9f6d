import csv

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

import vptz
from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario
from vptz.core.view_export import exporter
from vptz.core.view_export.settings import ExportSettings

SIZE = 160, 120


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    with vptz.open_scenario(write_scenario(tmp_path_factory.mktemp("walk"))) as opened_scenario:
        yield opened_scenario


def export_rows(source, directory, **options):
    summary = vptz.export_views(source, directory, **{"size": SIZE, "count": 20, **options})
    text = (directory / "views.csv").read_text("utf-8-sig")
    return summary, list(csv.DictReader(text.splitlines()))


def find_red_box(image_path):
    image = cv2.imread(str(image_path)).astype(int)
    return vptz.Box(*cv2.boundingRect((image[..., 2] - image[..., 1] > 80).astype(np.uint8)))


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_pycocotools_reads_boxes_that_match_the_pixels(scenario, tmp_path):
    summary, _ = export_rows(scenario, tmp_path, fov=(30, 50))
    assert (summary.image_counts, summary.positive_count) == ({"train": 16, "val": 4}, 16)
    for split, expected_count in summary.image_counts.items():
        coco = COCO(tmp_path / f"annotations/instances_{split}.json")
        assert len(coco.imgs) == expected_count
        for image_id, image in coco.imgs.items():
            red_box = find_red_box(tmp_path / "images" / split / image["file_name"])
            if annotations := coco.loadAnns(coco.getAnnIds(image_id)):
                assert vptz.Box(*annotations[0]["bbox"]).compute_overlap(red_box) > 0.8
                assert coco.cats[annotations[0]["category_id"]]["name"] == "target"
            else:
                assert red_box.area < 40


def test_yolo_boxes_match_flat_views_that_stay_in_the_frame(tmp_path):
    source, directory = write_scenario(tmp_path / "flat", flat=True), tmp_path / "out"
    options = {"format": "yolo", "class_per_target": True, "image_format": "png"}
    _, rows = export_rows(source, directory, positive_share=1, count=10, **options)
    for row in rows:
        label_path = (directory / row["image"].replace("images", "labels")).with_suffix(".txt")
        class_index, x, y, w, h = np.loadtxt(label_path) * (1, *SIZE, *SIZE)
        red_box = find_red_box(directory / row["image"])
        assert (class_index, vptz.Box.around((x, y), w, h).compute_overlap(red_box) > 0.85) == (
            0,
            1,
        )
        assert cv2.imread(str(directory / row["image"])).max(axis=2).min() > 30
    expected_text = 'train: images/train\nval: images/val\nnames:\n  0: "red"\n'
    assert (directory / "data.yaml").read_text() == expected_text


def test_the_seed_or_the_view_table_reproduces_an_export(scenario, tmp_path):
    options = {"a": {}, "b": {}, "c": {"poses": tmp_path / "a/views.csv"}, "d": {"seed": 1}}
    for name, values in options.items():
        export_rows(scenario, tmp_path / name, count=6, blur=9, **values)
    a, b, c, d = (read_files(tmp_path / name) for name in options)
    assert a == b == c != d


def test_blur_has_its_length_and_direction(scenario, tmp_path):
    poses = "frame;pan;tilt;fov;blur;blur_angle\n0;150;-5;40;0;0\n0;150;-5;40;20;0\n"
    (tmp_path / "poses.csv").write_text(poses)
    _, rows = export_rows(scenario, tmp_path / "out", poses=tmp_path / "poses.csv")
    images = (cv2.imread(str(tmp_path / "out" / row["image"])).astype(int) for row in rows)
    masks = ((image[..., 2] - image[..., 1] > 15).astype(np.uint8) for image in images)
    sharp_box, blurred_box = map(cv2.boundingRect, masks)
    assert np.subtract(blurred_box, sharp_box)[2:] == pytest.approx((15, 0), abs=4)


def test_unannotated_frames_are_skipped_and_the_split_has_a_gap(scenario, tmp_path):
    records = make_walk_records(32)
    records[:4] = 0
    path = write_ground_truth(tmp_path / "gt.csv", records, [*range(8), *range(16, 32)])
    source = vptz.open_scenario(scenario.core_scenario.frame_source.path, truth=path)
    summary, rows = export_rows(
        source, tmp_path / "out", count=150, size=(16, 12), positive_share=0
    )
    frames = {s: {int(row["frame"]) for row in rows if row["split"] == s} for s in ("train", "val")}
    assert frames == {"train": {*range(8), *range(16, 24)}, "val": set(range(27, 32))}
    assert "8 of 32 frames are skipped" in summary.notes[0]
    (tmp_path / "poses.csv").write_text("frame,pan,tilt\n9,0,0\n")
    with pytest.raises(vptz.InputError, match="line 2: a target is unannotated in frame 9"):
        export_rows(source, tmp_path / "given", poses=tmp_path / "poses.csv")
    statuses = [source.get_ground_truth(frame, 160)["gt"].status for frame in (0, 5, 9)]
    assert statuses == ["absent", "in-view", "unannotated"]


def test_api_ground_truth_matches_the_rendered_view(scenario, tmp_path):
    arguments = 16, 175, 3, 40, SIZE  # the target is on the seam
    cv2.imwrite(str(tmp_path / "view.png"), scenario.render(*arguments))
    target = scenario.get_ground_truth(*arguments)["red"]
    assert target.box.compute_overlap(find_red_box(tmp_path / "view.png")) > 0.9
    assert scenario.get_ground_truth(16, camera=vptz.Camera(175, 3, 40, *SIZE)) == {"red": target}
    behind = scenario.get_ground_truth(16)["red"]
    assert (behind.status, behind.box) == ("out-of-view", None)
    assert behind.direction == pytest.approx((-178, -1))
    with pytest.raises(vptz.InputError, match=r"`frame` must be in \[0, 31\]"):
        scenario.get_ground_truth(32)


def test_existing_files_are_kept_and_a_cancelled_export_leaves_none(scenario, tmp_path):
    def cancel_rendering(description, fraction):
        if description == "Rendering views":
            raise KeyboardInterrupt

    settings = ExportSettings(count=3, size=SIZE)
    with pytest.raises(KeyboardInterrupt):
        exporter.export_views([scenario.core_scenario], tmp_path, settings, cancel_rendering)
    assert not list(tmp_path.iterdir())
    (tmp_path / "views.csv").write_text("mine")
    with pytest.raises(vptz.InputError, match="is not empty"):
        export_rows(scenario, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "options",
    [{"count": 0}, {"fov": (60, 30)}, {"blur": np.nan}, {"format": "voc"}, {"people": True}],
)
def test_invalid_options_are_named(scenario, tmp_path, options):
    with pytest.raises(vptz.InputError, match=f"`{next(iter(options))}`"):
        export_rows(scenario, tmp_path, **options)


def test_the_command_equals_the_function(scenario, cli, tmp_path):
    source = scenario.core_scenario.source_spec.source
    result = cli("export-views", source, "--count", 5, "--size", "160x120", "--fov", "40,60")
    assert result.stdout.startswith("5 views: 4 train, 1 val"), result.stderr
    export_rows(scenario, tmp_path / "api", count=5, fov=(40, 60))
    assert read_files(tmp_path / "views") == read_files(tmp_path / "api")


@pytest.mark.slow
def test_people_labels_include_the_body_sequences_of_the_demo():
    from vptz.core.view_export.people import label_people

    demo = vptz.open_scenario("demo").core_scenario
    people = {sequence.name: sequence for sequence in label_people(demo, lambda *_: None)}
    body = next(sequence for sequence in demo.sequences if sequence.name == "emma-body")
    assert {"anna", "ben", "cleo", "emma", "finn"} <= people.keys()
    emma = people["emma"]
    np.testing.assert_allclose(emma.records, body.records[emma.frames], atol=0.01)
