"""Locates and downloads Hugging Face models. Only JSON and safetensors files are fetched."""

import re
from pathlib import Path
from typing import NamedTuple

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.runtime.module_digests import hash_file
from vptz.trackers.learned.libraries import import_library

SAM2_MODEL = "facebook/sam2.1-hiera-tiny"
DETR_MODEL = "facebook/detr-resnet-50"
DEFAULT_MODELS = {"sam2": SAM2_MODEL, "detect": DETR_MODEL}  # by tracker
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = "config.json", "preprocessor_config.json", WEIGHTS_FILE
MAX_ETAG_TIMEOUT = 86_400  # seconds

_NAME_PATTERN = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*))?", re.ASCII)


class PinnedModel(NamedTuple):
    revision: str
    size: int  # of the weights, in bytes
    sha256: str  # of the weights


PINNED_MODELS = {
    SAM2_MODEL: PinnedModel(
        "de431c4043854a71d8101e17995dfe596bf101a5",
        155_908_064,
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
    DETR_MODEL: PinnedModel(
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        166_587_896,
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
}


class LocalModel(NamedTuple):
    directory: Path
    versions: dict[str, str]  # identifies the weights in a stored run


def is_hub_name(name: str) -> bool:
    """Return whether `name` has the form owner/name or owner/name@revision."""
    return bool(_NAME_PATTERN.fullmatch(name))


def resolve_model(model: str) -> LocalModel:
    """Return the directory `model`, or else the cached model of that name, after any download."""
    if (directory := get_absolute_path(model)).is_dir():
        if missing := [file for file in MODEL_FILES if not (directory / file).is_file()]:
            raise InputError(
                f"{directory} has no {' or '.join(missing)}; write the model and its image "
                "processor there with save_pretrained"
            )
        return LocalModel(directory, {model: f"sha256:{hash_file(directory / WEIGHTS_FILE)}"})
    if not is_hub_name(model):
        raise InputError(f"model {model!r} does not exist; use a path or a Hugging Face owner/name")
    directory = find_cached_model(model) or download_model(model)
    digest = hash_file(directory / WEIGHTS_FILE)
    if model in PINNED_MODELS and digest != PINNED_MODELS[model].sha256:
        raise InputError(
            f"{directory / WEIGHTS_FILE} does not match its checksum; "
            f"run `vptz models download {model}`"
        )
    return LocalModel(directory, {_split_name(model)[0]: f"{directory.name} sha256:{digest}"})


def find_cached_model(name: str) -> Path | None:
    """Return the model's directory in the Hugging Face cache, without a network request."""
    hub, (repository, revision) = import_library("huggingface_hub"), _split_name(name)
    try:
        paths = [hub.try_to_load_from_cache(repository, f, revision=revision) for f in MODEL_FILES]
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    return Path(paths[0]).parent if all(isinstance(path, str) for path in paths) else None


def is_pinned_model_cached(name: str) -> bool:
    directory = find_cached_model(name)
    return bool(directory and hash_file(directory / WEIGHTS_FILE) == PINNED_MODELS[name].sha256)


def download_model(name: str) -> Path:
    """Download what is missing or corrupt, verify the weights, and return the directory."""
    hub, (repository, revision) = import_library("huggingface_hub"), _split_name(name)
    # A very large HF_HUB_ETAG_TIMEOUT, as set for slow mirrors, overflows a poll call.
    constants = import_library("huggingface_hub.constants")
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_ETAG_TIMEOUT)
    try:
        *_, weights = [hub.hf_hub_download(repository, f, revision=revision) for f in MODEL_FILES]
        directory = Path(weights).parent
        if name in PINNED_MODELS:
            expected_digest = PINNED_MODELS[name].sha256
        else:  # the Hub's ETag of a large file is its SHA-256
            url = hub.hf_hub_url(repository, WEIGHTS_FILE, revision=directory.name)
            expected_digest = hub.get_hf_file_metadata(url).etag
        if hash_file(weights) != expected_digest:
            hub.hf_hub_download(repository, WEIGHTS_FILE, revision=revision, force_download=True)
    except Exception as error:  # the client also raises the exceptions of its HTTP library
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"cannot download {name} from Hugging Face ({cause}); check the network, and that a "
            f"model of that name has {', '.join(MODEL_FILES)}"
        ) from None
    finally:
        hub.close_session()  # a process with an open socket is not forked
    if hash_file(weights) != expected_digest:
        Path(weights).resolve().unlink()
        raise InputError(
            f"{name}: {WEIGHTS_FILE} does not have the SHA-256 checksum {expected_digest}, and "
            "was discarded; try again"
        )
    return directory


def _split_name(name: str) -> tuple[str, str]:
    repository, _, revision = name.partition("@")
    return repository, revision or (
        PINNED_MODELS[name].revision if name in PINNED_MODELS else "main"
    )
