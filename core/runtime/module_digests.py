"""Digests of the Python modules that a tracker imports, for reloading and for run reuse."""

import hashlib
import os
import sys
from pathlib import Path

_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages", "__pycache__"}
_SYSTEM_PREFIXES = (
    *(
        f"{directory}{os.sep}"
        for directory in (Path(os.__file__).parent, Path(sys.base_prefix, "DLLs"))
    ),
    *("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/"),
)

_source_directories: set[str] = set()
_digests: dict[str, str] = {}
_module_files: dict[str, str] = {}  # file paths by module name


def hash_file(path: str | Path) -> str:
    """Return the file's SHA-256 digest, or an empty string if it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def register_source_file(file: str | Path) -> None:
    """Track `file` and the modules of its package, even if that package is installed."""
    directory = Path(file).absolute().parent
    _digests[str(directory / Path(file).name)] = hash_file(file)
    while (directory.parent / "__init__.py").is_file():
        directory = directory.parent
    if (
        directory.name not in _LIBRARY_DIRECTORIES
        and f"{directory}{os.sep}" not in _source_directories
    ):
        _source_directories.add(f"{directory}{os.sep}")
        _module_files.clear()


def clear_source_digests() -> None:
    for collection in (_source_directories, _digests, _module_files):
        collection.clear()


def get_source_digests() -> dict[str, str]:
    """Return each tracked file's digest by path, as computed when the file was first seen."""
    if len(sys.modules) != len(_module_files):
        for name in sys.modules.keys() - _module_files.keys():
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            file = _module_files[name] = file if isinstance(file, str) else ""
            is_internal = name.partition(".")[0] in ("vptz", "__main__", "__mp_main__")
            is_tracked = _is_in_source_directory(file) or (_is_user_file(file) and not is_internal)
            if is_tracked and file not in _digests:
                _digests[file] = hash_file(file)
    return _digests


def has_finalizers() -> bool:
    """Return whether a tracked module has a class that defines `__del__`."""
    files = get_source_digests()
    modules = (sys.modules.get(name) for name, file in _module_files.items() if file in files)
    values = (value for module in modules for value in getattr(module, "__dict__", {}).values())
    return any(isinstance(value, type) and hasattr(value, "__del__") for value in values)


def _is_in_source_directory(file: str) -> bool:
    """Exclude libraries, because a project directory may contain its virtual environment."""
    return any(
        file.startswith(directory) and _is_outside_libraries(file.removeprefix(directory))
        for directory in _source_directories
    )


def _is_user_file(file: str) -> bool:
    return (
        _is_outside_libraries(file)
        and not file.startswith(_SYSTEM_PREFIXES)
        and Path(file).is_absolute()
    )


def _is_outside_libraries(file: str) -> bool:
    return _LIBRARY_DIRECTORIES.isdisjoint(file.split(os.sep))  # noqa: PTH206
