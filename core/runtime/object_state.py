"""Identifies an object passed to the Python API by its state, independently of its class's code.

A pickle cannot do that: it contains the code of a class defined in `__main__`, and its bytes
depend on memory addresses and on the hash seed.
"""

import contextlib
import hashlib
import inspect
import os
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from vptz.core.files import get_absolute_path

MAX_PATH_LENGTH = 4096


class StateHasher:
    """Hashes values recursively, and collects the existing paths that they name."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._visited: dict[int, tuple[Any, str]] = {}  # by id; the reference prevents id reuse

    def hash_value(self, value: Any) -> str:
        """Return a digest that is equal for equal state, also in another process."""
        if isinstance(value, int | float | complex | None):
            return repr(value)
        if id(value) not in self._visited:
            self._visited[id(value)] = value, "cycle"
            digest = hashlib.sha256(type(value).__qualname__.encode())
            # An object that cannot be inspected, such as a lock, is identified by its type.
            with contextlib.suppress(Exception):
                digest.update(self._encode_value(value))
            self._visited[id(value)] = value, digest.hexdigest()
        return self._visited[id(value)][1]

    def _encode_value(self, value: Any) -> bytes:
        if isinstance(value, bytes | bytearray):
            return bytes(value)
        if isinstance(value, str | os.PathLike):
            self._add_path(os.fsdecode(value))
            return ascii(os.fsdecode(value)).encode()
        if isinstance(value, set | frozenset):
            return " ".join(sorted(map(self.hash_value, value))).encode()
        if type(value) is dict:
            # A key is an attribute or parameter name, even if a file has that name.
            entries = (
                f"{ascii(key) if isinstance(key, str) else self.hash_value(key)}:"
                f"{self.hash_value(item)}"
                for key, item in value.items()
            )
            return " ".join(sorted(entries)).encode()
        return " ".join(map(self.hash_value, _list_members(value))).encode()

    def _add_path(self, text: str) -> None:
        if 0 < len(text) <= MAX_PATH_LENGTH and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111
            self.paths.add(str(get_absolute_path(text)))


def hash_constructor(cls: type) -> str:
    """Return a digest of the `__init__` methods of `cls` and its base classes."""
    constructors = filter(inspect.isfunction, (vars(base).get("__init__") for base in cls.__mro__))
    return StateHasher().hash_value(
        [(item.__code__, item.__defaults__, item.__kwdefaults__) for item in constructors]
    )


def _list_members(value: Any) -> Iterable[Any]:
    """Return the parts of `value`'s state. Names are bytes, so they are not taken for paths."""
    if type(value) in (list, tuple):
        return value
    if inspect.ismodule(value):
        return [value.__name__.encode()]
    if inspect.isclass(value):
        return _list_class_members(value)
    if isinstance(value, FunctionType):
        return _list_function_members(value)
    if isinstance(value, CodeType):
        return [value.co_code, repr(value.co_names).encode(), value.co_consts]
    if hasattr(type(value), "detach") and hasattr(type(value), "__array__"):
        return [np.asarray(value.detach().cpu().double())]  # a tensor's pickle has its address
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced.encode()]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _list_class_members(cls: type) -> list[Any]:
    """A class that is defined in a function has the state that its methods capture."""
    members: list[Any] = [cls.__qualname__.encode()]
    for method in filter(inspect.isfunction, vars(cls).values()):
        if method.__code__.co_qualname.startswith(f"{cls.__qualname__}."):  # not a decorator's
            members += _iter_closure_values(method)
    return members


def _list_function_members(function: FunctionType) -> list[Any]:
    members = [function.__qualname__.encode(), *_iter_closure_values(function)]
    if function.__name__ == "<lambda>":  # it has no name, so its expression identifies it
        code = function.__code__
        members += [code, *map(function.__globals__.get, code.co_names)]
    return [*members, function.__defaults__, function.__kwdefaults__]


def _iter_closure_values(function: FunctionType) -> Iterator[Any]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":  # a method that calls super() has this cell
            with contextlib.suppress(ValueError):  # the variable is unbound
                yield cell.cell_contents
