"""MPEG-4 with packed B-frames, as DivX and Xvid write it. Its timestamps misstate the order.

The frames P B B are stored as the packets [P B] [B] [placeholder]. The decoder outputs each B-frame
one packet late, and the P-frame is displayed at the placeholder's index. In MPEG-TS and raw
streams, FFmpeg's parser splits them into [P] [B] [B] [placeholder], and the placeholder is hidden.
"""

import re
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from vptz.core.video.hidden_packets import join_stream_headers
from vptz.core.video.packet_index import iter_packets, open_container

USER_DATA = re.compile(rb"\0\0\x01\xb2DivX\d+(?:b|Build)\d+p")
FRAME_HEADER = re.compile(rb"\0\0\x01\xb6(.)", re.DOTALL)  # its top two bits are the frame type
B_FRAME = 2
MAX_PLACEHOLDER_BYTES = 19  # as in FFmpeg


def find_packed_user_data(codec: av.VideoCodecContext, first_packets: list[av.Packet]) -> bytes:
    """Return the user data that declares packed B-frames, or b"" if the stream has none."""
    if codec.name != "mpeg4":
        return b""
    match = USER_DATA.search(join_stream_headers(codec, first_packets))
    return match[0] if match else b""


class PackedOrder(NamedTuple):
    """Packet indices, with one element per frame."""

    frame_packets: np.ndarray  # in display order
    timestamp_packets: np.ndarray  # the packets whose timestamps, once sorted, are the frames'


def read_packed_order(path: Path, is_displayed: np.ndarray) -> PackedOrder:
    """Scan the frame types. A placeholder of a packed packet overrides `is_displayed`."""
    order: list[int] = []
    pending: list[int] = []  # the last reference frame, which is displayed after its B-frames
    is_pending_packed = False
    placeholders: dict[int, int] = {}  # by the B-frame that a parser split from its packet
    container, stream = open_container(path)
    with container:
        for index, packet in enumerate(iter_packets(container, stream)):
            types = [header[0] >> 6 for header in FRAME_HEADER.findall(bytes(packet))]
            is_small = packet.size <= MAX_PLACEHOLDER_BYTES
            is_corrupt = not (types or is_small)
            if is_pending_packed and (types == [B_FRAME] or is_corrupt):
                order.append(index)
            elif is_pending_packed and is_small:
                order += [index, *pending]
                pending, is_pending_packed = [], False
            elif not is_displayed[index]:
                if pending and order and order[-1] > pending[0] and is_displayed[pending[0] + 1]:
                    placeholders.setdefault(pending[0] + 1, index)
            elif types == [B_FRAME]:
                order.append(index)
            else:
                order += pending
                pending, is_pending_packed = [index], len(types) > 1
    order += pending
    return PackedOrder(np.array(order), np.array([placeholders.get(i, i) for i in order]))
