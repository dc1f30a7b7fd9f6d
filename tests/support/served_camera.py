"""Runs the real `vptz serve` on loopback, for the clients `vptz drive` and `vptz calibrate`."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import cv2

from support.simulated_camera import create_panorama

PASSWORD = "hunter2 @:/?#%"
TIMEOUT = 90  # seconds; only a failing test waits this long


class ServedCamera(NamedTuple):
    process: subprocess.Popen
    onvif_port: int
    rtsp_url: str
    visca_url: str

    def list_url_arguments(self, protocol):
        if protocol == "onvif":
            return [f"onvif://admin@127.0.0.1:{self.onvif_port}"]
        return [self.visca_url, "--stream", self.rtsp_url.replace("//", "//admin@")]


@contextmanager
def start_command(directory, *arguments, password=PASSWORD, **environment):
    with subprocess.Popen(
        [sys.executable, "-m", "vptz", *map(str, arguments)],
        cwd=directory,
        env=os.environ | {"VPTZ_PASSWORD": password} | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serve_panorama(directory, *arguments):
    """Serve a textured still image at 320x180."""
    cv2.imwrite(str(directory / "panorama.jpg"), create_panorama())
    ports = [f"--{name}-port=0" for name in ("onvif", "rtsp", "visca", "visca-udp")]
    options = "--size=320x180", "--stream-fps=15", *ports, *arguments
    with start_command(directory, "serve", "panorama.jpg", *options) as process:
        onvif_url, rtsp_url, visca_url = (process.stdout.readline().strip() for _ in range(3))
        assert visca_url, process.stderr.read()
        yield ServedCamera(process, urlsplit(onvif_url).port, rtsp_url, visca_url)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
