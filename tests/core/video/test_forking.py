import subprocess
import sys

import pytest

from support.synthetic_video import make_numbered_images, write_frames, write_video

PROGRAM = """
import gc, os, signal, sys
from vptz.core.video.loader import open_frame_source
from vptz.core.video.frame_reader import FrameReader

def decode_frames():
    frame_source = open_frame_source(sys.argv[1])
    next(frame_source.create_decoder(1).advance_to(0))
    with FrameReader(frame_source) as reader:
        reader.read_frame(2)

gc.disable()
decode_frames()
open_reader = FrameReader(open_frame_source(sys.argv[1]))
open_reader.read_frame(0)
if os.fork() == 0:
    signal.alarm(30)
    gc.collect()
    decode_frames()
    sys.exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.parametrize("kind", ["png", "rgb video", "yuv video"])
def test_forked_child_decodes_source_used_by_parent(tmp_path, kind):
    images = make_numbered_images(3, (320, 160))
    if kind == "png":
        path = write_frames(tmp_path, images, "{:06d}.png")
    elif kind == "rgb video":
        path = write_video(tmp_path / "a.mkv", images, codec="ffv1", pix_fmt="bgr0")
    else:
        path = write_video(tmp_path / "a.mp4", images)
    assert subprocess.run([sys.executable, "-c", PROGRAM, path], timeout=90).returncode == 0
