"""Support for trackers that run a neural network. It imports no inference library itself."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.runtime.parameters import inspect_parameters

_INFERENCE_LIBRARIES = "torch", "transformers", "onnxruntime", "tensorflow", "jax"


def preload_model(factory: Callable[..., Any], spec: ComponentSpec) -> None:
    """Call the class's optional `preload_model`, with the model arguments that it declares."""
    if callable(preload := getattr(factory, "preload_model", None)):
        names = {parameter.name for parameter in inspect_parameters(preload)}
        preload(**{name: value for name, value in spec.model_arguments.items() if name in names})


def get_versions(tracker: Any) -> dict[str, str]:
    """Return the imported inference libraries' versions, and the tracker's `runtime_versions`."""
    versions = {
        name: getattr(sys.modules.get(name), "__version__", None) for name in _INFERENCE_LIBRARIES
    }
    if isinstance(declared := getattr(tracker, "runtime_versions", None), Mapping):
        versions.update(declared)
    return {str(name): str(version) for name, version in versions.items() if version}


def synchronize_gpu() -> None:
    """Wait for PyTorch's queued CUDA kernels, so that the call that launched them is charged."""
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        cuda.synchronize()
