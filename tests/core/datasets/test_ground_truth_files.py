import numpy as np
import pytest

from support.datasets import write_litiv_ground_truth
from support.synthetic_video import make_walk_records, write_video
from vptz.core import text_files
from vptz.core.datasets import ground_truth_files, litiv_ground_truth, numeric_table
from vptz.core.datasets.litiv_ground_truth import read_litiv_ground_truth
from vptz.core.errors import InputError

HEADER = "frame,pan,tilt,width,height\n"
CLEAN_CSV = HEADER + "0,-170.5,5,10.25,20\n1,180,-5.5,11,21\n4,12,0,12,22\n"
RECORDS = [[-170.5, 5, 10.25, 20], [180, -5.5, 11, 21], [12, 0, 12, 22]]
ROWS = [line.split(",") for line in CLEAN_CSV.splitlines()]
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "utf-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "windows-1252 title": ("Café, été\n" + CLEAN_CSV).encode("cp1252"),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "no last line end": CLEAN_CSV.strip(),
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN_CSV.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{c}"'.replace(".", ",") for c in r) for r in ROWS
    ),
    "spaces": CLEAN_CSV.replace(",", "   "),
    "padding": CLEAN_CSV.replace(",", " , "),
    "upper case": CLEAN_CSV.upper(),
    "units": CLEAN_CSV.replace("pan,tilt", "Pan (deg),tilt_deg"),
    "a row of units": CLEAN_CSV.replace(HEADER, HEADER + "-,deg,deg,deg,deg\n"),
    "column order": "\n".join(",".join(row[::-1]) for row in ROWS),
    "row order": "\n".join(",".join(row) for row in ROWS[:1] + ROWS[:0:-1]),
    "blank rows": "\n" + CLEAN_CSV.replace("\n", "\n,,,,\n \n"),
    "a title": "sep=,\nAnna,,,,\nExported 2 May 2024, 10:15\n\n" + CLEAN_CSV,
    "comments": "# by script\n" + CLEAN_CSV + "# the end\n",
    "numpy's header": "# " + CLEAN_CSV.replace("\n4,", "\n4.000e+00,"),
    "other columns": "\n".join(",".join(["", *row, '"a, b"']) for row in ROWS),
    "pan from 0 to 360": CLEAN_CSV.replace("-170.5", "189.5"),
    "pan of -180": CLEAN_CSV.replace("180", "-180"),
    "minus signs": CLEAN_CSV.replace("-", "−"),
    "absent": CLEAN_CSV + "2,,,,\n3,NaN,nan,NaN,NaN\n5,0,0,0,0\n",
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_native_csv_variants_are_equivalent(parse_ground_truth, variant):
    (sequence,) = parse_ground_truth(CSV_VARIANTS[variant])
    assert sequence.frames.tolist() == [0, 1, 4]
    assert sequence.records.tolist() == RECORDS


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("1,0,0,5,5", "frame 1 is duplicated"),
        ("20,0,0,5,5", "frame 20 is past the last frame, 19"),
        ("-1,0,0,5,5", "count frames from 0"),
        ("5.5,0,0,5,5", "an integer"),
        ("5,0,120,5,5", "tilt is 120"),
        ("5,900,0,5,5", "pan is 900"),
        ("5,0,0,-5,5", "negative"),
        ("5,0,0,5,180", "under 180"),
        ("5,left,0,5,5", "'left' is not a number"),
        ("5,inf,0,5,5", "not a number"),
        ("5,,0,5,5", "missing"),
        ("#REF!,0,0,5,5", "not a number"),
        ('"1,005",0,0,5,5', "ambiguous"),
        ("5,0,0,5", "this row 4"),
        ("5,0,5,0,5,5", "this row 6"),
    ],
)
def test_invalid_row_error_names_file_and_line(parse_ground_truth, row, expected_message):
    with pytest.raises(InputError, match=rf"gt\.csv, line 6: .*{expected_message}"):
        parse_ground_truth(CLEAN_CSV + "\n" + row + "\n")


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "start it with frame,pan"),
        (HEADER, {}, "annotates no frame"),
        (CLEAN_CSV.replace("tilt", "up"), {}, "line 1: .*lacks tilt"),
        ("frame,azimuth,elevation,width,height\n1,10,5,8,8\n", {}, "line 1: .*lacks pan, tilt"),
        (CLEAN_CSV.removeprefix(HEADER), {}, "start the file with frame,pan"),
        ("3,100,-20,10,10\n", {}, "angles under the header"),
        (CLEAN_CSV, {"projection": "flat"}, "has angles, but the video is flat"),
        ("frame,x,y,w,h\n0,1,1,5,5\n", {}, '`projection="flat"`'),
        ("frame,id,x,y,x2,y2\n1,1,5,5,9,9\n", {}, "lacks width, height"),
        (CLEAN_CSV.replace("pan", "pan (rad)"), {}, "line 1: pan is in rad; give it in degrees"),
        (CLEAN_CSV.replace("width", "Width [px]"), {}, "line 1: width is in px"),
        (CLEAN_CSV.replace(HEADER, HEADER + "-,deg,Radians,,\n"), {}, "line 2: tilt is in radians"),
        ("frame,x (%),y (%),w,h\n1,50,50,9,9\n", {}, "line 1: x is in %; give it in pixels"),
        ("frame,xmin,ymin,xmax\n1,5,5,9\n", {}, "line 1: the header lacks y2;"),
        ("frame,id,x1,y1,x2,y2\n1,1,5,5,9,9\n", {}, "line 1: the header lacks"),
        ("frame cx cy w h\n1 5 5 9 9\n", {}, "line 1: the header lacks"),
        ("frame,x1,y1,x2,y2,x3,y3,x4,y4\n1,5,5,9,6,9,9,5,9\n", {}, "the header lacks"),
        ("frame;x;y;w;h\n1;990;3;4;5\n2;1.010;3;4;5\n", {}, "line 3: 1.010 is ambiguous"),
        ('1,"1,010",3,4,5\n', {}, "line 1: 1,010 is ambiguous"),
        (b"PK\3\4\x14\0\0\0 spreadsheet", {}, "save it as CSV"),
    ],
)
def test_an_ambiguous_file_is_rejected_with_the_cause(
    parse_ground_truth, content, options, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        parse_ground_truth(content, **options)


@pytest.mark.parametrize(
    "rows", ["1,1.125,2,3,4", "1;1,125;2,000;3,000;4,000", "1\t1.125\t2\t3\t4\n2\t1.5\t2\t3\t4"]
)
def test_three_decimals_are_not_a_thousands_separator(parse_ground_truth, rows):
    assert parse_ground_truth(rows, projection="flat")[0].records[0].tolist() == [1.125, 2, 3, 4]


@pytest.mark.parametrize("x", [92, -4])
def test_panorama_boxes_cross_the_seam(parse_ground_truth, x):
    (sequence,) = parse_ground_truth(f"1,44,20,8,8\n3,{x},4,16,8\n", "boxes.txt")
    assert sequence.frames.tolist() == [0, 2]
    assert sequence.records == pytest.approx(np.array([[0, 0, 30, 30], [-165, 60, 30, 30]]))


def test_flat_boxes_count_from_0_under_native_header(parse_ground_truth):
    (sequence,) = parse_ground_truth("frame,x,y,w,h\n0,-3,2.5,10,12\n", projection="flat")
    assert sequence.get_target_by_index(0).project_box(
        sequence.projection.flat_camera
    ) == pytest.approx((-3, 2.5, 10, 12))


@pytest.mark.parametrize("extra_cells", ["", ",1", ",1,0.5", ",-1,-1,-1"])
@pytest.mark.parametrize("title", ["", "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"])
def test_mot_rows_give_a_sequence_for_each_identity(parse_ground_truth, title, extra_cells):
    rows = "1,10,5,6,7,8,1", "1,2,1,1,9,9,1", "2,10,5,6,7,8,0", "3,10,6,7,8,9,1", "3,4,1,1,2,2,0"
    id_2, id_10 = parse_ground_truth(
        title + "".join(f"{row}{extra_cells}\n" for row in rows), projection="flat"
    )
    assert (id_2.name, id_10.name) == ("id-2", "id-10")
    assert id_10.frames.tolist() == [0, 2]
    assert id_10.records.tolist() == [[4, 5, 7, 8], [5, 6, 8, 9]]


def test_seventh_column_is_a_flag_only_by_name(parse_ground_truth):
    rows = "frame,id,x,y,w,h,occluded\n1,3,5,6,7,8,0\n2,3,5,6,7,8,1\n"
    assert parse_ground_truth(rows, projection="flat")[0].frames.tolist() == [0, 1]


@pytest.mark.parametrize("flow", [True, False])
def test_litiv_yaml_written_by_opencv(parse_ground_truth, tmp_path, flow):
    frames = [2, 3, 17, 18]
    content = write_litiv_ground_truth(
        tmp_path / "a.yml", make_walk_records(20), frames, flow
    ).read_text()
    for yaml_text in content, "\ufeff" + content.upper().replace("\n", " # note\r\n\r\n"):
        (sequence,) = parse_ground_truth(yaml_text, "gt.YML")
        assert sequence.frames.tolist() == frames
        assert sequence.records == pytest.approx(make_walk_records(20)[frames])


def test_invalid_litiv_record_error_names_the_line(parse_ground_truth, tmp_path):
    content = write_litiv_ground_truth(
        tmp_path / "a.yml", make_walk_records(20), range(4)
    ).read_text()
    line = content[: content.index("framePos:3")].count("\n") + 1
    for invalid_field, expected_message in (
        ("framePos:2", "duplicated"),
        ("framePos:x", "number"),
        ("other:3", "missing"),
    ):
        with pytest.raises(InputError, match=f"gt.yml, line {line}: .*{expected_message}"):
            parse_ground_truth(content.replace("framePos:3", invalid_field), "gt.yml")
    with pytest.raises(InputError, match="truncated"):
        parse_ground_truth(content[:-4], "gt.yml")


@pytest.mark.parametrize(
    ("module", "limit"),
    [(numeric_table, "MAX_GROUND_TRUTH_ROWS"), (ground_truth_files, "MAX_SEQUENCES")],
)
def test_limits_are_named(parse_ground_truth, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 77)
    with pytest.raises(InputError, match="77"):
        parse_ground_truth("".join(f"1,{identity},5,5,5,5,1\n" for identity in range(200)))


def test_litiv_record_limit_is_checked_before_parsing(parse_ground_truth, monkeypatch):
    monkeypatch.setattr(litiv_ground_truth, "MAX_GROUND_TRUTH_ROWS", 77)
    with pytest.raises(InputError, match="over 77 records"):
        parse_ground_truth("basicGroundTruth:\n" + "  - { framePos:x }\n" * 78, "gt.yml")


def test_oversized_file_is_rejected_before_reading(tmp_path):
    (tmp_path / "a.csv").write_bytes(bytes(2**20 + 1))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        text_files.read_text(tmp_path / "a.csv", 2**20)


def test_real_panorama_boxes_equal_their_conversion(real_data, open_source):
    office = real_data / "office"
    expected = open_source(office).select_scenario().sequences[0]
    converted = (
        open_source(office, ground_truth=str(office / "woman-panorama-boxes.txt"))
        .select_scenario()
        .sequences[0]
    )
    assert converted.frames.tolist() == expected.frames.tolist() == list(range(449))
    assert converted.records == pytest.approx(expected.records, abs=6e-4)


def test_real_mot_rows_equal_their_conversion(real_data, open_source):
    pets = real_data / "pets"
    rows = open_source(
        pets / "pets.avi", ground_truth=str(pets / "mot-gt.txt"), projection="flat"
    ).select_scenario()
    for expected, converted in zip(
        open_source(pets).select_scenario().sequences, rows.sequences, strict=True
    ):
        is_shared = converted.frames >= expected.first_frame
        assert converted.frames[is_shared].tolist() == expected.frames.tolist()
        assert converted.records[is_shared] == pytest.approx(expected.records, abs=1e-3)


def test_real_litiv_ground_truth_keeps_its_gaps(real_data, open_source, tmp_path):
    video = write_video(tmp_path / "a.mp4", np.zeros((1061, 16, 32, 3), np.uint8))
    directory = real_data / "litiv-truth"
    (cow,) = (
        open_source(video, ground_truth=str(directory / "scenario3cow_cow.yml"))
        .select_scenario()
        .sequences
    )
    assert cow.frames.tolist() == [*range(99, 287), *range(474, 571), *range(645, 1061)]
    assert cow.records[0] == pytest.approx((147.5, -7.75, 17.528, 14.720), abs=1e-3)
    dog = directory / "scenario3dogcow_dog.yml"
    assert len(read_litiv_ground_truth(dog, 531).values) == dog.read_text().count("framePos")
