"""Downloads of published model files into the cache, verified by SHA-256."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vptz.core.errors import InputError
from vptz.core.files import get_cache_directory, replace_atomically
from vptz.core.runtime.module_digests import hash_file

SOCKET_TIMEOUT = 30.0  # seconds
CHUNK_SIZE = 2**18  # bytes


class PublishedFile(NamedTuple):
    name: str  # in the cache
    url: str
    size: int  # bytes
    sha256: str

    @property
    def cache_path(self) -> Path:
        return get_model_directory() / self.name

    def is_cached(self) -> bool:
        return hash_file(self.cache_path) == self.sha256


def get_model_directory() -> Path:
    return get_cache_directory() / "models"


def download_file(file: PublishedFile, on_chunk: Callable[[int], None] = lambda _: None) -> None:
    """Write `file.cache_path` only if the checksum matches. `on_chunk` receives byte counts."""
    import http.client
    import urllib.request

    file.cache_path.parent.mkdir(parents=True, exist_ok=True)
    digest, byte_count = hashlib.sha256(), 0
    with replace_atomically(file.cache_path) as temporary_path:
        try:
            with (
                urllib.request.urlopen(file.url, timeout=SOCKET_TIMEOUT) as response,
                temporary_path.open("wb") as output,
            ):
                while byte_count <= file.size and (chunk := response.read(CHUNK_SIZE)):
                    byte_count += output.write(chunk)
                    digest.update(chunk)
                    on_chunk(len(chunk))
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"cannot download {file.url} ({error}); check the network and the disk, or copy "
                f"the file to {file.cache_path}"
            ) from None
        if digest.hexdigest() != file.sha256:
            raise InputError(
                f"{file.url}: the download does not have the SHA-256 checksum {file.sha256}, and "
                "was discarded; try again"
            )
