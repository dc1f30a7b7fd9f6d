import pickle
import random
import shutil
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest

from support.synthetic_video import (
    convert_to_frame,
    make_numbered_images,
    read_image_number,
    write_video,
)
from vptz.core.errors import FrameError, InputError
from vptz.core.video import frame_source as frame_source_module
from vptz.core.video import packet_index
from vptz.core.video.loader import open_frame_source

FRAME_COUNT = 60
B_FRAMES = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1:repeat-headers=1"}
VARIABLE_TIMESTAMPS_MS = 700 + np.cumsum(np.random.default_rng(0).integers(10, 200, FRAME_COUNT))
HEVC = {"x265-params": "keyint=12:log-level=none:pools=none", "preset": "ultrafast"}
ENCODINGS = {
    "b-frames.mp4": {"options": B_FRAMES},
    "open-gop.mp4": {"options": OPEN_GOP},
    "one-keyframe.mp4": {"options": {"g": "1000"}},
    "intra-refresh.mp4": {"options": {"x264-params": "keyint=10:intra-refresh=1:scenecut=0"}},
    "variable-rate.mp4": {"options": B_FRAMES, "timestamps_ms": VARIABLE_TIMESTAMPS_MS},
    "variable-rate.mkv": {"options": OPEN_GOP, "timestamps_ms": VARIABLE_TIMESTAMPS_MS},
    "no-order.avi": {"options": B_FRAMES},
    "no-order-open-gop.avi": {"options": OPEN_GOP},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "g": "12"}},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "transport.ts": {"options": OPEN_GOP},
    "program.mpg": {"codec": "mpeg2video", "fps": 25, "options": {"bf": "2", "g": "12"}},
    "raw.h264": {"options": OPEN_GOP},
    "hevc.mp4": {"codec": "libx265", "options": HEVC},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}},
}


def decode_luma(decoder, frame_index):
    *_, (decoded_index, frame) = decoder.advance_to(frame_index)
    assert decoded_index == frame_index
    return frame.planes[0]


def assert_matches_ffmpeg(path, access_order=None):
    """Compare the frames with FFmpeg's, in sequential and then random order by default."""
    expected_hashes = []
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):  # as FFmpeg's command does
                expected_hashes += [
                    hash(f.to_ndarray()[: f.height].tobytes()) for f in packet.decode()
                ]
    frame_source = pickle.loads(pickle.dumps(open_frame_source(path)))
    assert len(frame_source.timestamps) == len(expected_hashes)
    assert frame_source.timestamps[0] == 0 and (np.diff(frame_source.timestamps) > 0).all()
    frame_indices = list(range(len(expected_hashes)))
    decoder = frame_source.create_decoder()
    for frame_index in access_order or frame_indices + random.Random(0).sample(
        frame_indices, len(frame_indices)
    ):
        assert hash(decode_luma(decoder, frame_index).tobytes()) == expected_hashes[frame_index], (
            frame_index
        )
    decoder.close()
    return frame_source


def copy_packets(source, target, transform=lambda packets: packets, options=None):
    with (
        av.open(str(source)) as input_container,
        av.open(str(target), "w", options=options or {}) as output_container,
    ):
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for packet in transform(
            [packet for packet in input_container.demux(video=0) if packet.size]
        ):
            packet.stream = stream
            output_container.mux(packet)
    return target


@pytest.mark.parametrize("name", ENCODINGS)
def test_sequential_and_random_access_match_ffmpeg(tmp_path, name):
    path = write_video(tmp_path / name, make_numbered_images(FRAME_COUNT), **ENCODINGS[name])
    frame_source = assert_matches_ffmpeg(path)
    assert read_image_number(decode_luma(frame_source.create_decoder(), 37)) == 37
    if "timestamps_ms" in ENCODINGS[name]:
        assert frame_source.timestamps == pytest.approx(
            (VARIABLE_TIMESTAMPS_MS - VARIABLE_TIMESTAMPS_MS[0]) / 1000
        )
    elif name != "raw.h264":
        fps = ENCODINGS[name].get("fps", 16)
        assert frame_source.timestamps == pytest.approx(np.arange(FRAME_COUNT) / fps, abs=1e-3)


