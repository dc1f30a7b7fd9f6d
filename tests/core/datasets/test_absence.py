import numpy as np
import pytest

from support.datasets import write_360vot
from support.label_exports import write_cvat
from support.synthetic_video import make_numbered_images, write_frames, write_scenario
from vptz.core.annotation.document import AnnotationDocument
from vptz.core.annotation.saving import save_annotation

ROW = "9,9,8,8\n"


def test_a_zero_size_is_absent_and_an_empty_row_is_unannotated(parse_ground_truth):
    header = "frame,pan,tilt,width,height\n0,1,1,5,5\n"
    (sequence,) = parse_ground_truth(header + "1,0,0,0,0\n2,,,,\n4,0,0,0,0\n5,0,0,0,0\n99,0,0,0,0")
    assert sequence.absent_frames.tolist() == [1, 4, 5]
    assert [frame for frame in range(-1, 9) if sequence.is_absent(frame)] == [1, 4, 5]
    assert sequence.compute_fingerprint() == parse_ground_truth(header)[0].compute_fingerprint()


@pytest.mark.parametrize(
    ("files", "expected_frames"),
    [
        ({"groundtruth_rect.txt": f"{ROW}0,0,0,0\nNaN,NaN,NaN,NaN\n9,9,8,-8"}, [1, 2]),
        ({"out_of_view.txt": "0,1,0,0", "full_occlusion.txt": "0,0,0,1"}, [1, 3]),
        ({"absence.label": "0\n0\n1\n0", "cover.label": "8\n0\n8\n3"}, [1, 2]),
    ],
)
def test_benchmarks_state_absences(tmp_path, open_source, files, expected_frames):
    write_frames(tmp_path / "img", make_numbered_images(4))
    for name, text in (files if len(files) == 1 else files | {"groundtruth.txt": ROW * 4}).items():
        (tmp_path / name).write_text(text)
    (sequence,) = open_source(tmp_path).select_scenario().sequences
    assert sequence.absent_frames.tolist() == expected_frames


def test_an_oversized_360vot_target_is_not_absent(tmp_path, open_source):
    write_360vot(tmp_path, np.array([(0, 0, 9, 9), (0, 0, 0, 0), (0, 0, 120, 9)]))
    assert open_source(tmp_path).select_scenario().sequences[0].absent_frames.tolist() == [1]


def test_a_mot_identity_is_absent_where_only_others_are_labelled(parse_ground_truth):
    keys = (1, 1, 1), (2, 1, 0), (2, 2, 1), (3, 2, 1), (5, 1, 1)  # frame, identity, flag
    text = "".join(f"{frame},{identity},9,9,8,8,{flag}\n" for frame, identity, flag in keys)
    sequences = parse_ground_truth(text, projection="flat")
    assert [sequence.absent_frames.tolist() for sequence in sequences] == [[2], [0, 4]]


def test_saving_keeps_absences_and_gaps_distinct(tmp_path, open_source):
    write_scenario(tmp_path, frames=10)
    rows = "frame,pan,tilt,width,height\n0,1,1,5,5\n1,0,0,0,0\n4,1,1,5,5\n5,1,1,5,5\n6,1,1,5,5\n"
    (tmp_path / "red.csv").write_text(rows)
    scenario = open_source(tmp_path).select_scenario()
    document = AnnotationDocument(scenario)
    editor = document.get_editor(scenario.sequences[0])
    editor.apply_edit(editor.track.mark_absent(5, 5).mark_absent(8, 9))
    changes = list(document.list_changes(include_unchanged=False).values())
    save_annotation(scenario, changes, tmp_path / "scenario.toml", updates_existing=True)
    for arguments in [tmp_path], [tmp_path / "video.mp4", str(tmp_path / "red.csv")]:
        (sequence,) = open_source(*arguments).select_scenario().sequences
        assert sequence.frames.tolist() == [0, 4, 6]
        assert sequence.absent_frames.tolist() == [1, 5, 8, 9]


def test_saving_cvat_tracks_keeps_their_class_and_absences(tmp_path, clip, open_source):
    path = write_cvat(tmp_path / "a.xml", [dict.fromkeys((2, 5), (9, 9, 8, 8))])
    scenario = open_source(clip, str(path), projection="flat").select_scenario()
    changes = list(AnnotationDocument(scenario).list_changes(include_unchanged=True).values())
    saved, _ = save_annotation(scenario, changes, tmp_path / "a.toml", updates_existing=False)
    assert saved.sequences[0].category == "person"
    assert saved.sequences[0].absent_spans.tolist() == [[0, 1], [3, 4], [6, 19]]
