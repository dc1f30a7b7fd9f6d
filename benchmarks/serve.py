"""Measure `vptz serve` at 1280x720, with four viewers and a client that polls with no pause.

python benchmarks/serve.py [SOURCE] [--duration SECONDS]

The latencies need a source from a stationary 360° camera. The clients run on the same machine.
"""

import argparse
import http.client
import math
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from urllib.parse import urlsplit

import av
import cv2
import numpy as np
import psutil
from harness import print_measurement

from vptz.core.camera.profile import load_profile
from vptz.core.network.onvif.operations import PROFILE_TOKEN

PROFILE = load_profile("ip-dome")
VIEWER_TRANSPORTS = "tcp", "tcp", "udp", "udp"
MOVE_INTERVAL, MOVE_ANGLE = 2.0, 10.0  # seconds, degrees
ANALYSIS_SIZE = 320, 180
ANALYSIS_FOCAL = ANALYSIS_SIZE[1] / 2 / math.tan(math.radians(PROFILE.fov_limits[1] / 2))
ENVELOPE = (
    '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Body>'
    '<{0} xmlns="http://www.onvif.org/ver20/ptz/wsdl"><ProfileToken>{1}</ProfileToken>{2}</{0}>'
    "</s:Body></s:Envelope>"
)
POSITION = '<Position><PanTilt xmlns="http://www.onvif.org/ver10/schema" x="{}" y="0"/></Position>'


def play_stream(url: str, transport: str, end_time: float, decode: bool) -> np.ndarray:
    """If `decode`, return a row for each frame: when it was decoded, and the camera's pan."""
    rows, pan, previous = [], 0.0, None
    window = cv2.createHanningWindow(ANALYSIS_SIZE, cv2.CV_32F)
    with av.open(url, options={"rtsp_transport": transport}, timeout=30) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for packet in container.demux(video=0):
            for frame in packet.decode() if decode else ():
                now, luma = time.monotonic(), frame.to_ndarray()[: frame.height]
                image = cv2.resize(luma, ANALYSIS_SIZE, interpolation=cv2.INTER_AREA).astype("f4")
                if previous is not None:
                    shift = cv2.phaseCorrelate(previous * window, image * window)[0][0]
                    pan -= math.degrees(math.atan(shift / ANALYSIS_FOCAL))
                previous = image
                rows.append((now, pan))
            if time.monotonic() > end_time:
                break
    return np.array(rows)


def run_viewers(url: str, end_time: float) -> np.ndarray:
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(len(VIEWER_TRANSPORTS)) as executor:
        viewers = [
            executor.submit(play_stream, url, transport, end_time, decode=not index)
            for index, transport in enumerate(VIEWER_TRANSPORTS)
        ]
    decoded_rows, *_ = (viewer.result() for viewer in viewers)
    return decoded_rows


def poll_status(url: str, end_time: float, server: psutil.Process) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of (time, pan, duration) by GetStatus, and of (time, server MB) by move."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)

    def send_request(operation: str, content: str = "") -> str:
        body = ENVELOPE.format(operation, PROFILE_TOKEN, content).encode()
        connection.request("POST", address.path, body, {"Content-Type": "application/soap+xml"})
        return connection.getresponse().read().decode()

    statuses, moves, move_time = [], [], time.monotonic() + 3 * MOVE_INTERVAL
    while (start_time := time.monotonic()) < end_time:
        if move_time <= start_time < end_time - MOVE_INTERVAL:
            send_request("AbsoluteMove", POSITION.format((1 - len(moves) % 2) * MOVE_ANGLE / 180))
            moves.append((start_time, server.memory_info().rss / 1e6))
            move_time += MOVE_INTERVAL + 0.0123  # so that moves have every phase within a frame
            continue
        match = re.search(r'PanTilt [^>]*?x="([^"]+)"', send_request("GetStatus"))
        assert match
        duration = time.monotonic() - start_time
        statuses.append((start_time + duration / 2, 180 * float(match[1]), duration))
    return np.array(statuses), np.array(moves)


def measure_delays(samples: np.ndarray, move_times: np.ndarray) -> float:
    """Return the median time from a move's request to its start, in rows of (time, pan).

    The start is extrapolated from the samples of the move's constant acceleration.
    """
    delays = []
    for move_time in move_times:
        start, stop = samples[:, 0].searchsorted([move_time, move_time + MOVE_INTERVAL / 2])
        times, angles = samples[start:stop, 0], np.abs(samples[start:stop, 1] - samples[start, 1])
        is_accelerating = (angles > 0.5) & (angles < 0.4 * MOVE_ANGLE)
        start_times = times - np.sqrt(2 * angles / PROFILE.pan_acceleration)
        if is_accelerating.any():
            delays.append(np.median(start_times[is_accelerating]) - move_time)
    return float(np.median(delays))


def run_benchmark(source: str, duration: float) -> None:
    ports = ["--onvif-port", "0", "--rtsp-port", "0", "--no-visca"]
    command = [sys.executable, "-m", "vptz", "serve", source, *ports]
    server = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        if not (onvif_url := server.stdout.readline().strip()):
            raise SystemExit(server.stderr.read())
        rtsp_url, end_time = server.stdout.readline().strip(), time.monotonic() + duration
        start_cpu_time = sum(server.cpu_times()[:2])
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            viewers = executor.submit(run_viewers, rtsp_url, end_time)
            statuses, moves = poll_status(onvif_url, end_time, server)
        cpu_time = sum(server.cpu_times()[:2]) - start_cpu_time
    finally:
        server.terminate()
        log = server.communicate()[1]
    match = re.search(r"(\d+) frames? sent (\d+) late (\d+) dropped", log.replace(",", ""))
    assert match, log
    sent, late, dropped = map(int, match.groups())
    print(f"{sent + dropped:,} frames, {len(statuses):,} GetStatus requests, {len(moves)} moves")
    missed_percent = 100 * (late + dropped) / (sent + dropped)
    print_measurement("late or dropped frames (target: under 1)", missed_percent, unit="%")
    median, percentile = 1000 * np.percentile(statuses[:, 2], [50, 99])
    print_measurement("GetStatus, median (target: under 5)", median, unit="ms")
    print_measurement("GetStatus, 99th percentile", percentile, unit="ms")
    _, second_quarter, _, last_quarter = map(np.median, np.array_split(moves[:, 1], 4))
    print_measurement("memory, last quarter", last_quarter, "second quarter", second_quarter, "MB")
    print_measurement("server CPU load, of one core", 100 * cpu_time / duration, unit="%")
    command_latency = measure_delays(statuses, moves[:, 0])
    video_latency = measure_delays(viewers.result(), moves[:, 0]) - command_latency
    for name, latency in {"command": command_latency, "video": video_latency}.items():
        expected = 1000 * getattr(PROFILE, f"{name}_latency")
        print_measurement(
            f"{name} latency, by the client", 1000 * latency, "profile", expected, "ms"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="demo")
    parser.add_argument("--duration", type=float, default=600, help="seconds, at least 20")
    arguments = parser.parse_args()
    run_benchmark(arguments.source, max(arguments.duration, 20))
