"""The inputs of a run that can be determined without executing the tracker's code."""

import hashlib
import importlib.machinery
import importlib.util
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from vptz.core.files import get_absolute_path
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.runtime.module_digests import hash_file

MAX_DIRECTORY_ENTRIES = 10_000  # including those of subdirectories


def find_source_file(component: ComponentSpec) -> str:
    """Return the file that defines a user's component; empty if it is built in or installed."""
    module = (component.adapter_target or component.target).rpartition(":")[0]
    if module.endswith(".py"):
        return module
    package = module.partition(".")[0]
    if package == "__main__":
        # A notebook has no file, so its working directory identifies it.
        return str(get_absolute_path(getattr(sys.modules[package], "__file__", ".")))
    if package == "vptz" or not package.isidentifier():
        return ""
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None and package not in sys.modules:
        spec = importlib.util.find_spec(package)
        spec = spec or importlib.machinery.PathFinder.find_spec(package, [str(Path.cwd())])
        file = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file or "").parts)
    return "" if is_installed or not file else str(get_absolute_path(file))


def hash_input_files(component: ComponentSpec) -> dict[str, str]:
    """Return the digest, by path, of the source file and of each path that an argument names.

    A digest is empty if the file is unreadable or the directory exceeds MAX_DIRECTORY_ENTRIES.
    """
    paths = {
        *_iter_argument_paths(component),
        *filter(os.path.isfile, [find_source_file(component)]),
    }
    return {path: _hash_path(Path(path)) for path in sorted(paths)}


def hash_file_stats(paths: Iterable[str | Path]) -> str:
    """Return a digest of the size and modification time of each file."""
    digest = hashlib.sha256()
    for path in map(Path, paths):
        with suppress(OSError):
            stat = path.stat()
            digest.update(f"{stat.st_size} {stat.st_mtime_ns}\n".encode())
    return digest.hexdigest()


@cache
def hash_simulator_source() -> str:
    """Return a digest of vptz's own code, which changes without a new version in a checkout."""
    digest = hashlib.sha256()
    for package in ("vptz.core", "vptz.trackers", "vptz.shaders"):
        for path in sorted(Path(str(files(package))).rglob("*")):
            if path.suffix in (".py", ".glsl", ".frag", ".vert"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def list_distributions() -> list[str]:
    """Return the name and version of each installed distribution, from its metadata directory."""
    return sorted({path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")})


def _iter_argument_paths(component: ComponentSpec) -> Iterator[str]:
    values = [value for value in component.arguments.values() if isinstance(value, str)]
    if component.adapter_target:  # it may be a command line, whose arguments name files
        values.remove(component.adapter_target)
        with suppress(ValueError):
            values += filter(os.path.isfile, shlex.split(component.adapter_target))
    for value in filter(None, [*values, *component.input_paths]):
        with suppress(OSError, ValueError):
            if (path := get_absolute_path(value)).is_file() or (
                path.is_dir() and path != Path.cwd()
            ):
                yield str(path)


def _hash_path(path: Path) -> str:
    if path.is_dir():
        return _hash_directory(path)
    return _hash_file_version(path, hash_file_stats([path]))


def _hash_directory(root: Path) -> str:
    """Hash the relative path, size and modification time of each file under `root`."""
    files: list[Path] = []
    entry_count = 0
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        entry_count += len(subdirectories) + len(names)
        if entry_count > MAX_DIRECTORY_ENTRIES:
            return ""
        files += (Path(directory, name) for name in names)
    files.sort()
    relative_paths = [file.relative_to(root).as_posix() for file in files]
    return hashlib.sha256(f"{relative_paths!a}{hash_file_stats(files)}".encode()).hexdigest()


@lru_cache(maxsize=256)
def _hash_file_version(path: Path, _stats_digest: str) -> str:
    """`_stats_digest` is part of the cache key, so the content is read once per modification."""
    return hash_file(path)
