"""Benchmark conventions: absence flags, frame rates, frame ranges, masks and box formats."""

import csv

import numpy as np
import pytest

from support.datasets import write_litiv, write_litiv_ground_truth
from support.synthetic_video import make_walk_records, write_frames
from vptz.core.datasets.masks import load_mask
from vptz.core.errors import InputError

BOXES = [[20 + 4 * index, 30, 16, 20] for index in range(6)]
ROWS = "".join(f"{x},{y},{w},{h}\n" for x, y, w, h in BOXES)


def write_sequence(directory, files, frame_directory="img", frame_count=6):
    images = np.full((frame_count, 80, 160, 3), 128, "u1")
    for image, (x, y, w, h) in zip(images, BOXES, strict=False):
        image[y : y + h, x : x + w] = 255, 0, 0
    write_frames(directory / frame_directory, images, "{:06d}.png", first=1)
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


@pytest.mark.parametrize(
    "flag_files",
    [
        {"out_of_view.txt": "0,0,1,0,0,0", "full_occlusion.txt": "0,0,0,1,0,0\n"},
        {"absence.label": "0\n0\n1\n0\n0\n0\n", "cover.label": "8\n1\n8\n0\n7\n8\n"},
    ],
)
def test_absent_frames_are_unannotated(tmp_path, open_source, flag_files):
    write_sequence(tmp_path, {"groundtruth.txt": ROWS, **flag_files})
    direct_collection = open_source(
        tmp_path / "img", ground_truth=str(tmp_path / "groundtruth.txt"), projection="flat"
    )
    for collection in open_source(tmp_path), direct_collection:
        (sequence,) = collection.select_scenario().sequences
        assert sequence.frames.tolist() == [0, 1, 4, 5]
        assert sequence.records.tolist() == BOXES[:2] + BOXES[4:]


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"out_of_view.txt": "0,0,1"}, "has 3 flags, but the ground truth has 6 rows"),
        ({"absence.label": "0\nyes\n"}, "line 2: 'y' is not a flag"),
        ({"meta_info.ini": "anno_fps: fast"}, "anno_fps is 'fast', not a frame rate"),
        ({"groundtruth.txt": "0.175 0.5 0.1 0.25\n" * 6}, "normalised"),
        ({"groundtruth.txt": "x,y,w,h\n" + ROWS[:-3] + "-20\n"}, "line 7: the size is negative"),
        ({"groundtruth.txt": "1,1,21,31,16,20,0.9,1\n" * 6}, "has MOT rows, not polygons"),
        ({"groundtruth.txt": "m20,30,16,20,0,321\n" * 6}, "line 1: invalid mask"),
        ({"groundtruth.txt": "m0,0,99999,99999,0,1\n" * 6}, "line 1: invalid mask"),
    ],
)
def test_invalid_benchmark_files_name_the_cause(tmp_path, open_source, files, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_source(write_sequence(tmp_path, {"groundtruth.txt": ROWS, **files}))


@pytest.mark.parametrize(
    ("name", "text", "expected_fps"),
    [
        ("meta_info.ini", "[METAINFO]\nurl: x?fps=3\nanno_fps: 10Hz\r\nobject_class: dog\n", 10),
        ("sequence", "channels.color=color/%08d.jpg\nformat=default\nfps=25\n", 25),
        ("seqinfo.ini", "[Sequence]\nframeRate = 12,5 ; measured\n", 12.5),
    ],
)
def test_frame_rate_is_read_from_metadata(tmp_path, open_source, name, text, expected_fps):
    write_sequence(tmp_path, {"groundtruth.txt": ROWS, name: text}, "color")
    assert open_source(tmp_path).select_scenario().frame_source.timestamps[1] == 1 / expected_fps
    assert open_source(tmp_path, fps=5).select_scenario().frame_source.timestamps[1] == 1 / 5


@pytest.mark.parametrize("extra_cells", [",1,person,1", ",1,traffic light", ",1,no. 2,0.5"])
def test_mot_with_an_image_directory_and_class_names(tmp_path, open_source, extra_cells):
    rows = "".join(
        f"{n},1,{x + 1},{y + 1},{w},{h}{extra_cells}\n" for n, (x, y, w, h) in enumerate(BOXES, 1)
    )
    write_sequence(tmp_path, {"gt/gt.txt": rows, "seqinfo.ini": "imDir=pictures\n"}, "pictures")
    assert open_source(tmp_path).select_scenario().sequences[0].records.tolist() == BOXES


@pytest.mark.parametrize(
    "text",
    [
        "frame,xmin,ymin,xmax,ymax\n" + "".join(f"{n},20,30,36,50\n" for n in range(20)),
        "X2;Y2;Frame;X1;Y1\n" + "".join(f"36;50;{n};20;30\n" for n in range(20)),
        "x1,y1,x2,y2\n" + "20,30,36,50\n" * 20,
    ],
    ids=["min and max", "reordered", "no frame column"],
)
def test_corner_headers(parse_ground_truth, text):
    (sequence,) = parse_ground_truth(text, projection="flat")
    assert sequence.frames.tolist() == list(range(20))
    assert sequence.records.tolist() == [[20, 30, 16, 20]] * 20


@pytest.mark.parametrize("projection", ["flat", "equirectangular"])
@pytest.mark.parametrize(
    "text",
    [
        "0 0.175 0.5 0.1 0.25\n" * 20,
        "0 0.175 0.5 0.1 0.25 7\n",
        "frame,x,y,w,h\n1,0.175,0.5,0.1,0.25\n",
        "frame,x1,y1,x2,y2\n1,0.1,0.5,0.3,1.02\n",
        "1,1,0.175,0.5,0.1,0.25,1,-1,-1\n",
        "0.1,0.1,0.3,0.1,0.3,0.4,0.15,0.4\n" * 20,
    ],
    ids=["yolo", "yolo with id", "header", "corners", "mot", "polygon"],
)
def test_normalised_boxes_are_rejected(parse_ground_truth, text, projection):
    with pytest.raises(InputError, match="normalised"):
        parse_ground_truth(text, projection=projection)


def test_a_negative_size_without_a_header_is_unannotated(tmp_path, open_source):
    rows = ROWS.replace("28,30,16,20", "28,30,16,-20")
    scenario = open_source(write_sequence(tmp_path, {"groundtruth.txt": rows})).select_scenario()
    assert scenario.sequences[0].frames.tolist() == [0, 1, 3, 4, 5]
    assert "negative size, left unannotated: 1, such as line 3" in scenario.notes[-1]


def test_vot_masks_give_their_bounds_and_the_first_mask(tmp_path, open_source):
    rows = "m10,20,4,4,5,2,2,1,6\nm0,0,0,0,0\nm1;2;4;3;3;2\n" + "m20,30,16,20,0,320\n" * 3
    (sequence,) = (
        open_source(write_sequence(tmp_path, {"groundtruth.txt": rows})).select_scenario().sequences
    )
    assert sequence.frames.tolist() == [0, 2, 3, 4, 5]
    assert sequence.records[:3].tolist() == [[11, 21, 2, 2], [1, 2, 4, 2], [20, 30, 16, 20]]
    assert load_mask(sequence).tolist() == [[255, 255], [255, 0]]


@pytest.mark.parametrize(
    ("frame_count", "row_count", "first_index"), [(354, 354, 5), (354, 349, 5), (349, 349, 0)]
)
def test_tiger1_starts_at_frame_6(tmp_path, open_source, frame_count, row_count, first_index):
    write_frames(tmp_path / "Tiger1/img", np.zeros((frame_count, 8, 8), "u1"), "{:04d}.jpg", 1)
    rows = [f"1,1,{number},4\n" for number in range(1, 355)][-row_count:]
    (tmp_path / "Tiger1/groundtruth_rect.txt").write_text("".join(rows))
    (sequence,) = open_source(tmp_path).select_scenario().sequences
    assert (sequence.first_frame, sequence.records[0, 2]) == (first_index, 6)
    assert len(sequence.frames) == 349


@pytest.mark.parametrize(
    ("subset", "fps", "start_frame"), [("UAV123", 30, 775), ("UAV123_10fps", 10, 259)]
)
def test_uav123_subsequences(tmp_path, open_source, subset, fps, start_frame):
    frames, annotation_directory = (
        tmp_path / "data_seq" / subset / "bird1",
        tmp_path / "anno" / subset,
    )
    write_frames(frames, np.zeros((start_frame + 8, 8, 8), "u1"), first=1)
    annotation_directory.mkdir(parents=True)
    for name in "bird1_1.txt", "bird1_2.txt":
        (annotation_directory / name).write_text(ROWS)
    scenario = open_source(tmp_path).select_scenario("bird1")
    first_frames = {sequence.name: sequence.first_frame for sequence in scenario.sequences}
    assert first_frames == {"bird1_1": 0, "bird1_2": start_frame - 1}
    assert scenario.frame_source.timestamps[1] == 1 / fps
    direct_collection = open_source(
        frames, ground_truth=str(annotation_directory / "bird1_2.txt"), projection="flat"
    ).select_scenario()
    assert direct_collection.sequences[0].first_frame == start_frame - 1


def test_litiv_total_frame_count_must_match(tmp_path, open_source, clip):
    yaml_path = write_litiv_ground_truth(
        write_litiv(tmp_path, make_walk_records(4)) / "scenario3/gt/red.yml", make_walk_records(3)
    )
    with pytest.raises(InputError, match="totalFrameNum is 3, but the video has 4"):
        open_source(tmp_path)
    with pytest.raises(InputError, match="totalFrameNum is 3, but the video has 20"):
        open_source(clip, ground_truth=str(yaml_path))


@pytest.mark.parametrize(("name", "setting"), [("img1", ""), ("frames", "imDir=frames")])
def test_a_frame_directory_has_the_rate_of_its_seqinfo(tmp_path, open_source, name, setting):
    files = {"seqinfo.ini": f"[Sequence]\nframeRate=7\n{setting}", "gt/gt.txt": "1,1,9,9,9,9,1"}
    write_sequence(tmp_path, files, name)
    collection = open_source(tmp_path / name, str(tmp_path / "gt/gt.txt"), projection="flat")
    assert collection.select_scenario().frame_source.timestamps[1] == pytest.approx(1 / 7)


def test_evaluation_does_not_score_absent_frames(cli, tmp_path):
    rows = ROWS.replace("28,30", "120,5").replace("32,30", "120,5")
    write_sequence(tmp_path / "cat-1", {"groundtruth.txt": rows, "out_of_view.txt": "0,0,1,1,0,0"})
    (tmp_path / "slide.py").write_text(
        "class Slide:\n"
        "    def start(self, view, box): pass\n"
        "    def update(self, view): return 20 + 4 * round(view.time * 30), 30, 16, 20\n"
    )
    result = cli("evaluate", "cat-1", "--tracker", "slide.py:Slide", "--jobs", "1", "--out", "out")
    assert result.returncode == 0, result.stderr
    (run,) = csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines())
    assert float(run["overlap"]) == pytest.approx(1)
