"""The `vptz models` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

from vptz.app.cli import options
from vptz.core.errors import InputError
from vptz.core.text_format import align_columns


def create_command_group() -> Typer:
    group = Typer(
        description="List and download the models of the learned trackers.", rich_markup_mode=None
    )
    group.command("list")(list_models)
    group.command("download")(download_models)
    return group


def list_models(as_json: options.AsJson = False) -> None:
    """List the models, and whether each is in the cache."""
    import json

    entries = [_describe_model(name) for name in _list_model_names()]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    rows = [
        (entry["name"], f"{entry['bytes'] / 1e6:.1f} MB", entry["status"], entry["source"])
        for entry in entries
    ]
    print(*align_columns([("name", "size", "status", "source"), *rows]), sep="\n")


def download_models(
    names: Annotated[
        list[str],
        Argument(
            help="A name from `vptz models list`, or a Hugging Face model's owner/name.",
            metavar="NAME...",
        ),
    ],
) -> None:
    """Download models into the cache, and verify their checksums.

    The trackers then find them without a parameter. A valid file is not downloaded again.
    """
    from vptz.trackers.adapters.opencv_models import MODELS
    from vptz.trackers.learned import hub

    for name in [_resolve_model_name(name) for name in names]:
        if (opencv_name := name.removeprefix("opencv:")) in MODELS:
            directory = _download_opencv_model(opencv_name)
        else:
            directory = hub.download_model(hub.DEFAULT_MODELS.get(name, name))
        print(f"{name}: verified in {directory}")


def _list_model_names() -> list[str]:
    from vptz.trackers.adapters.opencv_models import MODELS
    from vptz.trackers.learned.hub import DEFAULT_MODELS

    return [*DEFAULT_MODELS, *(f"opencv:{name}" for name in MODELS)]


def _resolve_model_name(text: str) -> str:
    from vptz.trackers.learned.hub import is_hub_name

    names = _list_model_names()
    for name in names:
        if text.lower() in (name.lower(), name.lower().removeprefix("opencv:")):
            return name
    if is_hub_name(text):
        return text
    raise InputError(
        f"unknown model {text!r}; use one of {', '.join(names)}, or a Hugging Face owner/name"
    )


def _describe_model(name: str) -> dict[str, Any]:
    from vptz.trackers.adapters.opencv_models import MODELS, REPOSITORIES
    from vptz.trackers.learned import hub

    if model := hub.DEFAULT_MODELS.get(name):
        size, source = hub.PINNED_MODELS[model].size, f"https://huggingface.co/{model}"
        try:
            status = "cached" if hub.is_pinned_model_cached(model) else "not cached"
        except InputError:
            status = "needs the learned extra"
    else:
        opencv_name = name.removeprefix("opencv:")
        files = MODELS[opencv_name].values()
        size, source = sum(file.size for file in files), REPOSITORIES[opencv_name]
        status = "cached" if all(file.is_cached() for file in files) else "not cached"
    return {"name": name, "bytes": size, "status": status, "source": source}


def _download_opencv_model(name: str) -> Path:
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from vptz.trackers.adapters.opencv_models import MODELS
    from vptz.trackers.learned.downloads import download_file, get_model_directory

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for file in MODELS[name].values():
            if not file.is_cached():
                task = progress.add_task(file.name, total=file.size)
                download_file(file, partial(progress.advance, task))
    return get_model_directory()
