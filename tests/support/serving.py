"""Servers and stored runs of `vptz serve`."""

import contextlib
import subprocess
import sys

from vptz.core.camera.device import AxisRates
from vptz.core.camera.profile import load_profile
from vptz.core.camera.simulated_device import DeviceCommand
from vptz.core.datasets.loader import open_scenarios
from vptz.core.results.command_log import LoggedCommand
from vptz.core.results.network_run import NetworkEpisode, make_network_record
from vptz.core.results.record import NETWORK_CLIENT, ComponentRecord, RunSpec
from vptz.core.results.store import ResultStore
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunSettings

FREE_PORTS = ("--onvif-port", 0, "--rtsp-port", 0, "--visca-port", 0, "--visca-udp-port", 0)


def write_profile(directory, **changes):
    """A long video latency lets a loaded machine deliver frames on time."""
    fields = {
        "timing": '"streaming"',
        "pan_speed": 96,  # so that one VISCA speed step is 4 deg/s
        "tilt_speed": 80,
        "fov_limits": [10, 60],
        "zoom_time": 1,
        "video_latency": 0.5,
        "command_latency": 0.05,
    } | changes
    path = directory / "camera.toml"
    path.write_text("".join(f"{key} = {value}\n" for key, value in fields.items()))
    return path


@contextlib.contextmanager
def start_server(*arguments, **options):
    """Yield the `vptz serve` process and the four URLs that it prints."""
    command = [sys.executable, "-m", "vptz", "serve", *map(str, (*FREE_PORTS, *arguments))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            urls = [process.stdout.readline().strip() for _ in range(4)]
            assert all(urls), process.stderr.read()
            yield process, urls
        finally:
            process.kill()


def store_network_run(source, directory, label="client", timeout=0.5, failure=None):
    """Store a run that pans with the target of `write_scenario` for `timeout` seconds."""
    scenario = open_scenarios(SourceSpec(str(source))).scenarios[0]
    settings = RunSettings(load_profile(str(write_profile(directory))), 60.0, 160, 120, 0.0, 0.0)
    motion = DeviceCommand(-0.05, 0.0, "velocity", AxisRates(32.0), timeout)
    commands = [
        LoggedCommand(-1.0, "onvif", "127.0.0.1:5000", "SetPreset", "=<b>text</b>"),
        LoggedCommand(-0.05, "onvif", "127.0.0.1:5000", "ContinuousMove", "pan=32", motion),
    ]
    episode = Episode(scenario.sequences[0], scenario.frame_source.timestamps, settings)
    components = ComponentRecord(label, NETWORK_CLIENT), ComponentRecord("own")
    spec = RunSpec.from_episode(scenario, episode, None, components=components)
    record = make_network_record(spec, NetworkEpisode(episode, commands), "", (32, 0, 0), failure)
    return ResultStore(directory).add_record(record)
