"""Views of each projection show the scene that FFmpeg's v360 converted, at any pose."""

from dataclasses import replace
from functools import cache

import av
import cv2
import numpy as np
import pytest

from support.projected_footage import (
    LENS,
    apply_v360,
    compute_direction_colours,
    make_dual_fisheye,
    make_panorama,
    mask_lens,
)
from support.synthetic_video import (
    build_sv3d_box,
    convert_to_frame,
    insert_mp4_boxes,
    write_image,
    write_video,
)
from vptz.app.minimap import create_map_image
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Camera
from vptz.core.projections import Cubemap
from vptz.core.rendering.renderer import Renderer
from vptz.core.scenario import SourceSpec
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame

get_panorama = cache(make_panorama)
FISHEYE = {"projection": "fisheye", "lens_fov": 200}
DUAL = {"projection": "dual-fisheye", "lens_fov": 200}
slow = pytest.mark.slow


def make_fisheye(pitch):
    return mask_lens(apply_v360(get_panorama(), f"e:fisheye:{LENS}:pitch={pitch}:w=512:h=512"))


def is_in_lens(axis):
    return lambda unit: np.degrees(np.arccos((unit @ axis).clip(-1, 1))) - 100


def is_in_crop(unit):
    pan, tilt = np.degrees([np.arctan2(unit[..., 0], unit[..., 2]), np.arcsin(unit[..., 1])])
    return np.maximum((abs(pan % 360 - 180) - 90) * np.cos(np.radians(tilt)), abs(tilt) - 45)


# The image, its options, and a direction's angle beyond the covered part, in degrees.
CASES = {
    "cubemap": (
        lambda: apply_v360(get_panorama(), "e:c3x2:w=768:h=512"),
        {"projection": "cubemap"},
        None,
    ),
    "eac": (lambda: apply_v360(get_panorama(), "e:eac:w=768:h=512"), {"projection": "eac"}, None),
    "dual": (lambda: make_dual_fisheye(get_panorama()), DUAL, None),
    "ceiling": (lambda: make_fisheye(-90), FISHEYE, is_in_lens((0, -1, 0))),
    "floor": (lambda: make_fisheye(90), {**FISHEYE, "mount": "floor"}, is_in_lens((0, 1, 0))),
    "wall, off centre": (
        lambda: np.pad(make_fisheye(0), ((10, 22), (230, 190), (0, 0))),
        {**FISHEYE, "mount": "wall"},
        is_in_lens((0, 0, 1)),
    ),
    "dual, 16:9": (
        lambda: np.pad(make_dual_fisheye(get_panorama()), ((20, 44), (0, 0), (0, 0))),
        DUAL,
        None,
    ),
    "dual, 180": (
        lambda: apply_v360(get_panorama(), "e:dfisheye:h_fov=180:v_fov=180:w=1024:h=512"),
        {"projection": "dual-fisheye"},
        None,
    ),
    "crop across the seam": (
        lambda: np.roll(get_panorama(), 256, axis=1)[128:384, :512],
        {"coverage": (90, 270, -45, 45)},
        is_in_crop,
    ),
    "stereo": (
        lambda: np.vstack([get_panorama(), 255 - get_panorama()]),
        {"stereo": "top-bottom"},
        None,
    ),
    "tilted": (  # the inverse of the rotation that `orientation` names
        lambda: apply_v360(get_panorama(), "e:e:yaw=-40:pitch=25:roll=-15:rorder=rpy:w=1024:h=512"),
        {"orientation": (40, -25, 15)},
        None,
    ),
    "tilted cubemap": (
        lambda: apply_v360(
            get_panorama(), "e:c3x2:yaw=70:pitch=-10:roll=30:rorder=rpy:w=768:h=512"
        ),
        {"projection": "cubemap", "orientation": (-70, 10, -30)},
        None,
    ),
}


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as renderer:
        yield renderer


def open_frame(path, frame_index=0, **options):
    scenario = open_scenarios(SourceSpec(str(path), **options)).select_scenario()
    with FrameReader(scenario.frame_source) as reader:
        return reader.read_frame(frame_index), scenario.projection


def make_cameras(count):
    rng = np.random.default_rng(0)
    poses = [(45, 35.26, 20), (180, 0, 60), (90, 0, 20), (0, 90, 70), (30, -90, 150)]
    poses += rng.uniform((-180, -90, 5), (180, 90, 130), (count, 3)).tolist()
    return [Camera(*pose, 64, 48) for pose in poses]


