"""The entry point of the `vptz` command: command registration and error reporting."""

import gc
import io
import os
import re
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

import vptz
from vptz.core.debug_log import configure_debug_log
from vptz.core.errors import InputError, format_os_error
from vptz.core.text_format import format_as_options, sanitize_text

if TYPE_CHECKING:  # imported in the functions, so that `main` can report a broken typer too
    import typer

EXIT_INPUT_ERROR = 2


def build_cli() -> "typer.Typer":
    import typer

    from vptz.app.cli.commands import (
        calibrate,
        check,
        doctor,
        drive,
        evaluate,
        export_views,
        generate,
        info,
        models,
        new_tracker,
        render,
        replay,
        report,
        serve,
        trackers,
        view,
    )

    def print_version(requested: bool) -> None:
        if requested:
            print(f"vptz {vptz.__version__}")
            raise typer.Exit

    def declare_global_options(
        _: Annotated[
            bool,
            typer.Option("--version", callback=print_version, help="Show the version and exit."),
        ] = False,
    ) -> None:
        """Declare the options that precede the command name."""

    cli = typer.Typer(
        description="A virtual pan-tilt-zoom camera. With no command, open the demo in the window.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    cli.callback()(declare_global_options)
    cli.command("calibrate")(calibrate.calibrate_network_camera)
    cli.command("check")(check.check_tracker)
    cli.command("doctor")(doctor.diagnose_installation)
    cli.command("drive")(drive.drive_network_camera)
    cli.command("evaluate")(evaluate.evaluate_trackers)
    cli.command("export-views")(export_views.export_views)
    cli.command("generate")(generate.generate_scenarios)
    cli.command("info")(info.print_source_info)
    cli.add_typer(models.create_command_group(), name="models")
    cli.command("new-tracker")(new_tracker.create_tracker_file)
    cli.command("render")(render.render_view)
    cli.command("replay")(replay.replay_run)
    cli.command("report")(report.generate_report)
    cli.command("serve")(serve.serve_camera)
    cli.command("trackers")(trackers.list_trackers)
    cli.command("view")(view.open_window)
    return cli


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin as NumPy loads
    configure_debug_log()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows code pages cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_command(sys.argv[1:] or ["view"])
    except InputError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(format_os_error(error))
    except ImportError as error:
        _exit_with_error(_describe_import_error(error))
    finally:
        if "--in-process" not in sys.argv:  # an in-process tracker's files may need finalizers
            gc.freeze()  # skips the final garbage collection, which takes 0.1 s


def _run_command(arguments: list[str]) -> NoReturn:
    import typer

    try:
        sys.exit(build_cli()(arguments, prog_name="vptz", standalone_mode=False))
    except typer.TyperException as error:
        _exit_with_error(f"{error.format_message().removesuffix('.')}; see --help")


def _describe_import_error(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "imgui_bundle":
        return (
            "the window needs imgui-bundle, which is not installed (some platforms, such as Intel "
            "macOS, have no wheel); run `pip install imgui-bundle`, or use any other command"
        )
    return f"cannot import {error.name or 'a module'} ({error}); reinstall it, or run `vptz doctor`"


def _exit_with_error(message: str) -> NoReturn:
    line = format_as_options(" ".join(message.splitlines()))
    line = re.sub(r"(\w:[/\\]+[^\s:/\\]*:)\S+@", r"\1***@", line)  # a password in a misplaced URL
    print(f"vptz: {sanitize_text(line)}", file=sys.stderr)
    sys.exit(EXIT_INPUT_ERROR)
