"""Picklable specifications from which a runtime constructs trackers and controllers."""

import hashlib
import importlib
import importlib.util
import itertools
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.runtime import module_digests

ORACLE_NAME = "oracle"  # the registry name of the only tracker that receives ground truth
OWN_CONTROLLER = "own"  # the label for a tracker's own `steer` method
MODEL_PARAMETERS = "model", "input_size"  # those that a tracker's `preload_model` may declare

imported_files: dict[Path, ModuleType] = {}  # a tracker and its controller may share a module


@dataclass(frozen=True)
class ComponentSpec:
    label: str  # the display name, such as stc(rho=0.05)
    target: str  # package.module:Class or /absolute/file.py:Class
    arguments: dict[str, Any] = field(default_factory=dict)
    # A factory from the Python API. If set, `target` only records where it was defined.
    pickled: bytes | None = field(default=None, repr=False)
    name: str = ""  # the command-line text that denotes it; the label defaults to this
    registry_name: str = ""  # of a built-in component or adapter, such as stc or opencv
    has_known_inputs: bool = False  # it runs no user code and loads no model
    needs_streaming: bool = False  # a controller that sends velocity commands
    loads_large_model: bool = False  # its load may include a download, so the timeout is longer
    # These describe the object in `pickled`; see object_state.py.
    state_digest: str = ""
    constructor_digest: str = ""  # of an instance's class
    input_paths: tuple[str, ...] = ()

    @property
    def adapter_target(self) -> str:
        """The text after an adapter's prefix, or an empty string for other components."""
        return self.arguments.get("target", "") if self.target.startswith("vptz.") else ""

    @property
    def model_arguments(self) -> dict[str, Any]:
        """The arguments that select a model, and so need their own preloaded process."""
        return {name: self.arguments[name] for name in MODEL_PARAMETERS if name in self.arguments}

    def list_import_directories(self) -> list[str]:
        """The directories from which the class's module imports its sibling modules."""
        module = (self.adapter_target or self.target).rpartition(":")[0]
        if module.endswith(".py"):
            path = Path(module).absolute()
            package_count = len(list(itertools.takewhile(_is_package, path.parents)))
            return list(dict.fromkeys([str(path.parent), str(path.parents[package_count])]))
        package = module.partition(".")[0]
        if self.pickled or package == "vptz" or not package.isidentifier():
            return []
        return [str(Path.cwd())] if PathFinder.find_spec(package, [str(Path.cwd())]) else []

    def load_factory(self) -> Callable[..., Any]:
        """Import and return the class or function. This executes user code."""
        if not self.pickled:
            return load_target(self.target)
        factory = pickle.loads(self.pickled)
        _register_module(sys.modules.get(self.target.rpartition(":")[0]))
        return factory


@dataclass(frozen=True)
class PipelineSpec:
    tracker: ComponentSpec
    controller: ComponentSpec | None  # None: the tracker steers
    prefer_own_controller: bool = False  # the tracker steers if it can

    @property
    def moves_camera(self) -> bool:
        return self.controller is None or self.controller.registry_name != "fixed"

    @property
    def has_known_inputs(self) -> bool:
        return all(spec.has_known_inputs for spec in (self.tracker, self.controller) if spec)

    @property
    def controller_label(self) -> str:
        return self.controller.label if self.controller else OWN_CONTROLLER


def resolve_class_path(name: str) -> str:
    """Return module:Class unchanged, file.py:Class with an absolute path, or else ''."""
    module, _, attribute = name.rpartition(":")
    if not attribute.isidentifier() or "\0" in module:
        return ""
    if module.endswith(".py"):
        return f"{get_absolute_path(module)}:{attribute}"
    return name if all(part.isidentifier() for part in module.split(".")) else ""


def load_target(target: str) -> Any:
    """Import and return the object that package.module:Name or file.py:Name refers to."""
    module_name, _, name = target.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if module_name.endswith(".py"):
        module = _import_file(Path(module_name))
    else:
        module = _import_module(module_name)
    if not hasattr(module, name):
        classes = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__
        ]
        raise InputError(
            f"{module_name} has no class {name}; it has {', '.join(classes) or 'none'}"
        )
    return getattr(module, name)


def _register_module(module: ModuleType | None) -> None:
    if file := getattr(module, "__file__", None):
        module_digests.register_source_file(file)


def _import_module(name: str) -> ModuleType:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"no module {name}; install it, or name a file.py:Class") from None
        raise
    _register_module(module)
    return module


def _import_file(path: Path) -> ModuleType:
    if path in imported_files:
        return imported_files[path]
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path before the colon")
    packages = list(itertools.takewhile(_is_package, path.parents))
    for directory in (path.parents[len(packages)], path.parent):
        if str(directory) not in sys.path:
            sys.path.insert(0, str(directory))
    name = _choose_module_name(path, packages)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    # Registered first, so that the GUI also reloads a file whose import failed.
    module_digests.register_source_file(path)
    # Compiled here, because cached bytecode misses a second edit within one second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    imported_files[path] = module
    return module


def _is_package(directory: Path) -> bool:
    return directory.name.isidentifier() and (directory / "__init__.py").is_file()


def _choose_module_name(path: Path, packages: list[Path]) -> str:
    """Prefer the importable name, which pickle needs. Add a hash if that name could conflict."""
    if path.stem.isidentifier() and path.stem not in sys.modules and not packages:
        spec = importlib.util.find_spec(path.stem)
        if spec and spec.origin == str(path):
            return path.stem
    unique_name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    return ".".join([*(directory.name for directory in reversed(packages)), unique_name])