def assert_views_match(renderer, frame, projection, get_excess=None, count=25, tolerance=7):
    black = replace(frame, planes=tuple(map(np.zeros_like, frame.planes)))
    for camera in make_cameras(count):
        renderer.upload_frame(black, projection)
        for pan in 0, 180:  # clears the whole texture, so that a region that is too small shows
            renderer.render(replace(camera, pan=pan))
        renderer.upload_frame(replace(frame), projection)
        view = renderer.render(camera)
        rows, columns = np.indices((camera.height, camera.width)) + 0.5
        rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(camera.matrix).T
        unit = rays / np.linalg.norm(rays, axis=2, keepdims=True)
        excess = get_excess(unit) if get_excess else np.full(rows.shape, -90)
        errors = abs(view - compute_direction_colours(unit))[excess < -1]
        assert errors.max(initial=0) < tolerance, camera
        assert not view[excess > 1].any(), camera


@pytest.mark.parametrize(
    "case",
    [
        name if name in ("cubemap", "eac", "dual") else pytest.param(name, marks=slow)
        for name in CASES
    ],
)
def test_views_and_maps_match_the_converted_scene(tmp_path, renderer, case):
    make_image, options, get_excess = CASES[case]
    frame, projection = open_frame(write_image(tmp_path / "a.bmp", make_image()), **options)
    assert_views_match(renderer, frame, projection, get_excess)
    map_image = create_map_image(frame, projection, (256, 128))[..., ::-1]
    is_covered = map_image.min(axis=2) > 0
    assert is_covered.mean() > (0.2 if get_excess else 0.999)
    assert np.quantile(abs(map_image - make_panorama(256).astype(int))[is_covered], 0.97) < 9


@slow
def test_tagged_pose_and_cubemap_padding(tmp_path, renderer):
    # The camera points at yaw 30, pitch 20, roll 10, which is what v360 renders for those angles.
    image = apply_v360(get_panorama(), "e:c3x2:yaw=30:pitch=20:roll=10:w=768:h=512:out_pad=0.03125")
    path = write_video(tmp_path / "a.mp4", [image], options={"qp": "0"})
    insert_mp4_boxes(path, build_sv3d_box(b"cbmp", (0, 4), pose=(30, 20, 10)))
    assert_views_match(renderer, *open_frame(path), tolerance=14)


@slow
def test_subsampled_chroma_does_not_cross_face_edges(tmp_path, renderer):
    path = write_video(tmp_path / "a.mp4", [CASES["cubemap"][0]()], options={"qp": "0"})
    assert_views_match(renderer, *open_frame(path, projection="cubemap"), tolerance=14)


def test_magnified_cube_edge_is_interpolated(renderer):
    faces = np.kron([[200, 0, 0], [0, 40, 0]], np.ones((16, 16))).astype("u1")  # right and front
    renderer.upload_frame(Frame((faces, faces, faces), np.eye(3, 4)), Cubemap())
    row = renderer.render(Camera(45, 0, 6, 64, 48))[24, :, 0].astype(int)
    assert (row[0], row[-1]) == (40, 200)
    assert 0 <= np.diff(row).min() <= np.diff(row).max() < 10


def test_lenses_are_blended_where_they_overlap(tmp_path, renderer):
    image = np.kron([[200, 40]], np.ones((64, 64))).astype("u1")
    renderer.upload_frame(*open_frame(write_image(tmp_path / "a.png", image), **DUAL))
    row = renderer.render(Camera(90, 0, 12, 64, 48))[24, :, 0].astype(int)
    assert (row[0], row[-1]) == (40, 200)
    assert 0 <= np.diff(row).min() <= np.diff(row).max() < 10


@slow
def test_one_lens_per_track(tmp_path, renderer):
    halves = np.hsplit(make_dual_fisheye(get_panorama()), 2)
    with av.open(str(tmp_path / "a.insv"), "w", "mp4") as container:
        streams = [
            container.add_stream(
                "libx264", 16, {"qp": "0", "g": keyframe_interval}, width=512, height=512
            )
            for keyframe_interval in ("2", "5")
        ]
        for stream, half in zip(streams, halves, strict=True):
            for index in range(9):
                image = half if index == 7 else cv2.flip(half, 0)
                container.mux(stream.encode(convert_to_frame(image)))
            container.mux(stream.encode())
    assert_views_match(renderer, *open_frame(tmp_path / "a.insv", 7, **DUAL), tolerance=14)
