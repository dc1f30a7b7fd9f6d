"""Detection of valid packets that produce no frame, from their bitstream headers."""

import re
from collections.abc import Callable

import av

PacketPredicate = Callable[[av.Packet], bool]

# ISO/IEC 14496-2, 6.2.3 and 6.2.5: the video object layer (VOL) and video object plane (VOP).
VOL_START_CODE = re.compile(rb"\0\0\x01[\x20-\x2f]")
VOP_START_CODE = b"\0\0\x01\xb6"
MAX_HEADER_BYTES = 32
VOL_HEADER_BITS = re.compile(
    r"""
    .{9}                          # random_accessible_vol, video_object_type_indication
    (?:0|1.{7})                   # is_object_layer_identifier
    (?:1111.{16}|(?!1111).{4})    # aspect_ratio_info
    (?:0|1.{3}(?:0|1.{79}))       # vol_control_parameters, vbv_parameters
    00 1 (.{16}) 1                # rectangular shape, vop_time_increment_resolution
    """,
    re.VERBOSE,
)
# VP9 specification, 6.2: frame_marker, profile, show_existing_frame=0, frame_type, show_frame=0.
VP9_HIDDEN_FRAME_BITS = re.compile(r"10(?:00|01|10|110)0.0")


def create_hidden_packet_predicate(
    codec: av.VideoCodecContext, first_packets: list[av.Packet]
) -> PacketPredicate:
    """Return a predicate that is true for the valid packets of `codec` that produce no frame."""
    if codec.name == "mpeg4":
        return _create_mpeg4_predicate(join_stream_headers(codec, first_packets))
    return {"vp8": _is_hidden_vp8_frame, "vp9": _is_hidden_vp9_frame}.get(
        codec.name, lambda packet: False
    )


def join_stream_headers(codec: av.VideoCodecContext, first_packets: list[av.Packet]) -> bytes:
    return b"".join([codec.extradata or b"", *map(bytes, first_packets)])


def _is_hidden_vp8_frame(packet: av.Packet) -> bool:
    """Parse the frame tag of RFC 6386, 9.1."""
    tag = int.from_bytes(memoryview(packet)[:3], "little")
    version, show_frame, partition_size = tag >> 1 & 7, tag >> 4 & 1, tag >> 5
    return not show_frame and version <= 3 and 0 < partition_size < packet.size


def _is_hidden_vp9_frame(packet: av.Packet) -> bool:
    content = memoryview(packet)
    is_superframe = content[-1] >> 5 == 0b110  # groups hidden frames with a displayed one
    return not is_superframe and bool(VP9_HIDDEN_FRAME_BITS.match(_format_bits(content[:1])))


def _create_mpeg4_predicate(headers: bytes) -> PacketPredicate:
    start_code = VOL_START_CODE.search(headers)
    layer = start_code and VOL_HEADER_BITS.match(_format_bits(headers[start_code.end() :]))
    if not layer:
        return lambda packet: False
    increment_bits = max((int(layer[1], 2) - 1).bit_length(), 1)
    # vop_coding_type, modulo_time_base, marker, vop_time_increment, marker, vop_coded=0
    not_coded_bits = re.compile(f"..1*01.{{{increment_bits}}}10")

    def is_not_coded(packet: av.Packet) -> bool:
        # Stream headers may precede the VOP, so examine the end of the packet.
        content = memoryview(packet)
        _, found, header = bytes(content[-MAX_HEADER_BYTES:]).partition(VOP_START_CODE)
        if found and not_coded_bits.match(_format_bits(header)):
            return bytes(content).count(VOP_START_CODE) == 1
        return packet.size == 1  # DivX and Xvid store a dropped frame as one byte

    return is_not_coded


def _format_bits(content: bytes | memoryview) -> str:
    return "".join(f"{byte:08b}" for byte in content[:MAX_HEADER_BYTES])
