"""Display metadata: orientation, stereo packing and projection."""

import hashlib
import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import av

from vptz.core.errors import InputError
from vptz.core.projections.equirectangular import FULL_SPHERE, Coverage
from vptz.core.projections.panorama import LEVEL, Angles

# The values of FFmpeg's AVStereo3DType and AVSphericalProjection.
SIDE_BY_SIDE, TOP_BOTTOM = 1, 2
UNSUPPORTED_PACKINGS = {
    3: "frame-sequential",
    4: "checkerboard",
    5: "quincunx",
    6: "row-interleaved",
    7: "column-interleaved",
}
EQUIRECTANGULAR_TILE, HALF_EQUIRECTANGULAR = 2, 3
PROJECTION_NAMES = {
    **dict.fromkeys((0, EQUIRECTANGULAR_TILE, HALF_EQUIRECTANGULAR), "equirectangular"),
    1: "cubemap",
    4: "flat",
    5: "fisheye",
}
# By AVFieldOrder. FFmpeg writes and reads TB as top field first, and BT as bottom field first.
FIELD_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
XML_PACKINGS = {"left-right": SIDE_BY_SIDE, "top-bottom": TOP_BOTTOM}
# An attribute or an element of Photo Sphere XMP, or of Spherical Video V1 XML.
XML_PROPERTY = re.compile(rb"""(?<!/)G(?:Pano|Spherical):(\w+)\s*(?:=\s*["']|>)\s*([^"'<\s]+)""")
XML_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
MP4_PARENT_BOXES = b"moov", b"trak", b"mdia", b"minf", b"stbl"
# FFmpeg does not report a mesh projection, in MP4 (mshp) or in Matroska (ProjectionType 3).
MP4_MESH = re.compile(rb"sv3d.*proj.*mshp", re.DOTALL)
MATROSKA_MESH = re.compile(rb"\x76\x70.{1,8}\x76\x71\x81\x03", re.DOTALL)
MAX_HEADER_BYTES = 2**16
TOLERANCE_DEGREES = 0.01


