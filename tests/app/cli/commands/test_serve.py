import os
import signal
import subprocess
import sys

import pytest

from support import serve_client
from support.results import read_rows, read_summary
from support.serving import start_server, write_profile
from support.synthetic_video import make_walk_records, write_scenario
from vptz.app.cli.commands import serve
from vptz.app.cli.main import build_cli
from vptz.core.serving.camera_server import CameraServer


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    records = make_walk_records(20, start=(170, 0), step=(2, 0))
    return write_scenario(tmp_path_factory.mktemp("walk"), fps=4, records=records)


@pytest.mark.slow
def test_client_process_is_scored_and_its_run_replays(source, tmp_path, cli):
    out, profile = tmp_path / "out", write_profile(tmp_path)
    arguments = "--camera", profile, "--size", "160x120", "--stream-fps", 4, "--label", "follower"
    environment = os.environ | {"VPTZ_PASSWORD": "hunter2"}
    with start_server(source, "--out", out, *arguments, env=environment) as (server, urls):
        rtsp_url = urls[1].replace("//", "//admin:hunter2@")
        subprocess.run([sys.executable, "-P", serve_client.__file__, rtsp_url, urls[2]], check=True)
        output = "".join(server.communicate(timeout=60))
    (row,) = read_summary(out)
    assert (server.returncode, row["status"], row["tracker"]) == (0, "ok", "follower"), output
    assert float(row["framing_error_deg"]) < 14  # a stationary camera has 20
    directory = out / "runs" / row["run"]
    commands = read_rows(directory / "commands.csv")
    assert {command["protocol"] for command in commands} == {"rtsp", "visca"}
    assert cli("replay", directory).returncode == 0
    assert "hunter2" not in output + "".join(path.read_text() for path in directory.iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("is_evaluation", "status"), [(False, 0), (True, 130)])
def test_signal_stops_the_server_cleanly(source, tmp_path, is_evaluation, status):
    arguments = ("--out", tmp_path) if is_evaluation else ()
    with start_server(source, "--size", "160x120", *arguments) as (server, urls):
        assert [url.partition(":")[0] for url in urls] == ["http", "rtsp", "visca", "visca+udp"]
        with serve_client.open_stream(urls[1]):
            server.send_signal(signal.SIGINT if is_evaluation else signal.SIGTERM)
            errors = server.communicate(timeout=60)[1]
    assert server.returncode == status
    assert all(line.startswith("vptz: ") for line in errors.splitlines())
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "ports"),
    [
        ([], (5678, 52381)),
        (["--no-visca"], (None, None)),
        (["--host", "0.0.0.0"], (None, None)),
        (["--host", "0.0.0.0", "--visca-port", "1259"], (1259, None)),
    ],
)
def test_visca_is_on_by_default_only_on_loopback(source, monkeypatch, arguments, ports):
    servers = []
    monkeypatch.setenv("VPTZ_PASSWORD", "secret")
    monkeypatch.delattr(CameraServer, "__enter__")  # nothing listens
    monkeypatch.setattr(serve, "_run_server", lambda server, *_: servers.append(server))
    build_cli()(["serve", str(source), "--size", "160x120", *arguments], standalone_mode=False)
    options = servers[0].options
    assert (options.visca_port, options.visca_udp_port, options.discovery) == (*ports, False)
