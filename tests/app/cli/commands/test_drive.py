"""`vptz drive` and `vptz calibrate` as processes, against `vptz serve`."""

import csv
import json
import signal
import subprocess
import time
from contextlib import closing

import av
import pytest

import vptz
from support.served_camera import PASSWORD, TIMEOUT, serve_panorama, start_command, wait_until
from support.window import needs_display, start_x_server
from vptz.core.camera.profile import load_profile
from vptz.core.network.onvif.device import OnvifDevice
from vptz.core.network.server_context import Credentials

URL = "onvif://127.0.0.1:1"  # these tests fail before they connect
# It pans until it is stopped. A file in the working directory makes it fail.
PANNER = """
import os, time, vptz

class Panner:
    def start(self, view, box):
        self.box = box

    def update(self, view):
        if os.path.exists("crash"):
            os._exit(3)
        if os.path.exists("hang"):
            time.sleep(1000)
        return self.box

    def steer(self, view, box, confidence):
        return vptz.Velocity(20, 0)
"""
DRIVE_OPTIONS = "--tracker=panner.py:Panner", "--camera=ip-dome", "--out=out"


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Only an explicit zero velocity stops this camera."""
    quirks = "timeout-ignored", "stop-unsupported", "status-unknown", "no-fov-space"
    options = (f"--quirk={quirk}" for quirk in quirks)
    with serve_panorama(tmp_path_factory.mktemp("camera"), *options) as served_camera:
        yield served_camera


@pytest.fixture
def device(camera, tmp_path):
    (tmp_path / "panner.py").write_text(PANNER)
    address = "127.0.0.1", camera.onvif_port, Credentials("admin", PASSWORD)
    with closing(OnvifDevice(*address, load_profile("ip-dome"))) as onvif_device:
        yield onvif_device


def is_moving(device):
    first = device.get_status()
    time.sleep(0.25)
    return first[1:4] != device.get_status()[1:4]


def read_steps(directory):
    path = directory / "out" / "steps.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["drive", URL], "--box"),
        (["drive", URL, "--box=1,2,3"], "--box must have 4 numbers"),
        (["drive", URL, "--box=1,2,3,4", "--camera=paper"], "stop-and-go"),
        (["drive", URL, "--box=1,2,3,4", "--tracker=oracle"], "ground truth"),
        (["drive", URL, "--box=1,2,3,4", "--out=."], "steps.csv exists"),
        (["drive", "onvif://admin:hunter2@127.0.0.1:1"], "VPTZ_PASSWORD"),
        (["calibrate", URL, "-o", "steps.csv", "--yes"], "--overwrite"),
    ],
)
def test_invalid_input_gets_one_line(cli, tmp_path, arguments, message):
    (tmp_path / "steps.csv").write_text("kept")
    result = cli(*arguments)
    assert (result.returncode, message in result.stderr.splitlines()[-1]) == (2, True)
    assert "hunter2" not in result.stderr
    assert (tmp_path / "steps.csv").read_text() == "kept"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "ending", "status"),
    [
        ("onvif", signal.SIGINT, "interrupted"),
        ("visca", signal.SIGTERM, "interrupted"),
        ("onvif", "crash", "failed"),
        ("visca", "hang", "interrupted"),
    ],
)
def test_motors_stop_and_output_is_kept(camera, device, tmp_path, protocol, ending, status):
    arguments = "drive", *camera.list_url_arguments(protocol), *DRIVE_OPTIONS, "--box=10,20,30,40"
    with start_command(tmp_path, *arguments) as process:
        wait_until(lambda: len(read_steps(tmp_path)) > 5 and is_moving(device))
        (tmp_path / ending).touch() if isinstance(ending, str) else process.send_signal(ending)
        wait_until(lambda: not is_moving(device))
        if ending == "hang":
            assert process.poll() is None
            process.terminate()
        output = "".join(process.communicate(timeout=TIMEOUT))
    assert process.returncode == (status == "failed"), output
    wait_until(lambda: not is_moving(device))
    metadata, steps = (tmp_path / "out" / "drive.json").read_text(), read_steps(tmp_path)
    assert (json.loads(metadata)["status"], json.loads(metadata)["steps"]) == (status, len(steps))
    assert "hunter2" not in output + metadata
    assert protocol == "visca" or "status-unknown" in output
    assert [float(steps[-1][key]) for key in ("x", "h", "pan_rate")] == [10, 40, 20]
    with av.open(tmp_path / "out" / "video.ts") as video:
        assert sum(frame.width == 320 for frame in video.decode()) > int(steps[-1]["frame"])


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["onvif", "visca"])
def test_wrong_password_is_not_printed(camera, tmp_path, protocol):
    arguments = "drive", *camera.list_url_arguments(protocol), "--box=1,1,9,9", "--tracker=stc"
    with start_command(tmp_path, *arguments, password="wrong-secret", VPTZ_LOG="debug") as process:
        output = "".join(process.communicate(timeout=TIMEOUT))
    assert (process.returncode, "password" in output, "wrong-secret" in output) == (2, True, False)


@pytest.mark.slow
def test_api_drives_with_instance(camera, device):
    class Recentring:
        def start(self, view, box):
            self.box = box

        def update(self, view):
            return self.box

        def steer(self, view, box, confidence):
            if abs(view.camera.tilt - 10) < 0.01 and abs(view.camera.fov - 20) < 0.01:
                raise ValueError(f"arrived with {view.image.shape}")
            return view.camera.pan, 10, 20

    [url] = camera.list_url_arguments("onvif")
    with pytest.raises(vptz.InputError, match=r"arrived with \(90, 160, 3\)"):
        vptz.drive(url, Recentring(), (1, 1, 9, 9), password=PASSWORD, size=(160, 160), duration=90)


@pytest.mark.slow
def test_reconnects_after_disconnects(tmp_path):
    (tmp_path / "panner.py").write_text(PANNER)
    with serve_panorama(tmp_path, "--quirk=disconnects") as camera:
        arguments = "drive", *camera.list_url_arguments("onvif"), *DRIVE_OPTIONS, "--box=1,1,9,9"
        with start_command(tmp_path, *arguments) as process:
            assert any("recovered" in line for line in process.stderr)
            step_count = len(read_steps(tmp_path))
            wait_until(lambda: len(read_steps(tmp_path)) > step_count + 5)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["onvif", "visca"])
def test_interrupted_calibration_restores_position(camera, device, tmp_path, protocol):
    wait_until(lambda: not is_moving(device))
    initial = device.get_status()
    with start_command(tmp_path, "calibrate", *camera.list_url_arguments(protocol)) as process:
        wait_until(lambda: abs(device.get_status().pan - initial.pan) > 10)
        process.terminate()
        assert "no profile was written" in process.communicate(timeout=TIMEOUT)[1]
    assert device.get_status()[1:4] == pytest.approx(initial[1:4], abs=0.1)
    assert not (tmp_path / "camera.toml").exists()


@pytest.mark.slow
@needs_display
def test_window_starts_on_drag_and_stops_on_key(camera, device, tmp_path):
    server, display = start_x_server(1280, 720)

    def run_xdotool(*arguments):
        command = ["env", f"DISPLAY={display}", "xdotool", *map(str, arguments)]
        return subprocess.run(command, timeout=TIMEOUT, capture_output=True).returncode == 0

    def drag_box():
        run_xdotool("mousemove", 400, 200, "sleep", 0.2, "mousedown", 1, "sleep", 0.2)
        run_xdotool("mousemove", 500, 400, "sleep", 0.2, "mouseup", 1, "sleep", 1)
        return read_steps(tmp_path)

    arguments = "drive", *camera.list_url_arguments("onvif"), *DRIVE_OPTIONS, "--window"
    with server, start_command(tmp_path, *arguments, DISPLAY=display) as process:
        try:
            window = "search", "--onlyvisible", "--name", "vptz drive"
            wait_until(lambda: run_xdotool(*window, "windowmove", 0, 0, "windowfocus"))
            wait_until(drag_box)
            wait_until(lambda: is_moving(device))
            step = read_steps(tmp_path)[0]
            assert float(step["h"]) == pytest.approx(2 * float(step["w"]), abs=0.1)
            run_xdotool("key", "space")
            wait_until(lambda: not is_moving(device))
            process.terminate()
            assert process.wait(TIMEOUT) == 0, process.stderr.read()
        finally:
            server.terminate()


@pytest.mark.parametrize("arguments", [("drive", URL), ("info",)])
def test_password_in_a_misplaced_url_is_masked(cli, arguments):
    result = cli(*arguments, "rtsp://admin:hunter2/x@127.0.0.1:1/stream")
    assert (result.returncode, "admin:***@127.0.0.1" in result.stderr) == (2, True)
