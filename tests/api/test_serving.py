import socket
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest

import vptz
from support.results import read_rows, wait_until
from support.serve_client import connect_visca, find_red_offset, open_stream, send_pan_rate
from support.serving import write_profile
from support.synthetic_video import make_walk_records, write_scenario
from vptz.core.network.onvif.operations import SNAPSHOT_PATH
from vptz.core.network.rtsp.encoder import H264Encoder
from vptz.core.network.rtsp.server import RtspServer
from vptz.core.serving import camera_server, evaluation

PAN_TO_20_DEGREES = bytes.fromhex("81010602 1814 00010200 00000000 ff")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    records = make_walk_records(6, start=(20, 0), step=(0, 0))
    return write_scenario(tmp_path_factory.mktemp("static"), records=records)


@pytest.fixture
def options(tmp_path):
    return {"camera": write_profile(tmp_path, video_latency=0.1), "size": (160, 120)}


def fetch_snapshot(camera):
    url = camera.onvif_url.replace("/onvif/device_service", SNAPSHOT_PATH)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return cv2.imdecode(np.frombuffer(response.read(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def count_threads():
    return sum(thread.name.startswith("vptz-") for thread in threading.enumerate())


def test_command_moves_the_view_and_nothing_is_encoded_without_a_viewer(
    source, options, monkeypatch
):
    with vptz.serve(source, **options) as camera, connect_visca(camera.visca_url) as connection:
        monkeypatch.delattr(H264Encoder, "encode_yuv420p")
        assert camera.get_camera() == vptz.Camera(0, 0, 60, 160, 120)
        expected_offset = np.tan(np.radians(20)) * camera.get_camera().focal / 160
        assert find_red_offset(fetch_snapshot(camera)) == pytest.approx(expected_offset, abs=0.02)
        connection.sendall(PAN_TO_20_DEGREES)
        wait_until(lambda: camera.get_camera().pan == pytest.approx(20))
        assert find_red_offset(fetch_snapshot(camera)) == pytest.approx(0, abs=0.02)
        (command,) = camera.list_commands()
        assert command["client"] == "{}:{}".format(*connection.getsockname())
        assert (command["protocol"], command["kind"]) == ("visca", "position")
    assert camera.is_finished
    assert count_threads() == 0


@pytest.mark.slow
def test_footage_loops_and_no_frame_is_released_early(source, options, tmp_path, monkeypatch):
    ages, publish_frame = [], RtspServer.publish_frame

    def record_age(self, frame, exposure_time):
        ages.append(time.monotonic() - exposure_time)
        publish_frame(self, frame, exposure_time)

    options["camera"] = write_profile(tmp_path, video_latency=0.4, exposure_time=0.01)
    with vptz.serve(source, **options) as camera:
        monkeypatch.setattr(RtspServer, "publish_frame", record_age)
        with open_stream(camera.rtsp_url) as container:
            frames = [frame for _, frame in zip(range(15), container.decode(), strict=False)]
    assert len(frames) == 15
    assert find_red_offset(frames[-1].to_ndarray(format="rgb24")) > 0.2
    assert min(ages) > 0.4 - 1 / 16


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_stream_starts_with_a_keyframe_and_ends_without_an_error(
    source, options, transport, monkeypatch
):
    frames, published_frames, publish_frame = [], [], RtspServer.publish_frame

    def record_frame(self, frame, exposure_time):
        published_frames.append(frame)
        publish_frame(self, frame, exposure_time)

    def read_frames(url):
        with av.open(url, options={"rtsp_transport": transport}, timeout=60) as container:
            frames.extend(container.decode(video=0))

    monkeypatch.setattr("vptz.core.network.rtsp.server.CLOSE_TIMEOUT", 10)
    with ThreadPoolExecutor(1) as executor, vptz.serve(source, **options) as camera:
        monkeypatch.setattr(RtspServer, "publish_frame", record_frame)
        reader = executor.submit(read_frames, camera.rtsp_url)
        wait_until(lambda: frames)
    reader.result()
    assert published_frames[0].is_keyframe


def test_snapshot_is_not_earlier_than_the_stream(source, options, tmp_path):
    options["camera"] = write_profile(tmp_path, video_latency=0.5)
    with vptz.serve(source, **options) as camera:
        request_time = time.monotonic()
        fetch_snapshot(camera)
        assert time.monotonic() - request_time > 0.45


@pytest.mark.slow
def test_command_for_the_previous_sequence_does_not_move_the_camera(tmp_path, options, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_MISSED_FRACTION", 1)
    monkeypatch.setattr(camera_server, "CLIENT_REACTION_TIME", 3)
    for name, pan in {"a": 0, "b": 150}.items():
        write_scenario(tmp_path / "data" / name, records=make_walk_records(6, (pan, 0), (0, 0)))
    with (
        vptz.serve(tmp_path / "data", out=tmp_path / "out", **options) as camera,
        connect_visca(camera.visca_url) as connection,
        open_stream(camera.rtsp_url),
    ):
        wait_until((tmp_path / "out" / "summary.csv").exists)
        time.sleep(0.2)  # a client reacts to the last frames of the first sequence
        connection.sendall(PAN_TO_20_DEGREES)
        _, second = camera.wait_for_runs(timeout=120)
    assert second["framing_error_deg"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("password", ["secret", None])
def test_password_protects_snapshots(source, options, password, monkeypatch):
    monkeypatch.setenv("VPTZ_PASSWORD", "" if password else "secret")
    with (
        vptz.serve(source, password=password, **options) as camera,
        pytest.raises(urllib.error.HTTPError, match="401") as error,
    ):
        fetch_snapshot(camera)
    error.value.close()


@pytest.mark.slow
def test_each_sequence_starts_on_its_target_after_the_warmup(tmp_path, options, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_MISSED_FRACTION", 1)
    for name, pan in {"a": -60, "b": 100}.items():
        write_scenario(tmp_path / "data" / name, records=make_walk_records(6, (pan, 5), (0, 0)))
    with vptz.serve(tmp_path / "data", out=tmp_path / "out", warmup=0.2, **options) as camera:
        with pytest.raises(TimeoutError):
            camera.wait_for_runs(timeout=1)  # longer than a sequence, but there is no viewer
        with connect_visca(camera.visca_url) as connection:
            send_pan_rate(connection, 4)
            wait_until(camera.list_commands)
        with open_stream(camera.rtsp_url):
            first, second = camera.wait_for_runs(timeout=120)
    assert (first["scenario"], second["scenario"]) == ("a", "b")
    assert first["framing_error_deg"] > 0.5
    assert second["framing_error_deg"] == pytest.approx(0, abs=1e-6)
    commands = read_rows(tmp_path / "out" / "runs" / first["run"] / "commands.csv")
    assert commands[-1]["operation"] == "PLAY"
    assert float(commands[-1]["time"]) <= -0.2


@pytest.mark.slow
def test_run_that_misses_real_time_fails_without_a_score(source, tmp_path, options, monkeypatch):
    encode = H264Encoder.encode_yuv420p
    monkeypatch.setattr(
        H264Encoder, "encode_yuv420p", lambda *arguments: time.sleep(0.3) or encode(*arguments)
    )
    with vptz.serve(source, out=tmp_path, **options) as camera, open_stream(camera.rtsp_url):
        (row,) = camera.wait_for_runs(timeout=120)
    assert (row["status"], row["framing_error_deg"], row["live_tf"]) == ("failed", None, None)
    assert "did not keep real time" in row["error"]
    assert "of 6;" in row["error"]


@pytest.mark.parametrize("name", ["onvif_port", "rtsp_port", "visca_port", "visca_udp_port"])
def test_port_in_use_names_its_option(source, options, name):
    with socket.socket(type=socket.SOCK_DGRAM if "udp" in name else socket.SOCK_STREAM) as holder:
        holder.bind(("127.0.0.1", 0))
        if "udp" not in name:
            holder.listen()
        options[name] = holder.getsockname()[1]
        with (
            pytest.raises(vptz.InputError, match=f"127.0.0.1:{options[name]}: .*`{name}`"),
            vptz.serve(source, **options),
        ):
            pass
    assert count_threads() == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"camera": "paper"}, "stop-and-go"),
        ({"size": (161, 120)}, "even number"),
        ({"stream_fps": float("nan")}, "`stream_fps` must be"),
        ({"rtsp_port": 70000}, "`rtsp_port` must be"),
        ({"quirks": "slow"}, "no quirk slow; choose from status-stuck-moving"),
        ({"sequences": "blue"}, "no sequence is called blue"),
        ({"out": "results", "warmup": -1}, "`warmup` must be"),
    ],
)
def test_invalid_argument_is_refused(source, options, changes, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(vptz.InputError, match=message), vptz.serve(source, **options | changes):
        pass
