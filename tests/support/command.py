"""Runs the `vptz` command in a subprocess, forked from a server that has done the imports."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run_command(arguments, directory, timeout=None, **options):
    """Returns a CompletedProcess. `options` go to subprocess.run, which starts a new Python."""
    arguments = list(map(str, arguments))
    if options or sys.platform != "linux":
        command = [sys.executable, "-m", "vptz", *arguments]
        return subprocess.run(
            command, cwd=directory, capture_output=True, text=True, timeout=timeout, **options
        )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["vptz.app.cli.main", "vptz.core.evaluation.planning", "rich.table"]
    )
    with tempfile.TemporaryDirectory() as log_directory:
        logs = Path(log_directory, "out"), Path(log_directory, "err")
        process = context.Process(
            target=_run_cli, args=(arguments, directory, dict(os.environ), logs)
        )
        process.start()
        process.join(timeout)
        process.kill()
        process.join()
        outputs = (log.read_text(errors="replace") for log in logs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *outputs)


def _run_cli(arguments, directory, environment, logs):
    from vptz.app.cli import main as cli

    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    with contextlib.ExitStack() as stack:
        for descriptor, log in enumerate(logs, 1):
            os.dup2(stack.enter_context(log.open("w")).fileno(), descriptor)
    sys.argv = ["vptz", *arguments]
    cli.main()
