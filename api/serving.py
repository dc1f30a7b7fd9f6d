"""The Python equivalent of `vptz serve`."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vptz import arguments
from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.network.access import is_loopback_host, read_password
from vptz.core.network.server_context import Credentials
from vptz.core.results.command_log import COMMAND_COLUMNS, build_command_rows
from vptz.core.results.tables import build_summary_row
from vptz.core.scenario import ScenarioCollection
from vptz.core.serving.camera_server import CameraServer
from vptz.core.serving.evaluation import NetworkEvaluation
from vptz.core.serving.options import ServeOptions, parse_quirks, select_scenarios
from vptz.scenario import Source, open_sources


class NetworkCamera:
    """A running network camera. Create it with `serve`.

    Attributes:
        onvif_url: `http://HOST:PORT/onvif/device_service`.
        rtsp_url: `rtsp://HOST:PORT/stream`.
        visca_url: `visca://HOST:PORT`, or None if VISCA on TCP is off.
        visca_udp_url: `visca+udp://HOST:PORT`, or None if VISCA on UDP is off.
    """

    def __init__(
        self, server: CameraServer, evaluation: NetworkEvaluation | None, result: Future[Any]
    ) -> None:
        self.onvif_url, self.rtsp_url, self.visca_url, self.visca_udp_url = server.urls
        self._server, self._evaluation, self._result = server, evaluation, result

    @property
    def is_finished(self) -> bool:
        """Whether the camera has stopped, or has stored the run of its last sequence."""
        return self._result.done()

    def get_camera(self) -> Camera:
        """Return the true pose now."""
        device = self._server.device
        return device.get_camera(device.get_status().time)

    def list_commands(self) -> list[dict[str, Any]]:
        """Return the latest 1,000 commands, or with `out` those of the current sequence.

        Each has the columns of commands.csv, with the times of `time.monotonic`.
        """
        rows = build_command_rows(self._server.activity.list_commands())
        return [dict(zip(COMMAND_COLUMNS, row, strict=True)) for row in rows]

    def wait_for_runs(self, timeout: float | None = None) -> list[dict[str, Any]]:
        """Wait until every sequence is stored in `out`.

        Args:
            timeout: The seconds after which TimeoutError is raised. Default: no limit.

        Returns:
            One dict per run, with the columns of summary.csv.
        """
        if self._evaluation is None:
            raise InputError("the camera stores no runs; pass `out` to `serve`")
        self._result.result(timeout)
        return [build_summary_row(metadata) for metadata in self._evaluation.runs]


@contextmanager
def serve(
    source: Source = "demo",
    *,
    sequences: str | Iterable[str] = (),
    camera: arguments.PathLike = "ip-dome",
    size: tuple[int, int] = (1280, 720),
    stream_fps: float | None = None,
    antialias: bool = False,
    out: arguments.PathLike | None = None,
    warmup: float = 0.0,
    label: str = "client",
    host: str = "127.0.0.1",
    onvif_port: int = 0,
    rtsp_port: int = 0,
    visca_port: int | None = None,
    visca_udp_port: int | None = None,
    discovery: bool = False,
    user: str = "admin",
    password: str | None = None,
    quirks: str | Iterable[str] = (),
    seed: int = 0,
) -> Iterator[NetworkCamera]:
    """Serve the virtual camera over ONVIF, RTSP and VISCA, inside a `with` block.

    Args:
        source: A path, "demo", "suite", or an open `Scenario`.
        sequences: With `out`, the sequences to play, as for `evaluate`. Default: all. Without
            `out`, the first scenario that has one of them is served.
        camera: A streaming profile ("ip-dome", "ptzoptics-pt20x", "sony-evi-d100"), or a TOML file.
        size: The stream's (width, height), in pixels. Both must be even.
        stream_fps: The stream's frame rate. Default: the source's, within about 15 to 30.
        antialias: Whether to supersample each view.
        out: A result directory, in which the client's run on each sequence is stored. Default: the
            footage loops, and nothing is stored.
        warmup: With `out`, the seconds for which the first frame is held after the first PLAY.
        label: With `out`, the client's name in the results.
        host: The address to listen on. Any but a loopback address needs `password`.
        onvif_port: The port of ONVIF. Default: a free port.
        rtsp_port: The port of RTSP. Default: a free port.
        visca_port: The TCP port of VISCA. Default: a free port on loopback, and otherwise off.
        visca_udp_port: Likewise, for UDP.
        discovery: Whether to answer WS-Discovery probes.
        user: The user name that goes with `password`.
        password: The password of ONVIF, RTSP and snapshots. Default: VPTZ_PASSWORD, if set.
        quirks: Names of real cameras' faults to reproduce, such as "mirrored-tilt".
        seed: The seed of the profile's latency jitter.

    Yields:
        The camera, once it is listening.

    Raises:
        InputError: If an argument or the source is invalid, or a port is in use.
    """

    def get_visca_port(name: str, port: int | None) -> int | None:
        default_port = 0 if is_loopback_host(host) else None
        return default_port if port is None else arguments.to_int(name, port)

    if password is None:
        password = read_password(None, prompt=False)
    options = ServeOptions(
        profile=load_profile(os.fspath(camera)),
        size=arguments.to_view_size(size) or ServeOptions.size,
        stream_fps=arguments.to_optional_float("stream_fps", stream_fps),
        antialias=bool(antialias),
        host=host,
        onvif_port=arguments.to_int("onvif_port", onvif_port),
        rtsp_port=arguments.to_int("rtsp_port", rtsp_port),
        visca_port=get_visca_port("visca_port", visca_port),
        visca_udp_port=get_visca_port("visca_udp_port", visca_udp_port),
        discovery=discovery,
        credentials=Credentials(user, password) if password else None,
        quirks=parse_quirks(arguments.to_list(quirks)),
        seed=arguments.to_int("seed", seed),
    )
    patterns, evaluation = arguments.to_list(sequences), None
    scenarios = select_scenarios(ScenarioCollection(open_sources(source)), None, patterns)
    if out is None:
        server = CameraServer.create_looping(options, scenarios[0])
    else:
        warmup = arguments.to_float("warmup", warmup)
        evaluation = NetworkEvaluation(options, scenarios, patterns, Path(out), warmup, label)
        server = evaluation.server
    with server, ThreadPoolExecutor(1) as executor:
        result = executor.submit(evaluation.run_sequences if evaluation else server.wait_until)
        try:
            yield NetworkCamera(server, evaluation, result)
        finally:
            server.request_stop()
    result.result()
