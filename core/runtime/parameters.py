"""A tracker's or controller's parameters, read from its constructor.

    rho: Annotated[float, "learning rate of the model", Range(0, 1)] = 0.075

The help text and the range are optional, and `Literal[...]` declares choices. The command line
and the GUI both use this module.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from vptz.core.errors import InputError

_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class Range(NamedTuple):
    """The inclusive bounds of a parameter, for use in an Annotated type."""

    low: float
    high: float


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: type | None  # bool, int, float or str; None for any other
    default: Any
    doc: str = ""
    range: Range | None = None
    choices: tuple[Any, ...] = ()

    def describe_violation(self, value: Any) -> str | None:
        """Describe the constraint that `value` violates, or return None if it is valid."""
        if self.choices and value not in self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        allowed_types = (int, float) if self.kind is float else (self.kind,)
        if self.kind is not None and type(value) not in allowed_types:
            return _TYPE_DESCRIPTIONS[self.kind]
        if self.range and not self.range.low <= value <= self.range.high:
            return f"from {self.range.low:g} to {self.range.high:g}"
        return None


def inspect_parameters(factory: Callable[..., Any]) -> list[Parameter]:
    try:
        signature = inspect.signature(factory, eval_str=True)
    except ValueError:  # a class from an extension module may have no signature
        return []
    except Exception:  # an annotation may be valid only for type checkers
        signature = inspect.signature(factory)
    return [
        _describe_parameter(entry)
        for entry in signature.parameters.values()
        if entry.kind in (entry.POSITIONAL_OR_KEYWORD, entry.KEYWORD_ONLY)
    ]


def check_arguments(label: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Raise InputError unless `factory` accepts `arguments`."""
    parameters = {parameter.name: parameter for parameter in inspect_parameters(factory)}
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        hint = (
            f"its parameters are {', '.join(parameters)}" if parameters else "it has no parameters"
        )
        raise InputError(f"{label}: {error}; {hint}") from None
    except ValueError:  # it has no signature
        return
    for name, value in arguments.items():
        if name in parameters and (expected := parameters[name].describe_violation(value)):
            raise InputError(f"{label}: {name} is {value!r}; it must be {expected}")


def _describe_parameter(entry: inspect.Parameter) -> Parameter:
    is_annotated = get_origin(entry.annotation) is Annotated
    kind, *metadata = get_args(entry.annotation) if is_annotated else (entry.annotation,)
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    has_scalar_default = type(entry.default) in _TYPE_DESCRIPTIONS
    return Parameter(
        name=entry.name,
        kind=kind if kind in tuple(_TYPE_DESCRIPTIONS) else None,
        default=entry.default if has_scalar_default else None,
        doc=next((item for item in metadata if isinstance(item, str)), ""),
        range=next((item for item in metadata if isinstance(item, Range)), None),
        choices=choices,
    )
