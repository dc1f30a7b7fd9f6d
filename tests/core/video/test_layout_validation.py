"""Spherical tags are read, and untagged layouts are rejected with the likely option."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from support.projected_footage import make_panorama
from support.synthetic_video import (
    build_mp4_box,
    build_sv3d_box,
    convert_to_frame,
    filter_frames,
    insert_mp4_boxes,
    make_background,
    make_numbered_images,
    render_flat_frames,
    write_frames_as_video,
    write_image,
    write_video,
)
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.projections import EQUIRECTANGULAR, Cubemap, Equirectangular
from vptz.core.scenario import SourceSpec
from vptz.core.video.layout_validation import infer_projection
from vptz.core.video.loader import open_frame_source

PANORAMA = cv2.resize(
    cv2.normalize(make_background((192, 96)), None, 20, 240, cv2.NORM_MINMAX), (768, 384)
)
CROP = {"FullPanoWidthPixels": 768, "FullPanoHeightPixels": 384, "CroppedAreaImageWidthPixels": 768}
XML_CASES = [
    ({**CROP, "CroppedAreaImageHeightPixels": 384}, None),
    ({"PoseHeadingDegrees": 120.5, "PosePitchDegrees": 0.0, "InitialViewPitchDegrees": 30}, None),
    (
        {**CROP, "CroppedAreaImageHeightPixels": 192, "CroppedAreaTopPixels": 64},
        Equirectangular(coverage=(-180, 180, -30, 60)),
    ),
    ({"PoseRollDegrees": -4.5}, Equirectangular((0, 0, 4.5))),
    ({"ProjectionType": "cylindrical"}, "an unsupported projection"),
]


def assert_projection(path, expected, evidence="is tagged as"):
    """`expected` is the description in the error, or the projection; None is the default one."""
    if not isinstance(expected, str):
        scenario = open_scenarios(SourceSpec(str(path))).select_scenario()
        assert scenario.projection == (expected or EQUIRECTANGULAR)
        return
    message = f'{path.name} {evidence} {expected}.*`projection="equirectangular"`'
    with pytest.raises(InputError, match=message):
        open_scenarios(SourceSpec(str(path)))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (build_sv3d_box(), None),
        (build_sv3d_box(values=(0, 0, 2**30, 2**30)), Equirectangular(coverage=(-90, 90, -90, 90))),
        (
            build_sv3d_box(values=(2**29, 2**30, 0, 0)),
            Equirectangular(coverage=(-180, 180, -45, 67.5)),
        ),
        (build_sv3d_box(b"cbmp", (0, 0)), Cubemap()),
        (build_sv3d_box(b"cbmp", (0, 3)), Cubemap(padding=(3 / 96, 3 / 48))),
        (build_sv3d_box(pose=(90, 0, 0)), Equirectangular((-90, 0, 0))),
        (build_sv3d_box(pose=(0, 0, -10)), Equirectangular((0, 0, 10))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_spherical_tags(tmp_path, suffix, box, expected):
    path = insert_mp4_boxes(write_video(tmp_path / "a.mp4", [make_background((96, 48))]), box)
    assert_projection(path if suffix == "mp4" else convert_to_matroska(path), expected)


def convert_to_matroska(path):
    with av.open(str(path)) as source, av.open(str(path.with_suffix(".mkv")), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packet = next(source.demux())
        packet.stream = stream
        output.mux(packet)
    return path.with_suffix(".mkv")


def test_mesh_tags(tmp_path):
    path = write_video(tmp_path / "a.mp4", [make_background((96, 48))])
    matroska = convert_to_matroska(insert_mp4_boxes(path, build_sv3d_box(b"cbmp", (0, 0))))
    for tagged, cubemap, mesh in (path, b"cbmp", b"mshp"), (matroska, b"vq\x81\2", b"vq\x81\3"):
        tagged.write_bytes(tagged.read_bytes().replace(cubemap, mesh))
        assert_projection(tagged, "a mesh projection")


@pytest.mark.parametrize(("properties", "expected"), XML_CASES)
def test_spherical_xml_in_video(tmp_path, properties, expected):
    required = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "test"}
    properties = {**required, "ProjectionType": "equirectangular", **properties}
    xml = "".join(f"<GSpherical:{k}>{v}</GSpherical:{k}>" for k, v in properties.items())
    box = build_mp4_box(b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd"), xml.encode())
    frames = [convert_to_frame(make_background((96, 48)))]
    mp4 = insert_mp4_boxes(write_frames_as_video(tmp_path / "a.mp4", frames), box, b"trak")
    matroska = write_frames_as_video(
        tmp_path / "a.mkv",
        frames,
        configure=lambda stream: stream.metadata.update({"spherical-video": xml}),
    )
    assert_projection(mp4, expected)
    assert_projection(matroska, expected)


@pytest.mark.parametrize(("properties", "expected"), XML_CASES)
def test_gpano_in_an_image(tmp_path, properties, expected):
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in properties.items())
    xmp = f"<rdf:Description {attributes}/>".encode()
    Image.fromarray(PANORAMA).save(tmp_path / "a.jpg", xmp=xmp)
    assert_projection(tmp_path / "a.jpg", expected)


def convert_projection(panorama, projection, width, height):
    arguments = f"v360=e:{projection}:w={width}:h={height}"
    return filter_frames([convert_to_frame(panorama)], arguments)[0].to_ndarray(format="bgr24")


def render_lens(panorama, yaw=0, pitch=0):
    image = convert_projection(
        panorama, f"fisheye:h_fov=190:v_fov=190:yaw={yaw}:pitch={pitch}", 320, 320
    )
    return image * cv2.circle(np.zeros_like(image), (160, 160), 158, (1, 1, 1), -1)


def pad_image(image, rows=(0, 0), columns=(0, 0)):
    return np.pad(image, (rows, columns, (0, 0)))


def render_dual_fisheye(panorama):
    return np.hstack([render_lens(panorama), render_lens(panorama, yaw=180)])


def pack_stereo(image, axis, size):
    packed = np.concatenate([image, np.roll(image, 5, axis=1)], axis)
    return cv2.resize(packed, size, interpolation=cv2.INTER_AREA)


LAYOUTS = {
    "dual": (render_dual_fisheye, "dual fisheye"),
    "dual 16:9": (lambda image: pad_image(render_dual_fisheye(image), (0, 40)), "dual fisheye"),
    "dual unmasked": (
        lambda image: convert_projection(image, "dfisheye", 768, 384),
        "dual fisheye",
    ),
    "ceiling": (lambda image: render_lens(image, pitch=-90), "a fisheye"),
    "ceiling 2:1": (lambda image: pad_image(render_lens(image), columns=(150, 170)), "a fisheye"),
    "ceiling cropped": (lambda image: render_lens(image, pitch=-90)[30:-30], "a fisheye"),
    "cubemap": (
        lambda image: convert_projection(image, "c3x2", 576, 384),
        'a cubemap; set `projection="cubemap"`',
    ),
    "cubemap strip": (lambda image: convert_projection(image, "c6x1", 960, 160), "a cubemap"),
    "eac": (lambda image: convert_projection(image, "eac", 576, 384), "an equi-angular cubemap"),
    "eac 2:1": (
        lambda image: convert_projection(image, "eac", 768, 384),
        "an equi-angular cubemap",
    ),
    "barrel": (lambda image: convert_projection(image, "barrel", 960, 384), "a barrel layout"),
    "top-bottom 1:1": (lambda image: pack_stereo(image, 0, (768, 768)), "top-bottom stereo"),
    "top-bottom 2:1": (lambda image: pack_stereo(image, 0, (640, 320)), "top-bottom stereo"),
    "top-bottom 16:9": (lambda image: pack_stereo(image, 0, (640, 360)), "top-bottom stereo"),
    "side-by-side 4:1": (lambda image: pack_stereo(image, 1, (1280, 320)), "side-by-side stereo"),
    "side-by-side 16:9": (lambda image: pack_stereo(image, 1, (640, 360)), "side-by-side stereo"),
    "side-by-side 180": (
        lambda image: pack_stereo(image[:, 192:576], 1, (640, 320)),
        "side-by-side stereo",
    ),
}


@pytest.fixture(params=["synthetic", "office"])
def panorama(request):
    if request.param == "synthetic":
        return PANORAMA
    with av.open(str(request.getfixturevalue("real_data") / "office" / "office.mp4")) as container:
        return cv2.resize(next(container.decode(video=0)).to_ndarray(format="bgr24"), (768, 384))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_untagged_layouts_are_detected(tmp_path, panorama, layout):
    render, expected = LAYOUTS[layout]
    assert_projection(write_video(tmp_path / "a.mp4", [render(panorama)]), expected, "looks like")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lens_fov", "size"),
    [
        (180, (512, 512)),
        (180, (768, 384)),
        (200, (640, 480)),
        (220, (640, 360)),
        (260, (512, 512)),
        (260, (640, 480)),
    ],
)
def test_fisheye_without_black_corners_is_rejected(tmp_path, real_data, lens_fov, size):
    with av.open(str(real_data / "office" / "office.mp4")) as container:
        panorama = next(container.decode(video=0)).to_ndarray(format="bgr24")
    lens = f"h_fov={lens_fov}:v_fov={lens_fov}"
    for pose in "pitch=-90", "pitch=90", "yaw=0", "yaw=120":
        image = convert_projection(panorama, f"fisheye:{lens}:{pose}", *size)
        path = write_image(tmp_path / "a.png", image)
        assert_projection(path, '.*`projection="fisheye"`', "looks like")


@pytest.mark.slow
@pytest.mark.parametrize("panorama", ["office"], indirect=True)
@pytest.mark.parametrize("size", [(768, 384), (640, 360), (512, 384), (384, 384)])
def test_rotated_and_cropped_panoramas_are_accepted(tmp_path, panorama, size):
    poses = *(f"yaw={yaw}" for yaw in range(-180, 180, 60)), "pitch=90", "pitch=-90", "roll=45"
    for pose in poses:
        image = convert_projection(panorama, f"e:{pose}", *size)
        assert_projection(write_image(tmp_path / "a.bmp", image), None)
    assert_projection(write_image(tmp_path / "a.bmp", cv2.resize(panorama[60:-60], size)), None)


def test_mesh_tag_with_eac_pixels_opens_as_eac(tmp_path):
    path = write_video(tmp_path / "a.mp4", [convert_projection(PANORAMA, "eac", 576, 384)])
    insert_mp4_boxes(path, build_sv3d_box(b"mshp", (0, 0)))
    assert open_scenarios(SourceSpec(str(path))).select_scenario().projection.name == "eac"


@pytest.mark.slow
def test_dark_letterboxed_and_symmetric_panoramas_are_accepted(tmp_path, panorama):
    rows, columns = np.indices((384, 768, 1))[:2]
    horizon = np.vstack([panorama[:192] // 2 + 128, panorama[192:] // 2])
    variants = [
        panorama,
        panorama // 6,
        panorama * (panorama > 150),
        pad_image(panorama, (60, 60)),
        pad_image(panorama, (40, 40), (80, 80)),
        panorama * np.exp(-((rows - 192) ** 2 + (columns - 384) ** 2) / 150**2),
        np.hstack([horizon[:, :384], horizon[:, 383::-1]]),
        horizon,
        make_panorama(768),
        cv2.resize(panorama, (384, 384)),
        (rows // 32 + columns // 32) % 2 * 255,
        np.full((384, 768), 128),
        cv2.resize(panorama, (640, 360)),
        cv2.resize(panorama, (512, 384)),
        np.tile(panorama[::2, ::2], (2, 2, 1)),
        *(np.tile(panorama[:, : 768 // count], (1, count, 1)) for count in (4, 6, 10, 14)),
        128 + 100 * np.sin(columns * np.pi / 192) * np.cos(rows * np.pi / 384),
        255 * ((abs(columns % 384 - 192) < 40) & (abs(rows - 192) < 40)),
        (columns / 4 + rows / 8)[:, :640],
    ]
    for index, image in enumerate(variants):
        assert_projection(write_image(tmp_path / f"{index}.png", image.astype(np.uint8)), None)


@pytest.mark.parametrize("size", [(96, 64), (192, 144), (640, 360)])
def test_noise_with_a_discontinuous_seam_is_accepted(tmp_path, size):
    images = [*render_flat_frames([(20, 20, 24, 32)], size), *make_numbered_images(1, size)]
    for index, image in enumerate(images):
        assert_projection(write_video(tmp_path / f"{index}.mp4", [image]), None)


@pytest.mark.parametrize(
    "name", ["pets/pets.avi", "box/box.mp4", "otb/Coke/img", "otb/David3/img", "otb/Suv/img"]
)
def test_real_perspective_video_is_rejected(real_data, name):
    with pytest.raises(InputError, match=r'looks like flat.*`projection="flat"`'):
        infer_projection(open_frame_source(real_data / name))


def test_perspective_view_is_rejected_and_its_stretched_panorama_is_accepted(tmp_path):
    rng = np.random.default_rng(0)
    # Heavy-tailed texture on an illumination gradient that is continuous around the sphere.
    texture = cv2.resize(
        rng.standard_t(1.5, (96, 192)).clip(-25, 25) * 2,
        (1280, 360),
        interpolation=cv2.INTER_NEAREST,
    )
    scene = 128 + 70 * np.cos(np.linspace(0, 2 * np.pi, 1280)) + texture
    scene = scene.astype(np.uint8)
    assert_projection(write_image(tmp_path / "a.png", cv2.resize(scene, (640, 360))), None)
    assert_projection(write_image(tmp_path / "b.png", scene[:, :640]), "flat", "looks like")


def test_a_later_frame_decides_after_a_fade_in_or_a_round_logo(tmp_path):
    black, lenses = np.zeros((320, 640, 3), np.uint8), render_dual_fisheye(PANORAMA)
    path = write_video(tmp_path / "a.mp4", [black, lenses, lenses])
    assert_projection(path, "dual fisheye", "looks like")
    logo, scene = cv2.circle(black, (320, 160), 150, (255,) * 3, -1), make_background((640, 320))
    assert_projection(write_video(tmp_path / "b.mp4", [logo, scene, scene]), None)
