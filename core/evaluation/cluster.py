"""Executes batches on a Dask cluster. Workers only read, and return results to the client."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

from vptz.core.errors import InputError
from vptz.core.evaluation.batch import BatchEvent, BatchFailed, BatchProgress, RunBatch
from vptz.core.evaluation.workers import BatchEventStream, run_on_workers

CONNECT_TIMEOUT = 10  # seconds


@contextlib.contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask; run: pip install 'dask[distributed]'") from None
    if address.startswith("tls://"):
        _validate_tls_config(address)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler at {address} accepted the connection ({error}); check the address "
            "and the TLS certificate, as in docs/cluster.md"
        ) from None
    with client:
        yield client


def _validate_tls_config(address: str) -> None:
    from distributed.security import Security

    try:
        ssl_context = Security().get_connection_args("client")["ssl_context"]
        cause = "none is configured"
    except OSError as error:
        ssl_context, cause = None, str(error)
    if ssl_context is None:
        raise InputError(
            f"{address} requires a client certificate ({cause}); set "
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, as in docs/cluster.md"
        )


def run_on_cluster(client: Any, batches: list[RunBatch], timeout: float) -> BatchEventStream:
    """Dask reschedules the batch of a worker that crashes."""
    from distributed import as_completed

    indices = {
        client.submit(_run_task, replace(batch, cores=1), timeout, Path.cwd(), pure=False): index
        for index, batch in enumerate(batches)
    }
    for future in as_completed(indices, loop=client.loop):
        index = indices.pop(future)
        try:
            events = future.result()
        except CancelledError:
            remedy = "restart it, and run the same command to resume"
            raise InputError(
                f"the Dask scheduler disconnected or cancelled the task; {remedy}"
            ) from None
        except Exception as error:  # the batch crashed its workers, or they lack vptz or OpenGL
            events = [BatchFailed(f"{batches[index].frame_source.path}, on the cluster: {error}")]
        for event in events:
            yield index, event


def _run_task(batch: RunBatch, timeout: float, directory: Path) -> list[BatchEvent]:
    """Use a subprocess, because Dask's threads cannot share OpenGL or be terminated."""
    with contextlib.suppress(OSError):
        fingerprint = batch.projection.extend_fingerprint(batch.frame_source.get_fingerprint())
        if fingerprint == batch.jobs[0].spec.footage_fingerprint:
            events = [event for _, event in run_on_workers([batch], 1, timeout, directory)]
            return [
                event for event in events[:-1] if not isinstance(event, BatchProgress)
            ] + events[-1:]
    raise InputError("the frame source is missing or differs on a worker; copy it to the same path")