@dataclass(frozen=True)
class Orientation:
    """One of the eight orientations: an optional transposition, followed by optional flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False


@dataclass(frozen=True)
class StereoEye:
    """The half of a packed stereo frame that holds the left eye."""

    axis: int  # 0 for side by side, 1 for top and bottom
    index: int


EYES_BY_STEREO = {
    "mono": None,
    "top-bottom": StereoEye(1, 0),
    "side-by-side": StereoEye(0, 0),
    "bottom-top": StereoEye(1, 1),
    "right-left": StereoEye(0, 1),
}


@dataclass(frozen=True)
class SphericalTags:
    projection: str | None = None  # the name of a Projection, "mesh" or "other"
    pose: Angles = LEVEL  # of the recording camera
    coverage: Coverage = FULL_SPHERE
    padding: int = 0  # around each face of a cubemap, in pixels


@dataclass(frozen=True)
class Tags:
    orientation: Orientation = Orientation()
    eye: StereoEye | None = None
    pixel_aspect: float = 1.0  # a pixel's width over its height, after orientation
    spherical: SphericalTags = SphericalTags()
    # "tff" or "bff" if only the container flags the video as interlaced.
    field_parity: str | None = None
    stereo_override: str | None = None  # the `stereo` option, if it differs from the file's tag

    def apply_stereo(self, stereo: str | None) -> "Tags":
        if stereo is None or EYES_BY_STEREO[stereo] == self.eye:
            return self
        return replace(self, eye=EYES_BY_STEREO[stereo], stereo_override=stereo)

    @property
    def stereo(self) -> str:
        """The value of the `stereo` option that selects `eye`."""
        return next(name for name, eye in EYES_BY_STEREO.items() if eye == self.eye)

    def extend_fingerprint(self, fingerprint: str) -> str:
        """One eye is other footage than the whole frame, whether a tag or an option selects it."""
        if not self.eye:
            return fingerprint
        return hashlib.sha256(f"{fingerprint} {self.stereo}".encode()).hexdigest()


def read_orientation(av_frame: av.VideoFrame) -> Orientation:
    """Parse the display matrix. FFmpeg reports EXIF orientation as one too."""
    matrix = av_frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # The stored point (x, y) is displayed at (a x + c y, b x + d y).
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    if abs(b) > abs(a):
        return Orientation(transpose=True, flip_x=c < 0, flip_y=b < 0)
    return Orientation(flip_x=a < 0, flip_y=d < 0)


def read_image_tags(path: Path) -> Tags:
    """Read the projection only: each image file has its own orientation."""
    return Tags(spherical=_convert_xml_properties(_parse_xml(path.read_bytes())))


def read_video_tags(
    path: Path, stream: av.VideoStream, first_frame: av.VideoFrame, stereo: str | None
) -> Tags:
    header = _read_header(path, stream)
    properties = _parse_xml(header)
    if MP4_MESH.search(header) or MATROSKA_MESH.search(header):
        spherical = SphericalTags("mesh", _read_mesh_pose(header))
    elif properties and b"sv3d" not in header:
        # FFmpeg ignores the XML's crop and pose, and reports its initial view as a pose.
        spherical = _convert_xml_properties(properties)
    else:
        spherical = _read_spherical_mapping(first_frame)
    orientation = read_orientation(first_frame)
    ratio = stream.sample_aspect_ratio
    aspect = ratio.num / ratio.den if ratio.num > 0 and ratio.den > 0 else 1.0
    eye = _read_eye(path, first_frame, properties, is_overridden=bool(stereo))
    aspect = 1 / aspect if orientation.transpose else aspect
    field_parity = _read_field_parity(stream, first_frame)
    return Tags(orientation, eye, aspect, spherical, field_parity).apply_stereo(stereo)


def _read_field_parity(stream: av.VideoStream, first_frame: av.VideoFrame) -> str | None:
    """Return None if the frames have their own flags, which may vary within the stream."""
    if first_frame.interlaced_frame or stream.codec_context.name == "mpeg2video":
        return None
    return FIELD_PARITIES.get(stream.codec_context.field_order)


def _read_eye(
    path: Path, av_frame: av.VideoFrame, properties: dict[str, str], is_overridden: bool
) -> StereoEye | None:
    packing, flags = XML_PACKINGS.get(properties.get("StereoMode", ""), 0), 0
    if (stereo := av_frame.side_data.get("STEREO3D")) is not None:
        packing, flags = struct.unpack_from("=2i", bytes(stereo))
    if packing in UNSUPPORTED_PACKINGS and not is_overridden:
        raise InputError(
            f"{path} is tagged as {UNSUPPORTED_PACKINGS[packing]} stereo, which is not supported; "
            "extract the left eye with FFmpeg's stereo3d filter"
        )
    if packing not in (SIDE_BY_SIDE, TOP_BOTTOM):
        return None
    return StereoEye(axis=int(packing == TOP_BOTTOM), index=flags & 1)  # AV_STEREO3D_FLAG_INVERT


def _read_spherical_mapping(av_frame: av.VideoFrame) -> SphericalTags:
    mapping = av_frame.side_data.get("SPHERICAL")
    if mapping is None:
        return SphericalTags()
    kind, *pose, left, top, right, bottom, padding = struct.unpack_from("=4i5I", bytes(mapping))
    # The bounds are 0.32 fixed-point fractions of the sphere, and the pose is 16.16 degrees.
    left, top, right, bottom = (bound / 2**32 for bound in (left, top, right, bottom))
    if kind == HALF_EQUIRECTANGULAR:
        left = right = 0.25
    return SphericalTags(
        PROJECTION_NAMES.get(kind, "other"),
        _create_pose(*(angle / 2**16 for angle in pose)),
        _create_coverage(left, 1 - right, top, 1 - bottom),
        padding,
    )


def _read_mesh_pose(header: bytes) -> Angles:
    box = re.search(rb"prhd.{4}(.{12})", header, re.DOTALL)
    return (
        _create_pose(*(angle / 2**16 for angle in struct.unpack(">3i", box[1]))) if box else LEVEL
    )


def _create_pose(*angles: float) -> Angles:
    yaw, pitch, roll = angles
    return (yaw, pitch, roll) if max(map(abs, angles)) > TOLERANCE_DEGREES else LEVEL


def _create_coverage(left: float, right: float, top: float, bottom: float) -> Coverage:
    """Convert the edges of a crop from fractions of the sphere to degrees."""
    angles = 360 * left - 180, 360 * right - 180, 90 - 180 * bottom, 90 - 180 * top
    if math.dist(angles, FULL_SPHERE) < TOLERANCE_DEGREES:
        return FULL_SPHERE
    left, right, bottom, top = (round(angle, 6) + 0.0 for angle in angles)
    return left, right, bottom, top


def _parse_xml(content: bytes) -> dict[str, str]:
    matches = XML_PROPERTY.findall(content)
    return {name.decode(): value.decode(errors="replace").lower() for name, value in matches}


def _convert_xml_properties(properties: dict[str, str]) -> SphericalTags:
    """PoseHeadingDegrees is ignored: it is the compass bearing of pan 0."""
    numbers = {}
    for name, value in properties.items():
        with suppress(ValueError):
            if math.isfinite(float(value)):
                numbers[name] = float(value)
    if properties.get("ProjectionType", "equirectangular") != "equirectangular":
        return SphericalTags("other")
    edges = []
    for side, edge in ("Width", "Left"), ("Height", "Top"):
        full = numbers.get(f"FullPano{side}Pixels", 0)
        cropped = numbers.get(f"CroppedAreaImage{side}Pixels", 0)
        if 0 < cropped < full - 1:  # stitchers round by a pixel
            start = numbers.get(f"CroppedArea{edge}Pixels", (full - cropped) / 2)
            edges += [start / full, (start + cropped) / full]
        else:
            edges += [0.0, 1.0]
    pose = _create_pose(
        0.0, *(numbers.get(f"Pose{axis}Degrees", 0.0) for axis in ("Pitch", "Roll"))
    )
    tags = SphericalTags(None, pose, _create_coverage(*edges))
    is_tagged = "ProjectionType" in properties or tags != SphericalTags()
    return replace(tags, projection="equirectangular") if is_tagged else tags


def _read_header(path: Path, stream: av.VideoStream) -> bytes:
    """Return the parts of the container that can hold spherical metadata."""
    container_format = stream.container.format.name
    with path.open("rb") as file:
        if "mp4" in container_format:
            return b"".join(_read_mp4_boxes(file, 0, path.stat().st_size, MP4_PARENT_BOXES))
        if "matroska" in container_format:
            metadata = "".join(stream.metadata.values()).encode(errors="replace")
            return metadata + file.read(MAX_HEADER_BYTES)
    return b""


def _read_mp4_boxes(
    file: BinaryIO, offset: int, end: int, parents: tuple[bytes, ...]
) -> Iterator[bytes]:
    """Yield the sample descriptions and spherical XML boxes found along the path `parents`."""
    while offset + 16 <= end:
        file.seek(offset)
        size, box_type, large_size = struct.unpack(">I4sQ", file.read(16))
        start, size = (offset + 16, large_size) if size == 1 else (offset + 8, size or end - offset)
        stop = min(offset + size, end)
        if stop < start:
            return
        if box_type in parents[:1]:
            yield from _read_mp4_boxes(file, start, stop, parents[1:])
            if box_type == b"moov":
                return
        elif box_type in (b"stsd", b"uuid"):
            file.seek(start)
            content = file.read(min(stop - start, MAX_HEADER_BYTES))
            if box_type == b"stsd" or content.startswith(XML_UUID):
                yield content
        offset = stop
