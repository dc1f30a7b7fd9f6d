"""Temporary image files for TraX trackers that accept paths."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

import psutil

from vptz.core.errors import InputError

MAX_RECENT_FILES = 8  # the first file is also kept, because some trackers read it again
_PREFIX = "vptz-trax-"
_STALE_AGE = 3600  # seconds


class ViewFileStore:
    def __init__(self) -> None:
        temp_directory = Path(tempfile.gettempdir()).absolute()
        if not str(temp_directory).isascii():
            raise InputError(
                f"TraX cannot read the non-ASCII path {temp_directory}; set TMPDIR to an ASCII path"
            )
        _remove_stale_directories(temp_directory)
        self._directory = Path(
            tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-", dir=temp_directory)
        )
        self._image_count = 0

    def add_image(self, png: bytes) -> str:
        self._image_count += 1
        self._get_path(self._image_count).write_bytes(png)
        if self._image_count - MAX_RECENT_FILES > 1:
            with contextlib.suppress(OSError):  # fails on Windows while the tracker has it open
                self._get_path(self._image_count - MAX_RECENT_FILES).unlink()
        return self._get_path(self._image_count).as_posix()

    def remove_files(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def _get_path(self, number: int) -> Path:
        return self._directory / f"{number:08d}.png"


def _remove_stale_directories(temp_directory: Path) -> None:
    """Remove the directories that killed runtimes left behind."""
    for directory in temp_directory.glob(f"{_PREFIX}*-*"):
        with contextlib.suppress(OSError, ValueError):
            is_stale = time.time() - directory.stat().st_mtime > _STALE_AGE
            if is_stale and not psutil.pid_exists(int(directory.name.split("-")[2])):
                shutil.rmtree(directory)