@pytest.mark.parametrize("name", ["b-frames.mp4", "open-gop.mp4", "no-order.avi", "transport.ts"])
def test_a_seek_decodes_only_from_a_keyframe_nearby(tmp_path, name):
    frame_source = open_frame_source(
        write_video(tmp_path / name, make_numbered_images(FRAME_COUNT), **ENCODINGS[name])
    )
    assert len(list(frame_source.create_decoder().advance_to(55))) <= 12


@pytest.mark.parametrize("name", ["b-frames.mp4", "open-gop.mp4", "hevc.mp4", "variable-rate.mp4"])
def test_mp4_header_index_matches_full_scan(tmp_path, monkeypatch, name):
    path = write_video(tmp_path / name, make_numbered_images(FRAME_COUNT), **ENCODINGS[name])
    scanned = open_frame_source(path)
    monkeypatch.setattr(packet_index, "MAX_SCANNED_BYTES", 0)
    frame_source = assert_matches_ffmpeg(path)
    assert frame_source.get_fingerprint() == scanned.get_fingerprint()
    assert frame_source.needs_reordering == ("variable" not in name)


@pytest.mark.parametrize("options", [B_FRAMES, OPEN_GOP])
@pytest.mark.parametrize(("suffix", "start"), [("mp4", 17), ("mkv", 12), ("ts", 5)])
def test_stream_copy_cut_matches_ffmpeg(tmp_path, options, suffix, start):
    original = write_video(
        tmp_path / "input.mp4", make_numbered_images(FRAME_COUNT), options=options
    )

    def trim_packets(packets):
        second_keyframe = [n for n, packet in enumerate(packets) if packet.is_keyframe][1]
        shift = round(start / 16 / packets[0].time_base)
        for packet in packets[start if suffix == "ts" else second_keyframe :]:
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            yield packet

    frame_source = assert_matches_ffmpeg(
        copy_packets(original, tmp_path / f"cut.{suffix}", trim_packets)
    )
    assert read_image_number(decode_luma(frame_source.create_decoder(), 0)) == max(start, 12)


def test_timestamps_in_decoding_order(tmp_path):
    def use_decoding_timestamps(packets):
        for packet in packets:
            packet.pts = packet.dts = packet.dts + 2048
            yield packet

    source = write_video(tmp_path / "a.mp4", make_numbered_images(FRAME_COUNT), options=B_FRAMES)
    assert (
        len(
            assert_matches_ffmpeg(
                copy_packets(source, tmp_path / "b.mp4", use_decoding_timestamps)
            ).timestamps
        )
        == FRAME_COUNT
    )


def test_a_header_with_a_wrong_frame_count(tmp_path):
    path = write_video(tmp_path / "a.avi", make_numbered_images(20), codec="mpeg4")
    content = bytearray(path.read_bytes())
    for offset in content.index(b"avih") + 24, content.index(b"strh") + 40:
        assert content[offset] == 20
        content[offset] = 90
    path.write_bytes(content)
    assert len(assert_matches_ffmpeg(path).timestamps) == 20


def test_concatenated_transport_streams(tmp_path):
    segment = write_video(
        tmp_path / "a.ts", make_numbered_images(FRAME_COUNT), options=B_FRAMES
    ).read_bytes()
    (tmp_path / "input.ts").write_bytes(segment * 2)
    frame_source = assert_matches_ffmpeg(tmp_path / "input.ts")
    assert frame_source.timestamps == pytest.approx(np.arange(2 * FRAME_COUNT) / 16)


def test_real_video_without_presentation_order(real_data):
    frame_source = assert_matches_ffmpeg(
        real_data / "box" / "box.mp4", [0, 1, 2, 260, 251, 250, 3, 454]
    )
    assert len(frame_source.timestamps) == 455


