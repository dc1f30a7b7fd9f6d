import cv2
import numpy as np
import pytest

from support.reference import Pinhole
from support.synthetic_video import make_numbered_images, write_frames, write_image


def test_requested_frame_and_pose_are_rendered(cli, tmp_path):
    panoramas = list(make_numbered_images(5, (512, 256)))
    write_frames(tmp_path / "frames", panoramas, "{}.png")
    pose = "--pan", 190, "--tilt", 20, "--fov", 60, "--size", "161x97"
    result = cli("render", "frames", "--fps", 16, "--frame", 3, *pose, "-o", "new/vue é.png")
    assert result.returncode == 0, result.stderr
    view = cv2.imdecode(np.fromfile(tmp_path / "new/vue é.png", np.uint8), cv2.IMREAD_COLOR)
    assert abs(view - Pinhole(-170, 20, 60, 161, 97).render_view(panoramas[3])).mean() < 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--frame", 1], "has no frame 1"),
        (["-o", "still.png"], "is the source itself"),
        (["-o", "view.txt"], "must be a colour image file"),
        (["-o", "view.pgm"], "must be a colour image file"),
        (["--size", "99999x10"], "--size must be 1 to 8192"),
    ],
)
def test_invalid_argument_gives_one_error_line_and_modifies_no_file(
    cli, tmp_path, arguments, cause
):
    image_path = write_image(tmp_path / "still.png", next(make_numbered_images(1)))
    before = image_path.read_bytes()
    result = cli("render", "still.png", *arguments)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and cause in line
    assert list(tmp_path.iterdir()) == [image_path] and image_path.read_bytes() == before
