"""Resolve tracker and controller names, without importing them or executing user code."""

import difflib
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from vptz.core.errors import InputError
from vptz.core.runtime.component_spec import (
    ORACLE_NAME,
    ComponentSpec,
    PipelineSpec,
    resolve_class_path,
)
from vptz.trackers.adapters.opencv_models import MODELS
from vptz.trackers.arguments import format_arguments, parse_grid

MAX_GRID_SIZE = 10_000
MAX_NAME_LENGTH = 20_000

_BUILT_IN = {
    "tracker": {
        "camshift": "vptz.trackers.camshift:Camshift",
        "stc": "vptz.trackers.stc.tracker:Stc",
        "au-stc": "vptz.trackers.stc.adaptive:AuStc",
        "ct": "vptz.trackers.ct:Ct",
        "mil": "vptz.trackers.adapters.opencv:Mil",
        "pursuit": "vptz.trackers.pursuit.tracker:Pursuit",
        "sam2": "vptz.trackers.learned.sam2:Sam2",
        "detect": "vptz.trackers.learned.detect:DetectionTracker",
        ORACLE_NAME: "vptz.trackers.oracle:Oracle",
    },
    "controller": {
        "recenter": "vptz.trackers.controllers.basic:Recenter",
        "fixed": "vptz.trackers.controllers.basic:Fixed",
        "predictive": "vptz.trackers.controllers.predictive:Predictive",
        "zoom": "vptz.trackers.controllers.zoom:Zoom",
        "pid": "vptz.trackers.controllers.pid:Pid",
        "smooth": "vptz.trackers.controllers.smooth:Smooth",
    },
}
_VELOCITY_CONTROLLERS = "pid", "smooth"
_LEARNED_TRACKERS = "sam2", "detect"
# An adapter receives the text after its prefix as the argument `target`.
_ADAPTERS = {
    "opencv": "vptz.trackers.adapters.opencv:OpenCv",
    "got10k": "vptz.trackers.adapters.got10k:Got10k",
    "trax": "vptz.trackers.adapters.trax:Trax",
}

_LABEL_PATTERN = re.compile(r"([^=():]+)=(.+)", re.DOTALL)
# Each pattern captures a name and its argument list. Paths and commands may contain parentheses.
_NAME_PATTERNS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"""(trax:(?:"[^"]*"|'[^']*'))\s*(?:\((.*)\))?""",
        r"(trax:.*?)\((\s*\w+\s*=.*)\)",
        r"(trax:.*)()",
        r"([\w.:-]+)\s*\(((?:(?!\)[^(]*\.py:\w).)*)\)",
        r"(.+?\.py:\w+)\s*(?:\((.*)\))?",
        r"([^(]*)\((.*)\)",
        r"(.*)()",
    )
]


def list_tracker_names() -> list[str]:
    return list(_list_class_paths("tracker"))


def list_controller_names() -> list[str]:
    return list(_list_class_paths("controller"))


def parse_tracker_specs(text: str) -> list[ComponentSpec]:
    """Return one spec per combination of a parameter grid, such as stc(rho=[0.05, 0.1])."""
    return _parse_specs("tracker", text)


def parse_controller_specs(text: str) -> list[ComponentSpec]:
    return _parse_specs("controller", text)


def get_hidden_parameters(spec: ComponentSpec) -> set[str]:
    """Return the constructor parameters that vptz sets and the user does not edit."""
    return {"seed", "target"} if spec.target in _ADAPTERS.values() else {"seed"}


def get_default_pipeline(
    tracker: ComponentSpec, flat: bool, is_streaming: bool = False
) -> PipelineSpec:
    """The tracker steers if it can, except on flat video with a stop-and-go camera."""
    name = "smooth" if is_streaming else "fixed" if flat else "recenter"
    [controller] = parse_controller_specs(name)
    return PipelineSpec(tracker, controller, prefer_own_controller=name != "fixed")


def restore_spec(kind: str, target: str, arguments: Mapping[str, Any]) -> ComponentSpec:
    """Resolve the `target` and `arguments` of a stored run. Nothing is imported."""
    name = f"{target}:{arguments.get('target')}" if target in _ADAPTERS else target
    return replace_arguments(_resolve_name(kind, name), arguments)


def replace_arguments(spec: ComponentSpec, arguments: Mapping[str, Any]) -> ComponentSpec:
    """Return a copy of `spec` with `arguments` as its arguments, and a matching label."""
    is_adapter = spec.target in _ADAPTERS.values()
    fixed_arguments = {"target": spec.arguments["target"]} if is_adapter else {}
    user_arguments = {key: value for key, value in arguments.items() if key not in fixed_arguments}
    name, _ = _split_name(spec.name)
    with _convert_syntax_errors(name):
        name = f"{name}({format_arguments(user_arguments)})" if user_arguments else name
    return replace(spec, label=name, name=name, arguments=fixed_arguments | user_arguments)


