"""Column layouts: headers, and eight-column rows that are MOT rows or polygons."""

import pytest

from vptz.core.errors import InputError

BOXES = [[20, 30, 16, 10]] * 20


def format_mot_rows(extra_cells):
    return "".join(f"{frame},1,21,31,16,10,{extra_cells}\n" for frame in range(1, 21))


@pytest.mark.parametrize(
    "text",
    [
        format_mot_rows("0.9,1"),
        format_mot_rows("0.9,person"),
        format_mot_rows("90,person"),
        "frame,id,x,y,w,h,conf,class\n" + format_mot_rows("0.9,1"),
        "frame,id,x,y,w,h,conf,class\n" + format_mot_rows("90,1"),
        "# <frame>, <id>, <bb_left>, <bb_top>, <bb_width>, <bb_height>\n" + format_mot_rows("1,1"),
        "20,30,36,30,36,40,20,40\n" * 20,
        "x1,y1,x2,y2,x3,y3,x4,y4\n" + "20,30,36,33,30,40,22,35\n" * 20,
        "left top right bottom\n" + "20 30 36 40\n" * 20,
        "xtl ytl xbr ybr\n" + "20 30 36 40\n" * 20,
        "# left,top,right,bottom\n" + "20,30,36,40\n" * 20,
        "top left height width\n" + "30 20 10 16\n" * 20,
        "x,y,w,h\n" + "20,30,16,10\n" * 20,
        "# bbox_x bbox_y bbox_w bbox_h\n" + "20 30 16 10\n" * 20,
        "Ground truth for Anna\n" + "20,30,16,10\n" * 20,
        "# made by a script\n" + "20 30 16 10\n" * 20,
        "# 1,2,3,4\n" + "20,30,16,10\n" * 20,
    ],
    ids=lambda text: text.partition("\n")[0],
)
def test_column_layouts_give_the_same_boxes(parse_ground_truth, text):
    (sequence,) = parse_ground_truth(text, projection="flat")
    assert sequence.frames.tolist() == list(range(20))
    assert sequence.records.tolist() == BOXES


@pytest.mark.parametrize(
    "header",
    [
        "x0 y0 x1 y1",
        "xc yc w h",
        "center_x center_y width height",
        "links oben rechts unten",
        "# l t r b",
        "# links,oben,rechts,unten",
        "# columns: left top right bottom",
        "# bbox_xmin bbox_ymin bbox_xmax bbox_ymax",
        "xc yc w h\n# exported in May",
    ],
)
def test_an_unsupported_header_is_rejected(parse_ground_truth, header):
    with pytest.raises(InputError, match="line 1: the header"):
        parse_ground_truth(f"{header}\n" + "20 30 36 40\n" * 20, projection="flat")


def test_a_polygon_at_the_left_edge_is_not_a_mot_row(parse_ground_truth):
    rows = "".join(f"1,{y},17,{y},17,{y + 10},1,{y + 10}\n" for y in range(20))
    (sequence,) = parse_ground_truth(rows, projection="flat")
    assert sequence.records.tolist() == [[1, y, 16, 10] for y in range(20)]


def test_rows_that_fit_mot_and_polygons_are_rejected(parse_ground_truth):
    with pytest.raises(InputError, match="may be MOT rows or polygons"):
        parse_ground_truth(format_mot_rows("90,1"), projection="flat")
