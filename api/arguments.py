"""Validation of the API's arguments, and their conversion to plain Python values."""

import operator
import os
from collections.abc import Iterable
from typing import Any

from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import ProcessingDelay, RunOptions

PathLike = str | os.PathLike[str]


def to_list(value: Any) -> list[Any]:
    """Return the items of an iterable, a single value in a list, or an empty list for None."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def broadcast_values(**values: Any) -> list[tuple[Any, ...]]:
    """Zip the values, repeating each one that is a single value."""
    columns = {name: [None] if value is None else to_list(value) for name, value in values.items()}
    lengths = {name: len(column) for name, column in columns.items() if len(column) != 1}
    first_name, row_count = next(iter(lengths.items()), ("", 1))
    for name, length in lengths.items():
        if length != row_count:
            raise InputError(
                f"`{first_name}` has {row_count} values, but `{name}` has {length}; "
                f"give {row_count} or one"
            )
    repeated = (column * row_count if len(column) == 1 else column for column in columns.values())
    return list(zip(*repeated, strict=True))


def to_float(name: str, value: Any) -> float:
    """Return a plain float, so that 90, 90.0 and NumPy's 90.0 give the same run ID."""
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be a number, got {value!r}") from None


def to_optional_float(name: str, value: Any) -> float | None:
    return None if value is None else to_float(name, value)


def to_int(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"`{name}` must be an integer, got {value!r}") from None


def to_view_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    if len(sides := to_list(size)) != 2:
        raise InputError(f"`size` must be (width, height), such as (640, 480), got {size!r}")
    return to_int("size[0]", sides[0]), to_int("size[1]", sides[1])


def create_run_options(
    camera: PathLike | None,
    fov: float | None,
    size: tuple[int, int] | None,
    comm_delay: float,
    processing_delay: ProcessingDelay | None,
    antialias: bool,
    seed: int = 0,
) -> RunOptions:
    if processing_delay != "measured":
        processing_delay = to_optional_float("processing_delay", processing_delay)
    return RunOptions(
        profile=load_profile(os.fspath(camera or "paper")),
        fov=to_optional_float("fov", fov),
        size=to_view_size(size),
        comm_delay=to_float("comm_delay", comm_delay),
        processing_delay=processing_delay,
        antialias=bool(antialias),
        seed=to_int("seed", seed),
    )


def create_source_spec(
    source: PathLike,
    truth: PathLike | None = None,
    fps: float | None = None,
    projection: str | None = None,
    hfov: float | None = None,
    **projection_options: Any,
) -> SourceSpec:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f'`source` must be a path, "demo" or "suite", got {source!r}')
    fps, hfov = to_optional_float("fps", fps), to_optional_float("hfov", hfov)
    truth = os.fspath(truth) if truth else None
    return SourceSpec(os.fspath(source), truth, fps, projection, hfov, **projection_options)
