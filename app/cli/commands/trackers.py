"""The `vptz trackers` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from vptz.app.cli import options
from vptz.core.text_format import align_columns

if TYPE_CHECKING:
    from vptz.core.runtime.component_spec import ComponentSpec
    from vptz.core.runtime.parameters import Parameter

_USAGE_NOTES = """\
Other trackers
  path/to/file.py:Class, package.module:Class, got10k:module:Class, trax:"command"

Set parameters after the name: --tracker 'stc(rho=0.05)'. A list is a sweep: rho=[0.05,0.1].\
"""


def list_trackers(
    name: Annotated[
        str | None, Argument(help="Describe only this name or file.py:Class.", metavar="[NAME]")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List trackers, controllers and their parameters."""
    import json

    from vptz.trackers import registry
    from vptz.trackers.adapters.opencv import find_installed_trackers

    if name is None:
        trackers = [registry.parse_tracker_specs(key)[0] for key in registry.list_tracker_names()]
        trackers += [
            registry.parse_tracker_specs(f"opencv:{key}")[0] for key in find_installed_trackers()
        ]
        controllers = [
            registry.parse_controller_specs(key)[0] for key in registry.list_controller_names()
        ]
        entries = {
            "trackers": [_try_describe_component(spec) for spec in trackers],
            "controllers": [_try_describe_component(spec) for spec in controllers],
        }
    elif name.partition("(")[0] in registry.list_controller_names():
        entries = {"controllers": [_describe_component(registry.parse_controller_specs(name)[0])]}
    else:
        entries = {"trackers": [_describe_component(registry.parse_tracker_specs(name)[0])]}
    if as_json:
        print(json.dumps(entries, indent=2))
    elif name is None:
        sections = [
            f"{kind.title()}\n\n{_format_entries(descriptions)}"
            for kind, descriptions in entries.items()
        ]
        print(*sections, _USAGE_NOTES, sep="\n\n")
    else:
        print(*map(_format_entries, entries.values()))


def _describe_component(spec: "ComponentSpec") -> dict[str, Any]:
    from vptz.core.runtime.parameters import inspect_parameters
    from vptz.trackers.registry import get_hidden_parameters

    factory = spec.load_factory()
    parameters = (
        parameter
        for parameter in inspect_parameters(factory)
        if parameter.name not in get_hidden_parameters(spec)
    )
    return {
        "name": spec.label,
        "summary": (factory.__doc__ or "").strip().partition("\n")[0],
        "parameters": [_describe_parameter(parameter) for parameter in parameters],
    }


def _try_describe_component(spec: "ComponentSpec") -> dict[str, Any]:
    try:
        return _describe_component(spec)
    except Exception as error:  # a broken plug-in must not prevent listing the others
        return {"name": spec.label, "summary": f"failed to load: {error}", "parameters": []}


def _describe_parameter(parameter: "Parameter") -> dict[str, Any]:
    return {**vars(parameter), "kind": parameter.kind and parameter.kind.__name__}


def _format_entries(entries: list[dict[str, Any]]) -> str:
    """Format `entries`. Adjacent entries that differ only in name share one block."""
    import itertools

    blocks = []
    for (summary, parameters), group in itertools.groupby(
        entries, lambda entry: (entry["summary"], entry["parameters"])
    ):
        names = ", ".join(entry["name"] for entry in group)
        rows = [
            (_format_default(parameter), _format_valid_values(parameter), parameter["doc"])
            for parameter in parameters
        ]
        blocks.append("\n    ".join([f"{names}\n  {summary}".rstrip(), *align_columns(rows)]))
    return "\n\n".join(blocks)


def _format_default(parameter: dict[str, Any]) -> str:
    name, default = parameter["name"], parameter["default"]
    if default is None:
        return name
    return f"{name}={str(default).lower() if isinstance(default, bool) else default}"


def _format_valid_values(parameter: dict[str, Any]) -> str:
    if parameter["choices"]:
        return "|".join(map(str, parameter["choices"]))
    kind, value_range = parameter["kind"] or "", parameter["range"]
    return f"{kind} {value_range.low:g} to {value_range.high:g}".strip() if value_range else kind
