"""Resolve tracker and controller names, and hold the selection for the next run."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from vptz.app.gui.model.debug_run import DebugRun, LiveRun, ReplayedRun
from vptz.core.errors import InputError
from vptz.core.results.record import ComponentRecord
from vptz.core.runtime.component_spec import OWN_CONTROLLER, ComponentSpec, PipelineSpec
from vptz.core.runtime.messages import LoadRequest, PipelineDescription, RunFailure
from vptz.core.runtime.parameters import Parameter
from vptz.core.runtime.tracker_runtime import SubprocessRuntime
from vptz.trackers import registry
from vptz.trackers.registry import get_default_pipeline

DEFAULT_TRACKER = "camshift"

ComponentRole = Literal["tracker", "controller"]
CodeKey = tuple[str, str]  # identifies a component's code, regardless of its parameter values


def parse_component(role: ComponentRole, text: str) -> ComponentSpec:
    """Parse a command-line name that must denote exactly one configuration."""
    parse = registry.parse_tracker_specs if role == "tracker" else registry.parse_controller_specs
    specs = parse(text)
    if len(specs) > 1:
        raise InputError(f"{text} is a parameter grid; give each parameter one value")
    return specs[0]


def find_component_class(path: Path, role: ComponentRole) -> str:
    """Return `file.py:Class` for the last class with the role's method. The file is not run."""
    method_name = "update" if role == "tracker" else "steer"
    try:
        nodes = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python ({error}); correct it") from None
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    if not classes:
        raise InputError(f"{path} has no class; write one with the methods start and {method_name}")
    candidates = [
        node
        for node in classes
        if any(getattr(member, "name", "") == method_name for member in node.body)
    ]
    return f"{path}:{(candidates or classes)[-1].name}"


def get_source_file(spec: ComponentSpec) -> str | None:
    module = spec.target.rpartition(":")[0]
    return module if module.endswith(".py") else None


def format_component(spec: ComponentSpec) -> str:
    """Return the command-line text of `spec`: its name, or label=name."""
    return spec.name if spec.label == spec.name else f"{spec.label}={spec.name}"


def get_run_pipeline(run: DebugRun) -> PipelineSpec:
    """Return the components that `run` used. Nothing is imported."""
    if isinstance(run, LiveRun):
        return run.simulation.pipeline
    assert isinstance(run, ReplayedRun)
    run_spec, controller = run.record.metadata.spec, None
    if run_spec.is_network_run:
        raise InputError(f"{run.tracker_label} is a network client; run it with `vptz serve`")
    if run.controller_label != OWN_CONTROLLER:
        controller = _resolve_stored_component("controller", run_spec.controller)
    return PipelineSpec(_resolve_stored_component("tracker", run_spec.tracker), controller)


def _resolve_stored_component(role: ComponentRole, stored: ComponentRecord) -> ComponentSpec:
    """Keep the stored label, be it a display label or a relative path to the same file."""
    spec = registry.restore_spec(role, stored.target, stored.arguments)
    for text in (stored.label, f"{stored.label}={spec.name}"):
        with suppress(InputError):
            labelled_spec = parse_component(role, text)
            if (labelled_spec.target, labelled_spec.arguments) == (spec.target, spec.arguments):
                return labelled_spec
    return spec


def _get_code_key(spec: ComponentSpec) -> CodeKey:
    # The `model` of detect may name a Python file.
    return spec.target, repr([spec.arguments.get(name) for name in ("target", "model")])


