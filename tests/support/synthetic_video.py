"""Small videos, image sequences and scenarios, written by real encoders. Images are BGR."""

import struct
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np

RED = (40, 40, 230)


def write_video(
    path, images, fps=16, codec="libx264", pix_fmt="yuv420p", options=None, timestamps_ms=None
):
    """`timestamps_ms` has one timestamp per frame, for a variable frame rate."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if options is None:
        options = {"crf": "12", "preset": "veryfast"} if codec == "libx264" else {}
    time_base = Fraction(1, 1000) if timestamps_ms is not None else 1 / Fraction(fps)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(fps), options=options)
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pix_fmt, time_base
        stream.codec_context.thread_count = 1
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            frame.pts, frame.time_base = (
                index if timestamps_ms is None else int(timestamps_ms[index]),
                time_base,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_image(path, image):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


def write_frames(directory, images, pattern="{:06d}.jpg", first=0):
    for index, image in enumerate(images, first):
        write_image(Path(directory) / pattern.format(index), image)
    return Path(directory)


def make_background(size=(512, 256), seed=0):
    """Return a low-contrast texture that contains no red."""
    coarse = np.random.default_rng(seed).integers(70, 170, (size[1] // 8 + 1, size[0] // 8 + 1, 1))
    tinted = (coarse + np.array([12, 6, 0])).astype(np.uint8)
    return cv2.resize(tinted, size, interpolation=cv2.INTER_LINEAR)


def make_numbered_images(count, size=(96, 48)):
    """Yield scrolling images, each with its index as a binary bar code at the top."""
    for index in range(count):
        image = np.roll(make_background(size), index, axis=1)
        bits = index >> (np.arange(size[0]) * 12 // size[0]) & 1
        image[: size[1] // 3] = 255 * bits[:, None]
        yield image


def read_image_number(image):
    """Decode the bar code from a BGR image or a luma plane."""
    height, width = image.shape[:2]
    bars = [image[height // 6, (2 * bit + 1) * width // 24].mean() for bit in range(12)]
    return sum(1 << bit for bit, level in enumerate(bars) if level > 128)


def make_walk_records(frame_count, start=(150.0, -5.0), step=(2.0, 0.25), span=(14.0, 20.0)):
    """Records (pan, tilt, width, height) of a target that crosses the seam after frame 15."""
    pans = 180 - (180 - start[0] - step[0] * np.arange(frame_count)) % 360
    tilts = start[1] + step[1] * np.arange(frame_count)
    return np.column_stack([pans, tilts, np.tile(span, (frame_count, 1))])


def render_panoramas(records, size=(512, 256), color=RED):
    """Yield one panorama per record, with a rectangle of `color` at the record's position."""
    pan = np.radians(((np.arange(size[0]) + 0.5) / size[0] - 0.5) * 360)
    tilt = np.radians((0.5 - (np.arange(size[1]) + 0.5) / size[1]) * 180)[:, None]
    background = make_background(size)
    for target_pan, target_tilt, w, h in np.radians(records):
        right, forward = (
            np.cos(tilt) * np.sin(pan - target_pan),
            np.cos(tilt) * np.cos(pan - target_pan),
        )
        up = np.sin(tilt) * np.cos(target_tilt) - forward * np.sin(target_tilt)
        depth = np.sin(tilt) * np.sin(target_tilt) + forward * np.cos(target_tilt)
        image = background.copy()
        image[(abs(right) < depth * np.tan(w / 2)) & (abs(up) < depth * np.tan(h / 2))] = color
        yield image


def make_slide_boxes(frame_count, start=(20, 40), step=(2, 1), size=(24, 32)):
    """Boxes (x, y, w, h) of a target in flat footage."""
    corners = np.add(start, np.outer(np.arange(frame_count), step))
    return np.column_stack([corners, np.tile(size, (frame_count, 1))])


def render_flat_frames(boxes, size=(192, 144), color=RED):
    for x, y, w, h in np.asarray(boxes, int):
        image = make_background(size)
        image[max(y, 0) : y + h, max(x, 0) : x + w] = color
        yield image


