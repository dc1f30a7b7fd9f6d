import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.results import is_alive, read_deterministic_results, wait_until
from vptz.core.errors import InputError
from vptz.core.evaluation.cluster import connect_to_scheduler

# Confines the documented job to loopback, and suspends it where it would call vptz.
SLURM_STUBS = """
hostname() { echo 127.0.0.1; }
srun() { exec "$@" --host 127.0.0.1; }
sleep() { command sleep 0.1; }
vptz() { address=$address env -0 > environment.tmp; mv environment.tmp environment; read || true; }
"""

BLOCKING_TRACKER = """
import os, pathlib, time
from red import Red
here = pathlib.Path(__file__).parent

class Gated(Red):
    def start(self, view, box):
        if (here / "gate").exists():
            (here / f"inside-{os.getpid()}").touch()
        while (here / "gate").exists():
            time.sleep(0.05)
"""


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback: its address, and the workers."""
    (tmp_path / "dask").mkdir()
    processes = []

    def start_dask(line):
        command = [sys.executable, "-m", "dask", *line.split(), "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes.append(psutil.Popen(command, cwd=tmp_path / "dask", **discard_output))

    try:
        start_dask("scheduler --port 0 --scheduler-file file.json")
        file = tmp_path / "dask/file.json"
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start_dask(f"worker {address} --nthreads 1 --no-nanny --local-directory .")
        yield address, processes[1:]
    finally:
        for process in filter(is_alive, processes):
            process.kill()
            process.wait()


@pytest.mark.slow
def test_cluster_results_equal_local_results_after_a_worker_crash(
    cluster, evaluate, write_code, tmp_path
):
    address, workers = cluster
    write_code("gated.py", BLOCKING_TRACKER)
    sweep = ["--tracker", "gated:Gated(grow=[0,1])", "--comm-delay", "0,0.25"]
    evaluate(*sweep, out="local")
    (tmp_path / "gate").touch()
    command = [sys.executable, "-m", "vptz", "evaluate", "scene", *sweep, "--scheduler", address]
    command += ["--size", "160x120", "--processing-delay", "0.01", "--out", "remote"]
    client = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)

    def find_busy_worker():
        for worker in workers:
            descendants = worker.children(recursive=True)
            if any((tmp_path / f"inside-{child.pid}").exists() for child in descendants):
                return worker, descendants
        return None

    busy_worker, descendants = wait_until(find_busy_worker)
    busy_worker.kill()
    wait_until(lambda: not any(map(is_alive, descendants)))
    (tmp_path / "gate").unlink()
    assert client.wait(120) == 0
    assert read_deterministic_results(tmp_path / "remote") == read_deterministic_results(
        tmp_path / "local"
    )


@pytest.fixture(scope="module")
def slurm_job(tmp_path_factory):
    """Run the script in docs/cluster.md. Yields its address, Dask variables and processes."""
    if os.name == "nt" or not all(map(shutil.which, ["bash", "openssl"])):
        pytest.skip("needs bash and openssl")
    home = tmp_path_factory.mktemp("job")
    manual_text = (Path(__file__).parents[3] / "docs" / "cluster.md").read_text("utf-8")
    script = SLURM_STUBS + re.search(r"#!/bin/bash\n(.*?)```", manual_text, re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"HOME": str(home), "TMPDIR": str(home), "PATH": path}
    with psutil.Popen(
        ["bash", "-c", script], cwd=home, env=environment, stdin=subprocess.PIPE
    ) as job:
        wait_until((home / "environment").exists)
        entries = (home / "environment").read_text().split("\0")[:-1]
        variables = dict(entry.split("=", 1) for entry in entries)
        dask_variables = {k: v for k, v in variables.items() if k.startswith("DASK_")}
        processes = job.children()
        yield variables["address"], dask_variables, processes
    for process in processes:  # as SLURM does when the job's script ends
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert not list(home.rglob("*.pem"))


@pytest.mark.slow
def test_the_slurm_job_evaluates_over_tls(slurm_job, evaluate, cli, tmp_path):
    address, variables, processes = slurm_job
    assert address.startswith("tls://127.0.0.1:")
    key_directory = Path(variables["DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"]).parent
    assert stat.S_IMODE(key_directory.stat().st_mode) == 0o700
    evaluate("--tracker", "camshift", out="local")
    options = "--tracker camshift --size 160x120 --processing-delay 0.01 --out remote"
    arguments = "evaluate", "scene", *options.split(), "--scheduler", address
    result = cli(*arguments, env=os.environ | variables, timeout=120)
    assert result.returncode == 0, result.stderr
    assert read_deterministic_results(tmp_path / "remote") == read_deterministic_results(
        tmp_path / "local"
    )

    # The HTTP ports have no authentication, so they must serve nothing.
    statuses = [
        request_health(connection.laddr.port)
        for process in processes
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert sorted(statuses) == ["404", "404", "closed", "closed"]


def request_health(port):
    """The HTTP status of /health on a loopback port, or "closed" for a TLS listener."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", "/health")
        return str(connection.getresponse().status)
    except (ConnectionError, http.client.BadStatusLine):
        return "closed"
    finally:
        connection.close()


@pytest.mark.slow
def test_the_scheduler_refuses_a_client_without_a_certificate(slurm_job):
    address, variables, _ = slurm_job
    context = ssl.create_default_context(cafile=variables["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"])
    context.check_hostname = False
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as plain,
        context.wrap_socket(plain) as connection,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        connection.recv(1)
    with (
        pytest.raises(InputError, match="requires a client certificate"),
        connect_to_scheduler(address),
    ):
        pass
