"""Path normalisation, the cache directory, and atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def get_absolute_path(path: str | Path) -> Path:
    """Expand ~ and .. without resolving symbolic links. An unknown ~name is left unchanged."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def get_cache_directory() -> Path:
    import platformdirs  # a tracker's process rarely needs it

    directory = Path(os.environ.get("VPTZ_CACHE") or platformdirs.user_cache_dir("vptz"))
    return directory.expanduser().absolute()


def write_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` unless the block raises."""
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        temporary_path.touch()
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()
