"""Measure `vptz calibrate` and `vptz drive` against `vptz serve`, on loopback and in real time.

python benchmarks/drive.py [SOURCE...] [--calibrate PROFILE:PROTOCOL]... [--drive PROTOCOL]...

A PROFILE is a name, a file, or an integer that seeds a random one. The first source is also the
scene of the calibrations.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import tomlkit

import vptz
from vptz.core.camera.profile import CameraProfile, load_profile
from vptz.core.datasets.loader import open_scenarios
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunSettings

VPTZ = sys.executable, "-m", "vptz"
DEFAULT_CALIBRATIONS = "ip-dome:onvif", "sony-evi-d100:visca", "1:onvif"
STREAM_FPS = 30
WARMUP = 1.0  # seconds for which the server holds the first frame
RELATIVE_TOLERANCES = {
    "pan_speed": 0.05,
    "tilt_speed": 0.05,
    "pan_acceleration": 0.15,
    "tilt_acceleration": 0.15,
    "min_fov": 0.05,
    "max_fov": 0.05,
    "zoom_time": 0.05,
}


@contextmanager
def start_server(protocol: str, *arguments: object) -> Iterator[tuple[subprocess.Popen, list[str]]]:
    """Yield the process, and the arguments that connect a client to it."""
    ports = [f"--{name}-port=0" for name in ("onvif", "rtsp", "visca", "visca-udp")]
    command = [*VPTZ, "serve", *map(str, arguments), *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            onvif_url, rtsp_url, visca_url = (server.stdout.readline().strip() for _ in range(3))
            if not visca_url:
                raise SystemExit(f"{' '.join(command)} failed")
            if protocol == "onvif":
                yield server, [f"onvif://{urlsplit(onvif_url).netloc}"]
            else:
                yield server, [visca_url, "--stream", rtsp_url]
        finally:
            server.terminate()
            server.stdout.read()


def write_random_profile(seed: int, path: Path) -> str:
    uniform = np.random.default_rng(seed).uniform
    pan_limit, max_fov = uniform(80, 220), uniform(25, 65)
    fields = {
        "timing": "streaming",
        "pan_speed": uniform(30, 200),
        "tilt_speed": uniform(25, 100),
        "pan_acceleration": uniform(100, 800),
        "tilt_acceleration": uniform(100, 600),
        "tilt_limits": [uniform(-90, -20), uniform(15, 90)],
        "fov_limits": [max_fov / uniform(3, 20), max_fov],
        "zoom_time": uniform(1, 4),
        "video_latency": uniform(0.08, 0.5),
        "command_latency": uniform(0.02, 0.3),
    }
    if pan_limit < 175:
        fields["pan_limits"] = [-pan_limit, pan_limit]
    path.write_text(tomlkit.dumps(fields))
    return str(path)


def list_quantities(profile: CameraProfile) -> dict[str, float]:
    values = vars(profile) | dict(zip(("min_fov", "max_fov"), profile.fov_limits, strict=True))
    return {key: values[key] for key in (*RELATIVE_TOLERANCES, "video_latency", "command_latency")}


def measure_calibration(source: str, case: str, size: str, directory: Path) -> None:
    name, _, protocol = case.rpartition(":")
    if name.isdigit():
        name = write_random_profile(int(name), directory / "random.toml")
    output = directory / "measured.toml"
    options = "--camera", name, "--size", size, "--stream-fps", STREAM_FPS
    with start_server(protocol, source, *options) as (_, url_arguments):
        start_time = time.monotonic()
        command = [*VPTZ, "calibrate", *url_arguments, "-o", output, "--yes", "--overwrite"]
        result = subprocess.run(command, capture_output=True, text=True)
    print(f"\ncalibrate {case}: {time.monotonic() - start_time:.0f} s")
    if result.returncode:
        print(f"  FAILED: {result.stderr.splitlines()[-1]}", flush=True)
        return
    true, measured = load_profile(name), load_profile(str(output))
    print(f"  {'':<20}{'true':>10}{'measured':>10}{'error':>10}")
    for key, expected in list_quantities(true).items():
        value = list_quantities(measured)[key]
        if key in RELATIVE_TOLERANCES:
            error = 0.0 if value == expected else value / (expected or 1e-9) - 1
            error_text, is_met = f"{error:+.1%}", abs(error) <= RELATIVE_TOLERANCES[key]
        else:
            error = value - expected
            error_text, is_met = f"{error * 1000:+.0f} ms", abs(error) <= 1 / STREAM_FPS
        verdict = "" if is_met else "  MISSED"
        print(f"  {key:<20}{expected:10.3f}{value:10.3f}{error_text:>10}{verdict}")
    for key in ("pan_limits", "tilt_limits"):
        true_limits = getattr(true, key) and tuple(round(x, 1) for x in getattr(true, key))
        print(f"  {key:<20}{true_limits} measured as {getattr(measured, key)}", flush=True)
    for line in output.read_text().splitlines():
        if line.startswith("# Note"):
            print(f"  {line}", flush=True)


def measure_driving(source: str, protocol: str, camera: str, size: str, directory: Path) -> None:
    """Compare the framing error on the source's first sequence with that of `vptz evaluate`."""
    scenario = open_scenarios(SourceSpec(source)).select_scenario(None)
    sequence, profile = scenario.sequences[0], load_profile(camera)
    width, height = map(int, size.split("x"))
    settings = RunSettings(profile, profile.fov_limits[1], width, height)
    box = Episode(sequence, scenario.frame_source.timestamps, settings).initial_state.box
    [offline] = vptz.evaluate(
        source,
        "pursuit",
        controllers="smooth",
        sequences=sequence.name,
        camera=camera,
        fov=settings.fov,
        size=(width, height),
    )
    options = "--camera", camera, "--size", size
    server_options = "--sequence", sequence.name, "--out", directory, "--warmup", WARMUP
    with start_server(protocol, source, *options, *server_options) as (server, url_arguments):
        command = [*VPTZ, "drive", *url_arguments, *options, f"--box={','.join(map(str, box))}"]
        command += ["--tracker", "pursuit", "--controller", "smooth"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as client:
            while server.poll() is None and client.poll() is None:
                time.sleep(0.2)
            messages = client.stderr.read().decode() if client.poll() is not None else ""
            client.kill()  # the server has gone, so there are no motors to stop
    label, summary = (
        f"drive {Path(source).name}/{sequence.name} {protocol}",
        directory / "summary.csv",
    )
    rows = (
        list(csv.DictReader(summary.read_text("utf-8-sig").splitlines()))
        if summary.exists()
        else []
    )
    if not rows or not rows[0]["framing_error_deg"]:
        print(f"{label}: FAILED: {rows[0]['error'] if rows else messages}", flush=True)
        return
    error, baseline = float(rows[0]["framing_error_deg"]), offline["framing_error_deg"]
    verdict = "" if error <= 1.2 * baseline else "  MISSED"
    print(
        f"{label}: framing error {error:.2f} deg, offline {baseline:.2f} deg "
        f"({error / baseline - 1:+.0%}){verdict}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["demo"])
    parser.add_argument("--calibrate", action="append", metavar="PROFILE:PROTOCOL")
    parser.add_argument("--drive", action="append", choices=["onvif", "visca"])
    parser.add_argument("--camera", default="ip-dome", help="the profile for --drive")
    parser.add_argument("--size", default="640x360")
    arguments = parser.parse_args()
    if not (arguments.calibrate or arguments.drive):
        arguments.calibrate, arguments.drive = DEFAULT_CALIBRATIONS, ["onvif"]
    for source in arguments.sources:
        for protocol in arguments.drive or ():
            with tempfile.TemporaryDirectory() as directory:
                measure_driving(source, protocol, arguments.camera, arguments.size, Path(directory))
    for case in arguments.calibrate or ():
        with tempfile.TemporaryDirectory() as directory:
            measure_calibration(arguments.sources[0], case, arguments.size, Path(directory))


if __name__ == "__main__":
    main()
