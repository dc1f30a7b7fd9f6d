"""The projection of a source that states none: as tagged, or equirectangular if nothing objects."""

from contextlib import closing, suppress

from vptz.core.errors import FrameError, ProjectionError
from vptz.core.video.frame_source import Frame, FrameSource
from vptz.core.video.layout_detection import BLANK, detect_layout

VERIFICATION_FRAME_INDEX = 60  # after a typical fade-in, and cheap to decode
READABLE_TAGS = "equirectangular", "cubemap", "fisheye"
CONVERT = "convert it with FFmpeg's filter"
# For each layout that tags.py or layout_detection.py reports: its description, the options that
# probably read it, and further advice.
LAYOUTS: dict[str, tuple[str, dict[str, str], str]] = {
    "barrel": ("a barrel layout", {}, f"{CONVERT} v360=barrel:e"),
    "cubemap": ("a cubemap", {"projection": "cubemap"}, ""),
    "dual fisheye": ("dual fisheye", {"projection": "dual-fisheye"}, " and `lens_fov`"),
    "eac": ("an equi-angular cubemap", {"projection": "eac"}, ""),
    "fisheye": ("a fisheye image", {"projection": "fisheye"}, ", with `lens_fov` and `mount`"),
    "flat": (
        "flat (rectilinear) video",
        {"projection": "flat"},
        ', or `projection="fisheye"` for a fisheye lens',
    ),
    "mesh": (
        "a mesh projection",
        {"projection": "eac"},
        ', or for VR180 `projection="fisheye"` and `mount="wall"`',
    ),
    "other": ("an unsupported projection", {}, f"{CONVERT} v360"),
    "other cubemap": ("a cubemap in an unsupported layout", {}, f"{CONVERT} v360"),
    "side-by-side stereo": (
        "side-by-side stereo",
        {"stereo": "side-by-side"},
        ', and for VR180 also `coverage="180,180"`',
    ),
    "stacked dual fisheye": (
        "two fisheye images, one above the other",
        {},
        "place them side by side with FFmpeg's filter stereo3d=abl:sbsl",
    ),
    "top-bottom stereo": ("top-bottom stereo", {"stereo": "top-bottom"}, ""),
    "unmasked fisheye": (
        "a fisheye image or flat video",
        {"projection": "fisheye"},
        ' or `projection="flat"`',
    ),
}


def infer_projection(
    frame_source: FrameSource, is_checked: bool = True, is_mono: bool = False
) -> str:
    """Return the projection's name. If `is_checked`, raise ProjectionError on other evidence."""
    tag = frame_source.tags.spherical.projection
    if tag in READABLE_TAGS:
        return str(tag)
    if tag == "mesh" and _verify_layout(frame_source) == "eac":  # as YouTube's downloads are
        return "eac"
    layout = (tag or _verify_layout(frame_source)) if is_checked else None
    if layout not in LAYOUTS or (is_mono and "stereo" in LAYOUTS[layout][1]):
        return "equirectangular"
    description, options, advice = LAYOUTS[layout]
    remedy = "".join(f'set `{name}="{value}"`' for name, value in options.items()) + advice
    raise ProjectionError(
        f"{frame_source.path} {'is tagged as' if tag else 'looks like'} {description}; {remedy}. "
        'To read it as an equirectangular panorama regardless, set `projection="equirectangular"`. '
        "Each option is also a key of scenario.toml",
        options,
    )


def decode_sample_frame(frame_source: FrameSource) -> Frame | None:
    """Return a frame after any fade-in, or the first if that is undecodable, or None."""
    with closing(frame_source.create_decoder(threads=1)) as decoder:
        for frame_index in min(len(frame_source.timestamps) // 2, VERIFICATION_FRAME_INDEX), 0:
            with suppress(FrameError):
                frames = decoder.advance_to(frame_index)
                return next(frame for index, frame in frames if index == frame_index)
    return None


def _verify_layout(frame_source: FrameSource) -> str | None:
    """Check a later frame if the first is blank or a possible false positive (a round logo)."""
    first_layout = frame_source.first_frame_layout
    if first_layout is None or len(frame_source.timestamps) < 2:
        return first_layout
    frame = decode_sample_frame(frame_source)
    layout = detect_layout(frame, frame_source.tags.pixel_aspect) if frame else BLANK
    return first_layout if layout == BLANK else layout
