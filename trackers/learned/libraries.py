"""Imports the libraries of the `learned` extra, and selects a PyTorch device."""

import importlib
import os
import re
from typing import Annotated, Any

from vptz.core.errors import InputError

Device = Annotated[str, "auto (CUDA if available), cpu, cuda, cuda:N or mps"]

_DEFAULT_ENVIRONMENT = {
    # These features start threads, which break the one-thread rule and prevent forking.
    "HF_DEACTIVATE_ASYNC_LOAD": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",  # the published configurations use deprecated keys
}


def import_library(name: str) -> Any:
    for variable, value in _DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; in the vptz checkout, run: pip install '.[learned]'"
        ) from None


def validate_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d)?", name):
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, got {name!r}")


def select_torch_device(name: str) -> Any:
    """This may initialise CUDA, after which the process cannot be forked."""
    validate_device(name)
    torch = import_library("torch")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if (device.index or 0) >= getattr(torch, device.type).device_count():
        raise InputError(f"PyTorch {torch.__version__} has no device {name}; use device=cpu")
    return device


def describe_torch_device(device: Any) -> str:
    return (
        import_library("torch").cuda.get_device_name(device)
        if device.type == "cuda"
        else device.type
    )


def load_pretrained(model_class: Any, name: str, source: Any, **options: Any) -> Any:
    """Load a transformers model on the CPU. `source` is a directory, or None with `state_dict`."""
    transformers = import_library("transformers")
    transformers.logging.disable_progress_bar()
    network, report = model_class.from_pretrained(
        source,
        dtype=import_library("torch").float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):  # transformers gives them random values
        raise InputError(
            f"{name} lacks {len(missing)} weights of {type(network).__name__}, such as "
            f"{missing[0]}; use a checkpoint of that architecture"
        )
    return network.eval().requires_grad_(False)


def load_config(name: str, directory: Any) -> Any:
    try:
        auto_config = import_library("transformers").AutoConfig
        return auto_config.from_pretrained(directory, trust_remote_code=False)
    except (OSError, ValueError):
        raise InputError(
            f"{name}: config.json is invalid, or needs code that is not in transformers; vptz "
            "never runs a model's own code, so upgrade transformers or use another model"
        ) from None
