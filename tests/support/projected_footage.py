"""Footage in each projection, converted from one panorama by FFmpeg's v360 filter."""

import av
import cv2
import numpy as np

from support.synthetic_video import filter_frames

LENS = "h_fov=200:v_fov=200"


def compute_direction_colours(directions):
    """A smooth function of the direction that changes by about 10 levels per degree."""
    unit = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    return 135 + 100 * np.sin(unit @ [[5.0, 1, -3], [2, -5, 2], [-1, 3, 5]] + (0, 1, 2))


def make_panorama(width=1024):
    pan = ((np.arange(width) + 0.5) / width - 0.5) * 2 * np.pi
    tilt = (0.5 - (np.arange(width // 2)[:, None] + 0.5) / (width // 2)) * np.pi
    vectors = np.cos(tilt) * np.sin(pan), np.sin(tilt), np.cos(tilt) * np.cos(pan)
    return compute_direction_colours(np.dstack(np.broadcast_arrays(*vectors))).round().astype("u1")


def apply_v360(image, arguments):
    """The input is enlarged, because v360 samples it with an offset of half a pixel."""
    image = cv2.resize(image, (3072, 1536))
    frame = av.VideoFrame.from_ndarray(image, "gbrp")  # avoids a conversion to YUV
    return filter_frames([frame], f"v360={arguments}")[0].to_ndarray()


def mask_lens(image):
    side = len(image)
    rows, columns = np.indices((side, side)) + 0.5 - side / 2
    return image * (np.hypot(rows, columns) <= side / 2)[..., None]


def make_dual_fisheye(panorama, side=512):
    image = apply_v360(panorama, f"e:dfisheye:{LENS}:w={2 * side}:h={side}")
    return cv2.hconcat([mask_lens(half) for half in np.hsplit(image, 2)])
