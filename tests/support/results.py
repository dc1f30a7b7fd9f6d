"""Read a result directory without vptz's own readers, and poll processes."""

import csv
import json
import time
from pathlib import Path

import psutil

WALL_TIME_COLUMNS = ("seconds", "fps")  # measured even if the processing delay is fixed


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_summary(directory):
    return read_rows(Path(directory) / "summary.csv")


def read_metadata(directory, run_id):
    return json.loads((Path(directory) / "runs" / run_id / "run.json").read_text())


def read_deterministic_results(directory):
    """Return the rows of summary.csv and of each steps.csv, without WALL_TIME_COLUMNS."""
    files = [Path(directory) / "summary.csv", *sorted(Path(directory).glob("runs/*/steps.csv"))]
    return [
        [{k: v for k, v in row.items() if k not in WALL_TIME_COLUMNS} for row in read_rows(file)]
        for file in files
    ]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
