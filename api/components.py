"""Converts a caller's classes, functions and instances to component specs."""

import contextlib
import copy
import functools
import inspect
import itertools
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from vptz.arguments import to_list
from vptz.core.errors import InputError
from vptz.core.runtime import module_digests
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.runtime.object_state import StateHasher, hash_constructor
from vptz.core.runtime.parameters import inspect_parameters
from vptz.trackers.registry import apply_label

_registered_factories: dict[str, Callable[..., Any]] = {}  # for in-process runtimes
_uncopyable_instances: dict[int, "_SingleUseProxy"] = {}  # by the instance's id


@contextlib.contextmanager
def create_component_specs(
    components: Any, resolve_name: Callable[[str], list[ComponentSpec]], in_process: bool
) -> Iterator[list[ComponentSpec]]:
    """Yield specs for a name, class, factory or instance, a list of them, or a dict by label."""
    if isinstance(components, Mapping):
        entries = list(components.items())
    else:
        entries = [("", item) for item in to_list(components)]
    specs: list[ComponentSpec] = []
    with contextlib.ExitStack() as stack:
        for label, component in entries:
            if isinstance(component, str):
                resolved = resolve_name(component)
                specs += resolved if label == "" else apply_label(resolved, str(label))
                continue
            definition = _get_definition(component)
            used_labels = {spec.label for spec in specs}
            label = _make_unique_label(str(label) or _format_label(component), used_labels)
            if in_process:
                pickled = stack.enter_context(_register_factory(component, label))
            else:
                pickled = _serialize_component(component, label)
            keywords = getattr(component, "keywords", {})
            arguments = {"seed": keywords["seed"]} if "seed" in keywords else {}
            target = f"{definition.__module__}:{definition.__name__}"
            hasher = StateHasher()
            spec = ComponentSpec(
                label,
                target,
                arguments,
                pickled,
                state_digest=hasher.hash_value(component),
                constructor_digest=hash_constructor(definition) if _is_instance(component) else "",
                input_paths=tuple(sorted(hasher.paths)),
            )
            specs.append(spec)
        yield specs


def _is_instance(component: Any) -> bool:
    """Distinguish an instance from a factory. A neural network instance is callable too."""
    has_interface = hasattr(component, "update") or hasattr(component, "steer")
    return not inspect.isclass(component) and (has_interface or not callable(component))


def _create_factory(component: Any, copy_instance: Callable[[Any], Any]) -> Callable[..., Any]:
    factory = (lambda: copy_instance(component)) if _is_instance(component) else component
    definition = _get_definition(component)
    if not (_has_got10k_interface(definition) or inspect.isroutine(definition)):
        return factory

    @functools.wraps(factory, updated=())  # exposes its parameters, including `seed`
    def build_and_adapt(**arguments: Any) -> Any:
        instance = factory(**arguments)
        if not _has_got10k_interface(instance):
            return instance
        from vptz.trackers.adapters.got10k import Got10k

        return Got10k(lambda: instance)

    return build_and_adapt


def _has_got10k_interface(tracker: Any) -> bool:
    return hasattr(tracker, "init") and not hasattr(tracker, "start")


def _get_definition(component: Any) -> Any:
    """Return the class or function that defines `component`."""
    if isinstance(component, functools.partial):
        return _get_definition(component.func)
    is_definition = inspect.isclass(component) or inspect.isroutine(component)
    return component if is_definition else type(component)


def _format_label(component: Any) -> str:
    """Format a label such as Mine(rate=0.1), with the scalar parameters that are not default."""
    definition, values = _get_definition(component), getattr(component, "keywords", {})
    # A constructor that is written in C has no signature.
    if _is_instance(component) and inspect.isfunction(definition.__init__):
        values = {
            item.name: value
            for item in inspect_parameters(definition)
            if isinstance(value := getattr(component, item.name, None), int | float | str)
            and value != item.default
        }
    scalars = {k: v for k, v in values.items() if isinstance(v, int | float | str)}
    assignments = ", ".join(f"{name}={value}" for name, value in sorted(scalars.items()))
    return f"{definition.__name__}({assignments})" if assignments else definition.__name__


def _make_unique_label(label: str, used_labels: set[str]) -> str:
    numbered = (f"{label} ({number})" for number in itertools.count(2))
    return next(name for name in itertools.chain([label], numbered) if name not in used_labels)


class _DeferredCall:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple:
        return self._call


def _serialize_component(component: Any, label: str) -> bytes:
    """Each runtime unpickles its own copy, so that runs share no instance state."""
    module = sys.modules.get(_get_definition(component).__module__)
    with contextlib.ExitStack() as stack:
        if module and not _is_importable(module.__name__):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            payload = cloudpickle.dumps(component)
        except Exception as error:
            raise InputError(
                f"{label} cannot be pickled for its subprocess ({error}); pass a class or a "
                "function that constructs it, or use in_process=True"
            ) from None
    script = getattr(sys.modules["__main__"], "__file__", "__main__.py")  # a notebook has none
    caller_file = Path(script).absolute().with_name("__main__.py")
    return pickle.dumps(_DeferredCall(_deserialize_factory, payload, caller_file))


def _deserialize_factory(payload: bytes, caller_file: Path) -> Callable[..., Any]:
    # This tracks the modules that are imported from the caller's directory.
    module_digests.register_source_file(caller_file)
    return _create_factory(pickle.loads(payload), lambda component: component)


def _is_importable(module: str) -> bool:
    """Return whether a new process could import `module`."""
    return any(finder.find_spec(module.partition(".")[0], None) for finder in sys.meta_path)


@contextlib.contextmanager
def _register_factory(component: Any, label: str) -> Iterator[bytes]:
    """Yield a pickled reference. Pickling a class by value would detach it from its globals."""
    key = secrets.token_hex(8)
    copy_instance = functools.partial(_copy_instance, label=label)
    _registered_factories[key] = _create_factory(component, copy_instance)
    try:
        yield pickle.dumps(_DeferredCall(_get_registered_factory, key))
    finally:
        del _registered_factories[key]
        _uncopyable_instances.pop(id(component), None)


def _get_registered_factory(key: str) -> Callable[..., Any]:
    return _registered_factories[key]


class _SingleUseProxy:
    """Delegates to an instance that cannot be copied, and records whether a run has started it."""

    def __init__(self, instance: Any) -> None:
        self._instance = instance
        self._is_started = False

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._instance, name)
        if name not in ("start", "init") or not callable(attribute):  # got10k's name is `init`
            return attribute

        def start(*arguments: Any) -> Any:
            self._is_started = True
            return attribute(*arguments)

        return start


def _copy_instance(instance: Any, label: str) -> Any:
    """Return a deep copy. An instance that cannot be copied is valid for one run only."""
    try:
        return copy.deepcopy(instance)
    except Exception as error:  # it holds a lock, a socket or an OpenCV object
        proxy = _uncopyable_instances.setdefault(id(instance), _SingleUseProxy(instance))
        if proxy._is_started:
            raise InputError(
                f"{label} cannot be copied ({error}), so it would keep the state of an earlier "
                "run; pass a class or a function that constructs it"
            ) from None
        return proxy