def write_ground_truth(path, records, frames=None, flat=False):
    rows = ["frame,x,y,w,h" if flat else "frame,pan,tilt,width,height"]
    for index in range(len(records)) if frames is None else frames:
        rows.append(",".join(map(repr, [int(index), *map(float, records[index])])))
    Path(path).write_text("\n".join(rows) + "\n")
    return Path(path)


def write_scenario(
    directory, frames=32, fps=16, flat=False, video="video.mp4", size=None, records=None
):
    """Write scenario.toml, a video of a moving red target, and its sequence `red`.

    A `video` with no suffix is a directory of JPEG frames.
    """
    directory = Path(directory)
    if records is None:
        records = make_slide_boxes(frames) if flat else make_walk_records(frames)
    images = (
        render_flat_frames(records, size or (192, 144))
        if flat
        else render_panoramas(records, size or (512, 256))
    )
    if Path(video).suffix:
        write_video(directory / video, images, fps)
    else:
        write_frames(directory / video, images)
    write_ground_truth(directory / "red.csv", records, flat=flat)
    projection = 'projection = "flat"\nhfov = 60\n' if flat else ""
    (directory / "scenario.toml").write_text(
        f'video = "{video}"\nfps = {fps}\n{projection}\n'
        '[[sequences]]\nname = "red"\ntruth = "red.csv"\nattributes = ["FM"]\n'
    )
    return directory


def write_frames_as_video(path, frames, codec="libx264", options=None, configure=None):
    """Encodes av.VideoFrames in their own pixel format. `configure` receives the stream."""
    with av.open(str(path), "w") as container:
        first = frames[0]
        stream = container.add_stream(codec, 16, options, width=first.width, height=first.height)
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = first.format.name, 1
        if configure:
            configure(stream)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index, Fraction(1, 16)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def write_anamorphic_video(path, images, pixel_aspect):
    def set_aspect(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)

    frames = [convert_to_frame(image) for image in images]
    return write_frames_as_video(path, frames, options={"qp": "0"}, configure=set_aspect)


def convert_to_frame(image, pixel_format="yuv420p"):
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
    return frame.reformat(format=pixel_format, threads=1)


def filter_frames(frames, *filters):
    """Runs FFmpeg filters, each written as `name=arguments`, over av.VideoFrames."""
    graph, first = av.filter.Graph(), frames[0]
    graph.threads = 1
    source = graph.add_buffer(
        width=first.width, height=first.height, format=first.format, time_base=Fraction(1, 16)
    )
    nodes = [graph.add(*description.split("=", 1)) for description in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    for index, frame in enumerate(frames):
        frame.pts = index
        graph.push(frame)
    graph.push(None)
    output = []
    with suppress(av.EOFError):
        while True:
            output.append(graph.pull())
    return output


def build_mp4_box(box_type, *contents):
    content = b"".join(contents)
    return struct.pack(">I4s", len(content) + 8, box_type) + content


def insert_mp4_boxes(path, boxes, parent=b"avc1"):
    """Appends `boxes` to the `parent` box of an H.264 file whose moov box comes last."""
    content, ancestors = bytearray(path.read_bytes()), b"moov trak mdia minf stbl stsd avc1".split()
    offset = content.rindex(b"moov")
    for box_type in ancestors[: ancestors.index(parent) + 1]:
        offset = content.index(box_type, offset)
        (size,) = struct.unpack_from(">I", content, offset - 4)
        struct.pack_into(">I", content, offset - 4, size + len(boxes))
    content[offset - 4 + size : offset - 4 + size] = boxes
    path.write_bytes(content)
    return path


def build_sv3d_box(projection=b"equi", values=(0, 0, 0, 0), pose=(0, 0, 0)):
    """Spherical Video V2. For `equi`, `values` are the top, bottom, left and right bounds."""
    version = bytes(4)
    header = build_mp4_box(b"prhd", version, struct.pack(">3i", *(v << 16 for v in pose)))
    details = build_mp4_box(projection, version, struct.pack(f">{len(values)}I", *values))
    source = build_mp4_box(b"svhd", version, b"test\0")
    return build_mp4_box(b"sv3d", source, build_mp4_box(b"proj", header, details))
