"""Passes a run's seed to the global random generators and to `seed` parameters."""

import functools
import inspect
import random
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from vptz.core.runtime.parameters import check_arguments, inspect_parameters

_run_seed: int | None = None  # None outside a run


def set_run_seed(seed: int) -> None:
    global _run_seed
    _run_seed = seed
    random.seed(seed)
    np.random.seed(seed)
    cv2.setRNGSeed(seed)
    _seed_torch()
    if _TORCH_FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _TORCH_FINDER)


def clear_run_seed() -> None:
    global _run_seed
    _run_seed = None
    if _TORCH_FINDER in sys.meta_path:
        sys.meta_path.remove(_TORCH_FINDER)


def call_factory(label: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Validates `arguments` and calls `factory`. A `seed` parameter defaults to the run's seed."""
    needs_seed = _run_seed is not None and "seed" not in arguments
    if needs_seed and _declares_seed(factory):
        arguments, needs_seed = {"seed": _run_seed, **arguments}, False
    check_arguments(label, factory, arguments)
    if needs_seed and _forwards_seed(factory):
        try:
            return factory(seed=_run_seed, **arguments)
        except TypeError as error:
            # The wrapper may set `seed` itself, or pass its **kwargs to another function.
            if "argument 'seed'" not in str(error):
                raise
    return factory(**arguments)


def _declares_seed(factory: Callable[..., Any]) -> bool:
    return any(parameter.name == "seed" for parameter in inspect_parameters(factory))


def _forwards_seed(factory: Any) -> bool:
    """Whether its **kwargs may reach a `seed` parameter of a base class or a wrapped callable."""
    factory = inspect.unwrap(factory)
    if isinstance(factory, functools.partial):
        return _forwards_seed(factory.func)
    constructors = [vars(base).get("__init__") for base in getattr(factory, "__mro__", ())]
    for function in filter(inspect.isfunction, constructors or [factory]):
        if _declares_seed(function):
            return True
        parameters = inspect.signature(function).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return False
        if any(map(_declares_seed, _list_referenced_callables(function))):
            return True
    return False


def _list_referenced_callables(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    try:
        variables = inspect.getclosurevars(function)
    except ValueError:  # a closure variable is unbound
        return []
    values = [*variables.nonlocals.values(), *variables.globals.values()]
    return [value for value in values if inspect.isclass(value) or inspect.isfunction(value)]


def _seed_torch() -> None:
    manual_seed = getattr(sys.modules.get("torch"), "manual_seed", None)
    if manual_seed and _run_seed is not None:
        manual_seed(_run_seed)


class _TorchFinder:
    """Seeds PyTorch when a tracker first imports it inside a method."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec is None or spec.loader is None:
            return None
        exec_module = spec.loader.exec_module

        def exec_and_seed(module: ModuleType) -> None:
            exec_module(module)
            _seed_torch()

        spec.loader.exec_module = exec_and_seed  # type: ignore[method-assign]
        return spec


_TORCH_FINDER = _TorchFinder()