def _parse_specs(kind: str, text: str) -> list[ComponentSpec]:
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"{kind} name must have at most {MAX_NAME_LENGTH:,} characters")
    label, definition = _split_label(text.strip())
    name, arguments = _split_name(definition)
    base_spec = _resolve_name(kind, name)
    with _convert_syntax_errors(text):
        grid = parse_grid(arguments)
    if grid.keys() & base_spec.arguments.keys():
        raise InputError(f"{text}: the text after the prefix sets target; remove that argument")
    if (count := math.prod(map(len, grid.values()))) > MAX_GRID_SIZE:
        raise InputError(f"{name}: {count:,} combinations exceed the limit of {MAX_GRID_SIZE:,}")
    specs = (
        replace_arguments(base_spec, dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    )
    unique_specs = list({spec.name: spec for spec in specs}.values())
    return apply_label(unique_specs, label) if label else unique_specs


def apply_label(specs: list[ComponentSpec], label: str) -> list[ComponentSpec]:
    """Set the display label. Members of a parameter grid get their names appended."""
    if len(specs) == 1:
        return [replace(specs[0], label=label)]
    return [replace(spec, label=f"{label}: {spec.name}") for spec in specs]


def _split_label(text: str) -> tuple[str, str]:
    """Split `LABEL=NAME`. An equals sign in the arguments or in a file's path does not count."""
    match = _LABEL_PATTERN.fullmatch(text)
    if not match or os.path.isfile(_split_name(text)[0].rpartition(":")[0]):  # noqa: PTH113
        return "", text
    return match[1].strip(), match[2].strip()


def _split_name(text: str) -> tuple[str, str]:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _NAME_PATTERNS)))
    return match[1].strip(), match[2] or ""


def _resolve_name(kind: str, name: str) -> ComponentSpec:
    prefix, _, suffix = name.partition(":")
    if kind == "tracker" and prefix in _ADAPTERS:
        return _resolve_adapter(prefix, suffix.strip())
    if target := _BUILT_IN[kind].get(name):
        return ComponentSpec(
            name,
            target,
            name=name,
            registry_name=name,
            has_known_inputs=name not in _LEARNED_TRACKERS,
            loads_large_model=name in _LEARNED_TRACKERS,
            needs_streaming=name in _VELOCITY_CONTROLLERS,
        )
    if target := resolve_class_path(name) or _list_class_paths(kind).get(name):
        return ComponentSpec(name, target, name=name)
    if name.endswith(".py"):
        raise InputError(f"{name}: the class name is missing; use {name}:ClassName")
    if name.count("(") != name.count(")"):
        raise InputError(f"{name}: unbalanced brackets; use the form stc(rho=0.05)")
    names = list(_list_class_paths(kind))
    close_matches = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean {close_matches[0]}? Use" if close_matches else "use"
    forms = ["file.py:Class", "module:Class"]
    if kind == "tracker":
        forms += ["opencv:NAME", "got10k:module:Class", 'trax:"command"']
    raise InputError(f"unknown {kind} {name!r}; {hint} one of {', '.join(names + forms)}")


def _resolve_adapter(prefix: str, suffix: str) -> ComponentSpec:
    if prefix == "trax":
        target = suffix[1:-1].strip() if re.fullmatch(r""""[^"]*"|'[^']*'""", suffix) else suffix
        quote = next((mark for mark in "\"'" if mark not in target), "")
        suffix, example = quote + target + quote, '"python my_tracker.py"'
    elif prefix == "got10k":
        target, example = resolve_class_path(suffix), "module:Class or got10k:file.py:Class"
    else:
        target, example = suffix if suffix.isidentifier() else "", "MIL"
    if not target:
        raise InputError(f"{prefix}:{suffix} is not a valid tracker name; use {prefix}:{example}")
    name = f"{prefix}:{suffix}"
    return ComponentSpec(
        name,
        _ADAPTERS[prefix],
        {"target": target},
        name=name,
        registry_name=prefix,
        has_known_inputs=prefix == "opencv" and target.lower() not in map(str.lower, MODELS),
    )


def _list_class_paths(kind: str) -> dict[str, str]:
    from importlib.metadata import entry_points  # slow to import; built-in names do not need it

    installed = {
        entry.name: f"{entry.module}:{entry.attr}"
        for entry in sorted(entry_points(group=f"vptz.{kind}s"), key=lambda entry: entry.name)
        if entry.name not in _BUILT_IN[kind]
    }
    return _BUILT_IN[kind] | installed


@contextmanager
def _convert_syntax_errors(text: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{text}: {error}; use the form stc(rho=0.05)") from None
