"""Clients of `vptz serve`. As a script, it follows the red target over RTSP and VISCA."""

import contextlib
import socket
import sys
from urllib.parse import urlsplit

import av
import numpy as np


def open_stream(url):
    options = {"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0"}
    return av.open(url, options=options, timeout=60)


def connect_visca(url):
    address = urlsplit(url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def send_pan_rate(connection, rate):
    speed = min(round(abs(rate) / 4), 24)
    direction = 3 if not speed else 2 if rate > 0 else 1
    connection.sendall(bytes([0x81, 1, 6, 1, max(speed, 1), 1, direction, 3, 0xFF]))


def find_red_offset(rgb):
    """Return the target's distance right of the centre, in image widths, or None."""
    columns = np.nonzero((rgb[..., 0] > 170) & (rgb[..., 1:].max(axis=2) < 80))[1]
    return (columns.mean() + 0.5) / rgb.shape[1] - 0.5 if len(columns) else None


def follow_target(rtsp_url, visca_url):
    with (
        contextlib.suppress(ConnectionError),  # the VISCA server exits
        connect_visca(visca_url) as connection,
        open_stream(rtsp_url) as container,
    ):
        for frame in container.decode(video=0):
            if (offset := find_red_offset(frame.to_ndarray(format="rgb24"))) is not None:
                send_pan_rate(connection, 90 * offset)


if __name__ == "__main__":
    follow_target(*sys.argv[1:])