def test_audio_track_is_ignored(tmp_path):
    source = write_video(tmp_path / "silent.mp4", make_numbered_images(16))
    with (
        av.open(str(source)) as input_container,
        av.open(str(tmp_path / "a.mkv"), "w") as output_container,
    ):
        audio_stream = output_container.add_stream("pcm_s16le", rate=8000, layout="mono")
        video_stream = output_container.add_stream_from_template(input_container.streams.video[0])
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        output_container.mux(audio_stream.encode(silence))
        for packet in input_container.demux():
            if packet.size:
                packet.stream = video_stream
                output_container.mux(packet)
    assert len(assert_matches_ffmpeg(tmp_path / "a.mkv").timestamps) == 16


def find_failed_frames(frame_source, frame_indices):
    decoder, failed = frame_source.create_decoder(), []
    for frame_index in frame_indices:
        try:
            frame = decode_luma(decoder, frame_index)
        except FrameError as error:
            assert f"frame {frame_index} " in str(error) and frame_source.path.name in str(error)
            failed.append(frame_index)
        else:
            assert read_image_number(frame) == frame_index
    return sorted(failed)


@pytest.mark.parametrize("corrupt_index", [0, 11, 12, 58])
@pytest.mark.parametrize("codec", ["libx264", "mjpeg"])
def test_corrupt_frame_affects_no_other_frame(tmp_path, codec, corrupt_index):
    encoding = ENCODINGS["mjpeg.avi"] if codec == "mjpeg" else {"options": {"g": "1"}}
    path = write_video(tmp_path / "a.mov", make_numbered_images(FRAME_COUNT), **encoding)
    index, content = open_frame_source(path).packets, bytearray(path.read_bytes())
    start, size = index.positions[corrupt_index], index.sizes[corrupt_index]
    intact_size = size // 2 if corrupt_index == 12 else 0
    content[start + intact_size : start + size] = b"\xff" * (size - intact_size)
    path.write_bytes(content)
    frame_source = open_frame_source(path)
    assert find_failed_frames(frame_source, range(FRAME_COUNT)) == [corrupt_index]
    assert find_failed_frames(frame_source, reversed(range(FRAME_COUNT))) == [corrupt_index]


