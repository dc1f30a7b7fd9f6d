"""The `vptz serve` command."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from vptz.app.cli import camera_options, options
from vptz.app.cli.camera_options import print_note
from vptz.app.cli.source_options import SourceOptions, add_source_options
from vptz.core.errors import InputError
from vptz.core.text_format import format_count

if TYPE_CHECKING:
    from vptz.core.serving.camera_server import CameraServer
    from vptz.core.serving.evaluation import NetworkEvaluation

EXIT_RUNS_FAILED, EXIT_INTERRUPTED = 1, 130
VISCA_PORT, VISCA_UDP_PORT = 5678, 52381
_VISCA_DEFAULT = "on loopback, else off]"


@add_source_options
def serve_camera(
    source: options.Source,
    sequence: Annotated[
        list[str] | None,
        Option(
            metavar="[SCENARIO/]NAME",
            help="Evaluate only this sequence; * is a wildcard. Repeatable. Without --out, it "
            "selects the scenario.",
        ),
    ] = None,
    scenario: Annotated[
        str | None, Option(metavar="NAME", help="Scenario to serve, if SOURCE contains several.")
    ] = None,
    camera: Annotated[
        str,
        Option(
            metavar="PROFILE",
            help="Streaming profile: ip-dome, ptzoptics-pt20x, sony-evi-d100 or a TOML file.",
        ),
    ] = "ip-dome",
    size: Annotated[str, Option(metavar="WxH", help="Stream size in pixels.")] = "1280x720",
    stream_fps: Annotated[
        float | None, Option(help="Stream frame rate.  [default: the source's, within 15 to 30]")
    ] = None,
    antialias: options.Antialias = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Score the client on each sequence, store the runs, and exit."),
    ] = None,
    warmup: Annotated[
        float,
        Option(metavar="SECONDS", help="With --out, hold the first frame this long after PLAY."),
    ] = 0.0,
    label: Annotated[
        str | None,
        Option(metavar="NAME", help="With --out, the client's name.  [default: client]"),
    ] = None,
    host: Annotated[
        str, Option(help="Address to listen on. Any but a loopback address needs a password.")
    ] = "127.0.0.1",
    onvif_port: Annotated[int, Option(help="Port of ONVIF; 0 selects a free port.")] = 8080,
    rtsp_port: Annotated[int, Option(help="Port of RTSP.")] = 8554,
    visca_port: Annotated[
        int | None, Option(help=f"TCP port of VISCA.  [default: {VISCA_PORT} {_VISCA_DEFAULT}")
    ] = None,
    visca_udp_port: Annotated[
        int | None, Option(help=f"UDP port of VISCA.  [default: {VISCA_UDP_PORT} {_VISCA_DEFAULT}")
    ] = None,
    no_visca: Annotated[
        bool, Option("--no-visca", help="Open only the VISCA ports that are given.")
    ] = False,
    discovery: Annotated[bool, Option("--discovery", help="Answer WS-Discovery probes.")] = False,
    user: Annotated[str, Option(help="User name, if there is a password.")] = "admin",
    password_file: camera_options.PasswordFile = None,
    quirk: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Reproduce a real camera's fault: status-stuck-moving, status-unknown, "
            "no-fov-space, mirrored-tilt, stop-unsupported, timeout-ignored or disconnects. "
            "Repeatable.",
        ),
    ] = None,
    seed: Annotated[int, Option(help="Random seed of the latency jitter.")] = 0,
    window: Annotated[
        bool, Option("--window", help="Show the view, the clients and their commands.")
    ] = False,
    *,
    source_options: SourceOptions,
) -> None:
    """Serve the virtual camera over ONVIF, RTSP and VISCA.

    Prints its URLs, one per line, and loops the footage until Ctrl-C. With --out it scores the
    client instead; the exit status is then 1 if the camera could not keep real time.
    """
    from vptz.core.camera.profile import load_profile
    from vptz.core.console import open_with_progress
    from vptz.core.network.access import is_loopback_host, read_password
    from vptz.core.network.server_context import Credentials
    from vptz.core.scenario import SourceSpec
    from vptz.core.serving.camera_server import CameraServer
    from vptz.core.serving.evaluation import DEFAULT_LABEL, NetworkEvaluation
    from vptz.core.serving.options import ServeOptions, parse_quirks, select_scenarios

    if out is None and (warmup or label is not None):
        raise InputError("--warmup and --label apply to an evaluation; add --out DIR")
    is_loopback = is_loopback_host(host)
    if is_loopback and not no_visca:
        visca_port = VISCA_PORT if visca_port is None else visca_port
        visca_udp_port = VISCA_UDP_PORT if visca_udp_port is None else visca_udp_port
    password = read_password(password_file, prompt=not is_loopback and sys.stdin.isatty())
    serve_options = ServeOptions(
        profile=load_profile(camera),
        size=options.parse_size(size) or (0, 0),
        stream_fps=stream_fps,
        antialias=antialias,
        host=host,
        onvif_port=onvif_port,
        rtsp_port=rtsp_port,
        visca_port=visca_port,
        visca_udp_port=visca_udp_port,
        discovery=discovery,
        credentials=Credentials(user, password) if password else None,
        quirks=parse_quirks(quirk or ()),
        seed=seed,
    )
    if window:
        from vptz.app.gui.shell.main_loop import check_display

        check_display()
    collection = open_with_progress(SourceSpec(source, **source_options))
    for problem in collection.problems:
        print_note(problem)
    scenarios = select_scenarios(collection, scenario, sequence or ())
    if out is None:
        server = CameraServer.create_looping(serve_options, scenarios[0])
        _run_server(server, server.wait_until, lambda: scenarios[0].name, window)
        print_note(server.pipeline.playback.counts.format_summary())
        return
    label = DEFAULT_LABEL if label is None else label
    evaluation = NetworkEvaluation(serve_options, scenarios, sequence or (), out, warmup, label)
    _run_server(
        evaluation.server,
        lambda: evaluation.run_sequences(print_note),
        lambda: evaluation.status,
        window,
    )
    _print_summary(evaluation, out)


def _run_server(
    server: "CameraServer",
    serve: Callable[[], object],
    get_title: Callable[[], str],
    has_window: bool,
) -> None:
    """Call `serve` while `server` listens."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: server.request_stop())
    with server:
        print(*filter(None, server.urls), sep="\n", flush=True)
        if has_window:
            from vptz.app.gui.serving.window import run_server_window

            run_server_window(server, serve, get_title)
        else:
            serve()


def _print_summary(evaluation: "NetworkEvaluation", output_directory: Path) -> None:
    from vptz.app.terminal_tables import print_results

    for run in evaluation.runs:
        if run.failure:
            print_note(f"{run.run_id} failed: {run.failure.message}")
    if evaluation.runs:
        print()
        print_results(evaluation.runs)
        runs = format_count(len(evaluation.runs), "run")
        print(f"\n{runs} in {output_directory}. Next: vptz report or vptz view on that directory.")
    if not evaluation.is_complete:
        print_note("interrupted; the unfinished sequence is not stored")
        raise Exit(EXIT_INTERRUPTED)
    if any(run.failure for run in evaluation.runs):
        raise Exit(EXIT_RUNS_FAILED)