class ComponentSelection:
    """The tracker and controller of the next run.

    User code is never imported in the GUI process, so a child process reads its parameters.
    """

    def __init__(self) -> None:
        self.tracker = parse_component("tracker", DEFAULT_TRACKER)
        self.controller: ComponentSpec | None = (
            None  # None selects the default for the source and tracker
        )
        self.load_error: RunFailure | None = None
        self._trusted_code: set[CodeKey] = set()  # named or approved by the user
        self._parameters: dict[CodeKey, list[Parameter]] = {}
        self._requested_pipeline: PipelineSpec | None = None
        self._runtime: SubprocessRuntime | None = None

    @property
    def is_loading(self) -> bool:
        return self._runtime is not None

    @property
    def untrusted_specs(self) -> list[ComponentSpec]:
        """Components named only by a result file. They do not run before `mark_trusted`."""
        return [
            spec
            for spec in self._specs
            if _get_code_key(spec) not in self._trusted_code and not spec.has_known_inputs
        ]

    @property
    def _specs(self) -> list[ComponentSpec]:
        return list(filter(None, (self.tracker, self.controller)))

    def get_pipeline(self, is_flat: bool, is_streaming: bool = False) -> PipelineSpec:
        if self.untrusted_specs:
            raise InputError(
                f"{self.untrusted_specs[0].label} is untrusted code named by a result file; "
                "to run it, press Trust in the Tracker panel"
            )
        if self.controller:
            return PipelineSpec(self.tracker, self.controller)
        return get_default_pipeline(self.tracker, is_flat, is_streaming)

    def get_spec(self, role: ComponentRole) -> ComponentSpec | None:
        return self.tracker if role == "tracker" else self.controller

    def select_by_name(self, role: ComponentRole, text: str) -> None:
        """`text` is a command-line name. An empty controller name selects the default."""
        is_default = role == "controller" and not text.strip()
        self.set_spec(role, None if is_default else parse_component(role, text))

    def set_spec(self, role: ComponentRole, spec: ComponentSpec | None) -> None:
        setattr(self, role, spec)
        self.load_error = self._requested_pipeline = None
        if spec:
            self._trusted_code.add(_get_code_key(spec))

    def copy_from_run(self, run: DebugRun) -> None:
        if not run.has_tracker:
            return
        if isinstance(run, LiveRun):
            pipeline, is_flat = run.requested_pipeline, run.scenario.projection.is_flat
            is_streaming = run.episode.settings.profile.is_streaming
            is_default = pipeline == get_default_pipeline(pipeline.tracker, is_flat, is_streaming)
            self._replace_specs(pipeline.tracker, None if is_default else pipeline.controller)
            self.mark_trusted()
        else:
            pipeline = get_run_pipeline(run)
            self._replace_specs(pipeline.tracker, pipeline.controller)

    def mark_trusted(self) -> None:
        self._trusted_code |= {_get_code_key(spec) for spec in self._specs}

    def set_argument(self, role: ComponentRole, parameter: Parameter, value: Any) -> None:
        spec = self.get_spec(role)
        assert spec
        arguments = spec.arguments | {parameter.name: value}
        if value == parameter.default:
            del arguments[parameter.name]
        setattr(self, role, registry.replace_arguments(spec, arguments))

    def get_parameters(self, role: ComponentRole) -> list[Parameter] | None:
        """Return None, and start loading the parameters, if they are not cached."""
        spec = self.get_spec(role)
        if spec is None:
            return []
        parameters = self._parameters.get(_get_code_key(spec))
        if parameters is None:
            self._request_description()
            return None
        hidden_names = registry.get_hidden_parameters(spec)
        return [parameter for parameter in parameters if parameter.name not in hidden_names]

    def cache_description(self, description: PipelineDescription) -> None:
        pipeline = description.pipeline
        self._parameters[_get_code_key(pipeline.tracker)] = description.tracker_parameters
        if pipeline.controller:
            self._parameters[_get_code_key(pipeline.controller)] = description.controller_parameters
        if _get_code_key(pipeline.tracker) == _get_code_key(self.tracker):
            self.load_error = None

    def poll(self) -> None:
        if self._runtime and (reply := self._runtime.poll()):
            self.close()
            if isinstance(reply.result, PipelineDescription):
                self.cache_description(reply.result)
            elif isinstance(reply.result, RunFailure) and self._requested_pipeline:
                self.load_error = reply.result

    def close(self) -> None:
        if self._runtime:
            self._runtime.close()
        self._runtime = None

    def _replace_specs(self, tracker: ComponentSpec, controller: ComponentSpec | None) -> None:
        if (tracker, controller) != (self.tracker, self.controller):
            self.tracker, self.controller = tracker, controller
            self.load_error = self._requested_pipeline = None

    def _request_description(self) -> None:
        if self.untrusted_specs:
            return
        if (pipeline := self.get_pipeline(is_flat=True)) != self._requested_pipeline:
            self.close()
            self._requested_pipeline, self._runtime = pipeline, SubprocessRuntime(1, 1)
            self._runtime.submit_request(LoadRequest(pipeline, 0))
