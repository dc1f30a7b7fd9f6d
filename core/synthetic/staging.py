"""Atomic creation of an output directory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vptz.core.errors import InputError

STAGING_PREFIX = ".vptz-draft-"


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory that becomes `directory` on success. No file is overwritten."""
    _require_empty(directory)
    # Keep an existing directory: it may be a mount point, or the working directory of a shell.
    parent = directory if directory.is_dir() else directory.parent
    parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_staging_directories(parent)
    temporary_directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=parent))
    try:
        with FileLock(temporary_directory / "lock"):
            staging_directory = temporary_directory / "content"
            staging_directory.mkdir()
            yield staging_directory
            _require_empty(directory)
            if directory.is_dir():
                # Move scenario.toml last, so that a partial scenario cannot be opened.
                files = sorted(staging_directory.iterdir(), key=lambda file: file.suffix == ".toml")
                for file in files:
                    file.rename(directory / file.name)
            else:
                staging_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _require_empty(directory: Path) -> None:
    """Ignore hidden files, such as a file manager's: the output has none."""
    if directory.is_dir():
        if any(not entry.name.startswith(".") for entry in directory.iterdir()):
            raise InputError(f"{directory} is not empty; specify a new or empty directory")
    elif directory.exists() or directory.is_symlink():
        raise InputError(f"{directory} is not a directory; specify a new or empty directory")


def _remove_stale_staging_directories(parent: Path) -> None:
    """The OS releases a killed process's lock, so an unlocked staging directory is stale."""
    for content in parent.glob(f"{STAGING_PREFIX}*/content"):
        with suppress(Timeout, OSError):
            with FileLock(content.with_name("lock"), timeout=0):
                pass
            shutil.rmtree(content.parent)