def test_truncated_video_keeps_complete_frames_and_adds_note(tmp_path):
    original = write_video(
        tmp_path / "a.mp4", make_numbered_images(FRAME_COUNT), options={"bf": "0"}
    )
    path = copy_packets(original, tmp_path / "b.mp4", options={"movflags": "faststart"})
    index = open_frame_source(path).packets
    path.write_bytes(path.read_bytes()[: index.positions[30] + index.sizes[30] // 2])
    frame_source = open_frame_source(path)
    assert find_failed_frames(frame_source, range(31)) == [30]
    assert "truncated: frame 31" in frame_source.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"not a video\n" * 100,
        b"ffconcat version 1.0\nfile real.mp4\n",
        b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["clip.mp4", "clip.m3u8"])
def test_playlists_and_other_files_are_not_videos(tmp_path, name, content):
    for real in "real.mp4", "real.ts":
        write_video(tmp_path / real, make_numbered_images(3))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not a video"):
        open_frame_source(tmp_path / name)


@pytest.mark.parametrize("file_name", ["a.mp4", "100%d 视频 é.mp4"])
def test_fingerprint_depends_on_content_not_path(tmp_path, monkeypatch, file_name):
    monkeypatch.setattr(frame_source_module, "CHUNK_BYTES", 2 if file_name == "a.mp4" else 2**16)
    images = list(make_numbered_images(FRAME_COUNT))
    first = write_video(tmp_path / "first.mp4", images)
    copy = shutil.copy(first, tmp_path / file_name)
    assert open_frame_source(copy).get_fingerprint() == open_frame_source(first).get_fingerprint()
    images[9] = images[30]
    changed = write_video(tmp_path / "changed.mp4", images)
    assert (
        open_frame_source(changed).get_fingerprint() != open_frame_source(first).get_fingerprint()
    )


@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_PANORAMA_SIDE"])
def test_errors_report_the_limit(tmp_path, monkeypatch, limit):
    path = write_video(tmp_path / "a.mp4", make_numbered_images(FRAME_COUNT))
    monkeypatch.setattr(frame_source_module, limit, 50)
    with pytest.raises(InputError, match=r"a\.mp4.* 50 "):
        open_frame_source(path)


def write_packed_avi(path, frame_count=FRAME_COUNT):
    """As DivX writes B-frames: the first joins the previous packet, and a placeholder follows."""
    source = write_video(
        path.with_name("unpacked.avi"), make_numbered_images(frame_count), **ENCODINGS["mpeg4.avi"]
    )
    start_code = b"\0\0\1\xb6"

    def pack_b_frames(source_packets):
        groups = []
        for packet in source_packets:
            if bytes(packet).partition(start_code)[2][0] >> 6 != 2:  # not a B-frame
                groups.append([])
            groups[-1].append(packet)
        for group in groups:
            payloads = [bytes(packet) for packet in group]
            if group is groups[0]:
                user_data = b"\0\0\1\xb2DivX503b1393p"
                payloads[0] = payloads[0].replace(start_code, user_data + start_code, 1)
            if len(group) > 1:
                # A P-frame header with the time of the group's first frame, and vop_coded = 0.
                header = bytes([0x50 | (group[-1].dts) % 16, 0x9F])
                payloads = [payloads[0] + payloads[1], *payloads[2:], start_code + header]
            for packet, payload in zip(group, payloads, strict=True):
                packed = av.Packet(payload)
                packed.pts = packed.dts = packet.dts
                packed.time_base, packed.is_keyframe = packet.time_base, packet.is_keyframe
                yield packed

    return copy_packets(source, path, pack_b_frames)


@pytest.mark.parametrize("frame_count", [59, 61])  # the last frame is a P-frame, or a keyframe
def test_packed_b_frames_are_all_decoded_in_order(tmp_path, frame_count):
    frame_source = assert_matches_ffmpeg(write_packed_avi(tmp_path / "a.avi", frame_count))
    assert len(frame_source.timestamps) == frame_count
    assert find_failed_frames(frame_source, reversed(range(frame_count))) == []


def test_a_corrupt_b_frame_fails_and_shifts_no_other_frame(tmp_path):
    path = write_packed_avi(tmp_path / "a.avi")
    index, content = open_frame_source(path).packets, bytearray(path.read_bytes())
    start, size = index.positions[17], index.sizes[17]  # frame 17, the second B-frame of its pair
    content[start : start + size] = b"\xff" * size
    path.write_bytes(content)
    assert find_failed_frames(open_frame_source(path), range(FRAME_COUNT)) == [17]


def test_a_missing_b_frame_shifts_no_frame_where_timestamps_give_no_order(tmp_path):
    options = {"x264-params": "keyint=12:bframes=3:b-adapt=0:b-pyramid=none:scenecut=0"}
    path = write_video(tmp_path / "a.avi", make_numbered_images(FRAME_COUNT), options=options)
    index, content = open_frame_source(path).packets, bytearray(path.read_bytes())
    start, size = index.positions[7], index.sizes[7]  # frame 6, between the B-frames 5 and 7
    content[start : start + size] = b"\xff" * size
    path.write_bytes(content)
    assert find_failed_frames(open_frame_source(path), range(FRAME_COUNT)) == [5, 6, 7]


def test_opencvs_sample_with_packed_b_frames():
    path = Path("/usr/share/doc/opencv-doc/examples/data/Megamind.avi")
    if not path.exists():
        pytest.skip("opencv-doc is not installed")
    frame_source = assert_matches_ffmpeg(path, [*range(270), 3, 200, 199, 98, 97, 154, 99])
    assert len(frame_source.timestamps) == 270


def test_packed_b_frames_split_by_the_transport_stream_parser(tmp_path):
    def set_timestamps(packets):
        for index, packet in enumerate(packets):
            packet.pts = packet.dts = index
            yield packet

    path = copy_packets(write_packed_avi(tmp_path / "a.avi"), tmp_path / "a.ts", set_timestamps)
    frame_source = assert_matches_ffmpeg(path)
    assert frame_source.timestamps == pytest.approx(np.arange(FRAME_COUNT) / 16)


def replace_payloads(payloads):
    """Return a `copy_packets` transform. `payloads` maps a packet index to a function of bytes."""

    def transform_packets(packets):
        for index, packet in enumerate(packets):
            output = av.Packet(payloads.get(index, bytes)(bytes(packet)))
            output.pts, output.dts, output.duration = packet.pts, packet.dts, packet.duration
            output.time_base, output.is_keyframe = packet.time_base, packet.is_keyframe
            yield output

    return transform_packets


def clear_vop_coded(payload):
    bits = f"{int.from_bytes(payload[4:8], 'big'):032b}"
    header = bits[: bits.index("0", 2) + 7] + "00"  # vop_time_increment has 4 bits at 16 fps
    return payload[:4] + int(header.ljust(16, "1"), 2).to_bytes(2, "big")


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
@pytest.mark.parametrize("b_frame_count", [0, 2])
@pytest.mark.parametrize("packet_indices", [(5, 6, 20), (5, FRAME_COUNT - 1)])
def test_mpeg4_not_coded_frames_have_no_index(
    tmp_path, monkeypatch, suffix, b_frame_count, packet_indices
):
    monkeypatch.setattr(packet_index, "MAX_SCANNED_BYTES", 0)
    options = {"bf": str(b_frame_count), "g": "12"}
    images = make_numbered_images(FRAME_COUNT)
    source = write_video(tmp_path / f"a.{suffix}", images, codec="mpeg4", options=options)
    transform = replace_payloads(dict.fromkeys(packet_indices, clear_vop_coded))
    frame_source = assert_matches_ffmpeg(copy_packets(source, tmp_path / f"b.{suffix}", transform))
    assert len(frame_source.timestamps) < FRAME_COUNT


def write_vpx_video(path, codec="libvpx"):
    options = {"g": "12", "keyint_min": "12", "deadline": "realtime"}
    return write_video(path, make_numbered_images(FRAME_COUNT), codec=codec, options=options)


# In VP9, show_frame changes the header syntax of all frames except keyframes.
@pytest.mark.parametrize(
    ("codec", "show_frame_mask", "packet_indices"),
    [("libvpx", 0x10, [1, 12, 27, FRAME_COUNT - 1]), ("libvpx-vp9", 0x02, [12, 36])],
)
def test_hidden_frames_have_no_index(tmp_path, codec, show_frame_mask, packet_indices):
    def clear_show_frame(payload):
        return bytes([payload[0] & ~show_frame_mask]) + payload[1:]

    source = write_vpx_video(tmp_path / "a.webm", codec)
    transform = replace_payloads(dict.fromkeys(packet_indices, clear_show_frame))
    path = copy_packets(source, tmp_path / "b.webm", transform, {"fflags": "-autobsf"})
    frame_source = assert_matches_ffmpeg(path)
    assert np.flatnonzero(frame_source.frame_indices < 0).tolist() == packet_indices


def test_a_zeroed_vp8_packet_is_not_a_hidden_frame(tmp_path):
    transform = replace_payloads({11: lambda payload: bytes(len(payload))})
    path = copy_packets(write_vpx_video(tmp_path / "a.webm"), tmp_path / "b.webm", transform)
    assert find_failed_frames(open_frame_source(path), range(FRAME_COUNT)) == [11]


def write_tracks(path, tracks):
    """Each track is a size and a frame count."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("mpeg4", 16, width=w, height=h) for (w, h), _ in tracks]
        for stream, (size, frame_count) in zip(streams, tracks, strict=True):
            for image in make_numbered_images(frame_count, size):
                container.mux(stream.encode(convert_to_frame(image)))
            container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_two_video_tracks_are_rejected(tmp_path, suffix):
    path = write_tracks(tmp_path / f"a.{suffix}", [((96, 96), 4)] * 2)
    with pytest.raises(InputError, match=r"a\.insv has 2 video tracks"):
        open_frame_source(path.rename(tmp_path / "a.insv"))


@pytest.mark.parametrize("extra_track", [((48, 24), 4), ((192, 96), 1)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_preview_or_still_track_is_ignored(tmp_path, extra_track, order):
    frame_source = open_frame_source(
        write_tracks(tmp_path / "a.mp4", [((96, 48), 4), extra_track][::order])
    )
    assert (frame_source.width, frame_source.height, len(frame_source.timestamps)) == (96, 48, 4)
    assert find_failed_frames(frame_source, range(4)) == []
