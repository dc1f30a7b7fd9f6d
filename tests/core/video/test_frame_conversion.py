"""Color and geometry conversion, from the file to the rendered pixels."""

import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from support.synthetic_video import (
    build_mp4_box,
    convert_to_frame,
    filter_frames,
    insert_mp4_boxes,
    write_frames_as_video,
    write_image,
    write_video,
)
from vptz.app.minimap import create_thumbnail
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.projections import Flat
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_conversion import ACCURATE_INTERPOLATION
from vptz.core.video.loader import open_frame_source

COLORS = np.random.default_rng(1).integers(0, 256, (3, 4, 3), np.uint8)
COLORS[0, :2] = [[0], [255]]
PATCHES = COLORS.repeat(32, 0).repeat(32, 1)


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as renderer:
        yield renderer


def decode_first_frame(path):
    return next(open_frame_source(path).create_decoder().advance_to(0))[1]


def render_first_frame(renderer, path):
    frame = decode_first_frame(path)
    camera = Camera.from_hfov(*frame.size, 60)
    renderer.upload_frame(frame, Flat(camera))
    return renderer.render(camera).astype(int)


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "matrix", "code", "color_range"),
    [
        ("libx264", "yuv420p", "ITU601", 2, 0),
        ("libx264", "yuv420p", "ITU601", 6, 1),
        ("libx264", "yuv420p", "ITU601", 6, 2),
        ("libx264", "yuv420p", "ITU709", 1, 1),
        ("libx264", "yuv420p", "ITU709", 1, 2),
        ("libx264", "yuv422p", "ITU709", 1, 1),
        ("libx264", "yuv444p", "ITU709", 1, 1),
        ("libx265", "yuv420p10le", "ITU709", 1, 1),
        ("libx265", "yuv420p10le", "ITU709", 1, 2),
        ("libx265", "yuv420p10le", "BT2020", 9, 1),
        ("rawvideo", "yuyv422", "ITU709", 1, 1),
    ],
)
def test_colors_match_ffmpeg(renderer, tmp_path, codec, pix_fmt, matrix, code, color_range):
    path = tmp_path / "a.mkv"
    # With B-frames enabled, x265 gives a single frame an arbitrary DTS.
    x265 = "lossless=1:bframes=0:log-level=none"
    options = {"libx264": {"qp": "0"}, "libx265": {"x265-params": x265}}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 16, options.get(codec), width=128, height=96)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.colorspace, encoder.color_range = pix_fmt, code, color_range
        if codec == "rawvideo":
            encoder.codec_tag = "YUY2"
        frame = av.VideoFrame.from_ndarray(PATCHES, "bgr24").reformat(
            format=pix_fmt,
            dst_colorspace=matrix,
            dst_color_range=color_range or 1,
            interpolation=ACCURATE_INTERPOLATION,
        )
        container.mux(stream.encode(frame) + stream.encode())
    with av.open(str(path)) as container:
        expected = next(container.decode()).to_ndarray(
            format="bgr24", interpolation=ACCURATE_INTERPOLATION
        )
    actual = render_first_frame(renderer, path)[16::32, 16::32]
    assert abs(actual - expected[16::32, 16::32]).max() <= 2
    assert abs(actual - COLORS).max() <= 2


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tiff", "a.JPG", "a.webp"])
def test_odd_sizes_match_opencv(renderer, tmp_path, name):
    path = write_image(tmp_path / name, cv2.resize(COLORS, (101, 67)))
    error = abs(render_first_frame(renderer, path) - cv2.imread(str(path)))
    assert error.max() == 0 or (name == "a.JPG" and error.mean() < 0.6 and error.max() <= 4)


@pytest.mark.parametrize("size", [(97, 65), (7680, 16)])
def test_odd_and_8k_wide_video_matches_ffmpeg(renderer, tmp_path, size):
    image = cv2.resize(COLORS, size, interpolation=cv2.INTER_NEAREST)
    options = {"deadline": "realtime", "lossless": "1"}
    path = write_video(tmp_path / "a.webm", [image], codec="libvpx-vp9", options=options)
    with av.open(str(path)) as container:
        expected = next(container.decode()).to_ndarray(
            format="bgr24", interpolation=ACCURATE_INTERPOLATION
        )
    error = abs(render_first_frame(renderer, path) - expected)
    assert np.median(error) <= 1 and error[[0, -1]][:, [0, -1]].max() <= 2


@pytest.mark.parametrize("kind", ["gray", "gray.jpg", "alpha", "16-bit", "16-bit gray"])
def test_other_pixel_formats_convert_to_8_bit_rgb(renderer, tmp_path, kind):
    image = PATCHES[..., 0] if "gray" in kind else PATCHES
    expected = np.atleast_3d(image)
    if kind == "alpha":
        image = np.dstack([image, np.full(image.shape[:2], 90, np.uint8)])
    if "16" in kind:
        image = image.astype(np.uint16) * 257
    path = write_image(tmp_path / (kind if "." in kind else "a.png"), image)
    assert abs(render_first_frame(renderer, path) - expected).max() <= 1


