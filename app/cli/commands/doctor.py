"""The `vptz doctor` command."""

import os
import platform
import sys

import vptz
from vptz.core.errors import InputError
from vptz.core.text_format import sanitize_text


def diagnose_installation() -> None:
    """Test the installation.

    Checks the dependencies, OpenGL, video decoding, rendering and a tracker process.
    """
    from vptz.app.cli.diagnostics import CHECKS

    _print_row("", "vptz", f"{vptz.__version__} on Python {platform.python_version()}")
    if sys.platform == "linux":
        display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        _print_row("", "display", display or "none; every command but `view` works without one")
    failures = []
    for name, check in CHECKS.items():
        try:
            _print_row("ok", name, check())
        except Exception as error:  # a broken library can raise any type
            cause = str(error) if isinstance(error, InputError) else repr(error)
            _print_row("FAIL", name, cause)
            failures.append(f"the {name} check failed: {cause}")
    if failures:
        raise InputError(failures[0])  # later checks depend on earlier ones


def _print_row(status: str, name: str, details: str) -> None:
    # Flushed, so that the output shows which check was running if a driver crashes the process.
    print(f"{status:<6}{name:<14}{sanitize_text(' '.join(details.splitlines()))}", flush=True)
