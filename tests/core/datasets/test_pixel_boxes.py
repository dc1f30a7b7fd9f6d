import shutil
import subprocess

import cv2
import numpy as np
import pytest

from support.label_exports import write_cvat
from support.synthetic_video import render_panoramas, write_image
from vptz.core.errors import InputError


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg's command is not installed")
@pytest.mark.parametrize(
    ("v360_options", "options"),
    [
        ("fisheye:h_fov=180:v_fov=180:pitch=-90:w=512:h=512", {"projection": "fisheye"}),
        ("dfisheye:h_fov=180:v_fov=180:w=1024:h=512", {"projection": "dual-fisheye"}),
        ("c3x2:w=768:h=512", {"projection": "cubemap"}),
        ("e:yaw=30", {"projection": "equirectangular", "orientation": (-30, 0, 0)}),
    ],
)
def test_boxes_in_other_projections_give_directions(tmp_path, open_source, v360_options, options):
    record = 172, -25, 10, 16
    (panorama,) = render_panoramas([record], (1024, 512), color=(0, 0, 255))
    path, source_path = tmp_path / "frame.png", write_image(tmp_path / "source.png", panorama)
    command = "ffmpeg", "-v", "error", "-i", source_path, "-vf", f"v360=e:{v360_options}", path
    subprocess.run(command, check=True)
    image = cv2.imread(str(path))
    box = cv2.boundingRect(cv2.inRange(image, (0, 0, 190), (65, 65, 255)))
    labels = write_cvat(tmp_path / "a.xml", [{0: box}], image.shape[1::-1], frame_count=1)
    (sequence,) = open_source(path, str(labels), **options).select_scenario().sequences
    np.testing.assert_allclose(sequence.records[0, :2], record[:2], atol=1)
    np.testing.assert_allclose(sequence.records[0, 2:], record[2:], rtol=0.3)


def test_a_box_outside_the_lens_is_rejected(parse_ground_truth):
    with pytest.raises(InputError, match="line 1: the box at 0, 0 is outside"):
        parse_ground_truth("1,0,0,4,4", projection="fisheye")