def test_video_chroma_is_left_sited(renderer, tmp_path):
    chroma = 40 + 8 * np.arange(16)  # so 4 levels a pixel
    planes = [np.full(32 * 32, 128), np.tile(chroma, 16), np.full(16 * 16, 128)]
    frame = av.VideoFrame.from_ndarray(np.hstack(planes).astype("u1").reshape(48, 32), "yuv420p")
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 16, {"qp": "0"}, width=32, height=32)
        container.mux(stream.encode(frame) + stream.encode())
    blue = 112 * 255 / 219 + 1.772 * 255 / 224 * (40 + 4 * np.arange(32) - 128)
    assert (
        abs(render_first_frame(renderer, tmp_path / "a.mp4")[16, 8:30, 0] - blue[8:30]).max() <= 1
    )


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
@pytest.mark.parametrize(("codec", "size"), [("libx264", (32, 24)), ("mpeg4", (33, 25))])
def test_display_rotation_is_applied(renderer, tmp_path, quarter_turns, codec, size):
    path = write_video(tmp_path / "a.mp4", [cv2.resize(COLORS, size)], codec=codec)
    expected = np.rot90(render_first_frame(renderer, path), -quarter_turns)
    content = bytearray(path.read_bytes())
    matrix, rotation = content.index(b"tkhd") + 44, 65536 * 1j**quarter_turns
    cos, sin = rotation.real, rotation.imag  # clockwise
    content[matrix : matrix + 20] = np.array([cos, sin, 0, -sin, cos], ">i4").tobytes()
    path.write_bytes(content)
    assert open_frame_source(path).width == expected.shape[1]
    assert (
        abs(render_first_frame(renderer, path) - expected).max() <= 4
    )  # the GPU rounds between its two axes


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_exif_orientations_match_pillow(renderer, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PATCHES).save(tmp_path / name, exif=exif, quality=98, lossless=True)
    with Image.open(tmp_path / name) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
    assert abs(render_first_frame(renderer, tmp_path / name) - expected)[16::32, 16::32].max() <= 3


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrices_match_ffmpeg(renderer, tmp_path, degrees, is_mirrored):
    path = write_frames_as_video(
        tmp_path / "a.mp4",
        [convert_to_frame(PATCHES)],
        configure=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
    )
    subprocess.run(["ffmpeg", "-v", "error", "-i", path, tmp_path / "a.png"], check=True)
    expected = cv2.imread(str(tmp_path / "a.png"))
    assert abs(render_first_frame(renderer, path) - expected)[16::32, 16::32].max() <= 4


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("tag", ["st3d", "xml", "matroska", "matroska, right eye first"])
def test_stereo_video_shows_the_left_eye(renderer, tmp_path, axis, tag):
    left = cv2.resize(COLORS, (66, 50))
    eyes = [255 - left, left] if "right" in tag else [left, 255 - left]
    frames, lossless = [convert_to_frame(np.concatenate(eyes, axis))], {"qp": "0"}
    if "matroska" in tag:
        modes = ("bottom_top", "right_left") if "right" in tag else ("top_bottom", "left_right")
        path = write_frames_as_video(
            tmp_path / "a.mkv",
            frames,
            options=lossless,
            configure=lambda stream: stream.metadata.update(stereo_mode=modes[axis]),
        )
    else:
        path = write_frames_as_video(tmp_path / "a.mp4", frames, options=lossless)
    if tag == "st3d":
        insert_mp4_boxes(path, build_mp4_box(b"st3d", bytes([0, 0, 0, 0, 1 + axis])))
    elif tag == "xml":
        mode = (b"top-bottom", b"left-right")[axis]
        xml = b"<GSpherical:StereoMode>%s</GSpherical:StereoMode>" % mode
        uuid = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
        insert_mp4_boxes(path, build_mp4_box(b"uuid", uuid, xml), b"trak")
    mono = write_frames_as_video(tmp_path / "b.mp4", [convert_to_frame(left)], options=lossless)
    frame_source = open_frame_source(path)
    assert (frame_source.width, frame_source.height, frame_source.tags.pixel_aspect) == (66, 50, 1)
    assert (
        abs(render_first_frame(renderer, path) - render_first_frame(renderer, mono))[
            4:-4, 4:-4
        ].max()
        <= 1
    )


