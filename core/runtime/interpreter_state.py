"""Separates the interpreter state of trackers and controllers that share a process."""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(os.__file__).parent


class ImportScope:
    """While entered, modules in `directories` shadow other user modules of the same name."""

    def __init__(self, directories: list[str]) -> None:
        self._directories = directories
        self._names = _find_name_conflicts(directories)
        self._inactive: dict[str, ModuleType] = {}

    def __enter__(self) -> None:
        if self._names:
            sys.path[:0] = self._directories
            self._swap_modules()

    def __exit__(self, *_: object) -> None:
        if self._names:
            self._swap_modules()
            for directory in self._directories:
                with contextlib.suppress(ValueError):
                    sys.path.remove(directory)

    def _swap_modules(self) -> None:
        prefixes = tuple(f"{name}." for name in self._names)
        names = [n for n in list(sys.modules) if n in self._names or n.startswith(prefixes)]
        active = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(self._inactive)
        self._inactive = active


@contextlib.contextmanager
def isolate_interpreter_state(directories: list[str]) -> Iterator[None]:
    """Hides the command line, then restores `sys.path`, `os.environ` and the user's modules."""
    argv, path, environment = sys.argv, sys.path.copy(), os.environ.copy()
    writes_no_bytecode, working_directory = sys.dont_write_bytecode, str(Path.cwd())
    sys.argv = argv[:1]
    sys.dont_write_bytecode = True  # cached bytecode misses a second edit within one second
    try:
        with ImportScope(directories):
            previous_modules = set(sys.modules)
            try:
                yield
            finally:
                added = [entry for entry in sys.path if entry not in path]
                new_modules = sys.modules.keys() - previous_modules
                _unload_modules(new_modules, [*added, *directories, working_directory])
    finally:
        sys.argv, sys.path[:], sys.dont_write_bytecode = argv, path, writes_no_bytecode
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def _unload_modules(names: set[str], directories: list[str]) -> None:
    """Unloads the user's new packages in `directories`, unless they hold an extension module."""
    roots = [Path(directory).absolute() for directory in directories]
    locations = {name: _get_module_location(name) for name in names}
    packages = {
        name
        for name, location in locations.items()
        if _is_user_module(name, location) and any(map(Path(location).is_relative_to, roots))
    }
    packages -= {
        name.partition(".")[0]
        for name, location in locations.items()
        if "." in name and location.endswith(tuple(EXTENSION_SUFFIXES))
    }
    for name in names:
        if name.partition(".")[0] in packages:
            del sys.modules[name]


def _find_name_conflicts(directories: list[str]) -> set[str]:
    """Top-level names in `directories` that now resolve to user code somewhere else."""
    names = {
        entry.stem
        for directory in directories
        for entry in Path(directory).glob("*")
        if entry.stem.isidentifier() and entry.suffix in ("", ".py")
    }
    conflicts = set()
    for name in names:
        current = _get_module_location(name) or _get_spec_location(PathFinder.find_spec(name))
        if _is_user_module(name, current):
            own = _get_spec_location(PathFinder.find_spec(name, [*directories, *sys.path]))
            if own and Path(own).resolve() != Path(current).resolve():
                conflicts.add(name)
    return conflicts


def _get_module_location(name: str) -> str:
    # Reading __dict__ does not trigger a lazy module's __getattr__.
    return _get_spec_location(getattr(sys.modules.get(name), "__dict__", {}).get("__spec__"))


def _get_spec_location(spec: ModuleSpec | None) -> str:
    """The module's file, a top-level namespace package's first directory, or an empty string."""
    if spec is None:
        return ""
    if spec.has_location:
        return spec.origin or ""
    return "" if "." in spec.name else next(iter(spec.submodule_search_locations or ()), "")


def _is_user_module(name: str, location: str) -> bool:
    if not location or name == "vptz" or name.startswith("__"):
        return False
    path = Path(location)
    return _LIBRARY_DIRECTORIES.isdisjoint(path.parts) and _STANDARD_LIBRARY not in path.parents