@pytest.mark.parametrize("first_field", ["tff", "bff"])
@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"crf": "4", "g": "3", "flags": "+ildct+ilme"}),
        ("a.ts", "mpeg2video", "yuv420p", {"qmax": "2", "g": "3", "flags": "+ildct+ilme"}),
        # Only the container flags these, with either pair of field order values.
        ("a.mkv", "rawvideo", "yuv420p", {"field_order": "tt"}),
        ("a.mov", "qtrle", "rgb24", {"field_order": "tb"}),
        ("a.mov", "mjpeg", "yuvj422p", {"qmax": "2", "field_order": "tt"}),
        ("a.mov", "mjpeg", "yuvj422p", {"qmax": "2", "field_order": "tb"}),
    ],
)
def test_interlaced_video_shows_its_first_field(
    tmp_path, name, codec, pixel_format, options, first_field
):
    fields = np.zeros((16, 64, 192, 3), np.uint8)
    for index, field in enumerate(fields):
        field[16:48, 8 * index : 8 * index + 32] = 255
    interlaced, second_rows = fields[::2].copy(), slice(int(first_field == "tff"), None, 2)
    interlaced[:, second_rows] = fields[1::2, second_rows]
    frames = [convert_to_frame(image, pixel_format) for image in interlaced]
    if "field_order" not in options:
        frames = filter_frames(frames, f"setfield={first_field}")
    elif first_field == "bff":
        options = {**options, "field_order": {"tt": "bb", "tb": "bt"}[options["field_order"]]}
    decoder = open_frame_source(
        write_frames_as_video(tmp_path / name, frames, codec, options)
    ).create_decoder()
    sequential = [list(decoder.advance_to(index))[-1][1].planes[0] for index in range(8)]
    for index in reversed(range(8)):
        assert (list(decoder.advance_to(index))[-1][1].planes[0] == sequential[index]).all()
        assert ((sequential[index] > 128) == (fields[2 * index, ..., 0] > 128))[18:46].all()


def encode_hdr_signal(nits, transfer):
    """ITU-R BT.2100's inverse EOTFs, for BT.2020 RGB."""
    if transfer == "PQ":
        power = (nits / 10000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    luminance = (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None]
    scene = nits / 1000 * luminance ** (-1 / 6)
    upper = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.parametrize(("transfer", "code"), [("PQ", 16), ("HLG", 18)])
def test_hdr_video_is_tone_mapped(renderer, tmp_path, transfer, code):
    expected = np.array([[20, 20, 20], [128, 128, 128], [200, 60, 50], [60, 170, 90]])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (expected / 255) ** 2.4 @ np.transpose(to_bt2020)  # ITU-R BT.2087 and BT.2408
    signal = encode_hdr_signal(np.vstack([nits, np.outer([203, 400, 1000], [1, 1, 1])]), transfer)
    image = (signal * 65535).round().astype(np.uint16)[None].repeat(32, 0).repeat(32, 1)
    frame = av.VideoFrame.from_ndarray(image, "rgb48le").reformat(
        format="yuv420p10le",
        dst_colorspace="BT2020",
        dst_color_range=1,
        interpolation=ACCURATE_INTERPOLATION,
    )

    def set_color_tags(stream):
        encoder = stream.codec_context
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = 9, 9, code

    path = write_frames_as_video(tmp_path / "a.mkv", [frame], "ffv1", configure=set_color_tags)
    actual = render_first_frame(renderer, path)[16, 16::32, ::-1]
    assert abs(actual[:4] - expected).max() <= 3
    assert 225 < actual[4, 0] < actual[5, 0] < actual[6, 0] <= 255
    assert (
        abs(create_thumbnail(decode_first_frame(path), (224, 32))[16, 16::32] - actual).max() <= 5
    )


def test_a_panorama_that_is_not_2_to_1_covers_the_sphere(renderer, tmp_path):
    image = np.zeros((90, 160, 3), np.uint8)
    image[13:17, 118:122] = 255  # pan 90, tilt 60
    renderer.upload_frame(decode_first_frame(write_image(tmp_path / "a.png", image)))
    view = renderer.render(Camera(90, 60, 30, 65, 65))[..., 0]
    assert np.argwhere(view > 128).mean(axis=0) == pytest.approx((32, 32), abs=0.5)


def test_texture_size_error_reports_size_and_limit(renderer, tmp_path):
    max_size = renderer.max_texture_size
    path = write_image(tmp_path / "a.png", np.zeros((2, max_size + 2, 3), np.uint8))
    with pytest.raises(InputError, match=rf"{max_size + 2}x2.*({max_size}|{max_size:,})"):
        renderer.upload_frame(decode_first_frame(path))


def test_planes_are_not_copied(tmp_path):
    for path in (
        write_video(tmp_path / "a.mp4", [PATCHES]),
        write_image(tmp_path / "a.jpg", PATCHES),
    ):
        assert not any(plane.flags.owndata for plane in decode_first_frame(path).planes)
