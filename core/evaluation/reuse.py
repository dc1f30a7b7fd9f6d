"""The policy for reusing stored runs.

A built-in tracker's inputs are all known, so its runs are reused while those are unchanged. User
code can read anything, so its runs are reused only to resume an interrupted sweep, or on request.
"""

import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from typing import Literal

from vptz.core.results.provenance import MAX_DIRECTORY_ENTRIES
from vptz.core.results.record import RunMetadata, RunSpec
from vptz.core.results.run_files import has_valid_checksum
from vptz.core.results.store import ResultStore
from vptz.core.runtime.module_digests import hash_file
from vptz.core.versions import get_library_versions

logger = logging.getLogger(__name__)

ReusePolicy = Literal["none", "default", "all"]

# The fields of RunSpec that do not affect a run's result.
_DESCRIPTIVE_FIELDS = {
    "source_spec",
    "name_in_source",
    "attributes",
    "source_notes",
    "unranked_reason",
    "sweep_id",
}


class RunCache:
    """The stored runs of a result directory, as candidates for reuse."""

    def __init__(self, store: ResultStore, runs: list[RunMetadata], policy: ReusePolicy) -> None:
        self._store = store
        self._policy = policy
        self._runs = {} if policy == "none" else {metadata.run_id: metadata for metadata in runs}
        self._hash_file = cache(hash_file)
        self.resumed_count = 0  # runs of user code that were reused to resume a sweep

    def find_run(
        self,
        spec: RunSpec,
        code_digests: dict[str, str],
        is_built_in: bool,
        runtime_versions: dict[str, str],
    ) -> RunMetadata | None:
        """Return the stored run for `spec` if the policy allows its reuse.

        `code_digests` has the digests of the modules that the tracker imports now.
        """
        metadata = self._runs.get(spec.id)
        if metadata is None:
            logger.debug("not reusing %s: no candidate with policy %r", spec.id, self._policy)
            return None
        is_trusted = is_built_in or self._policy == "all"
        if not (is_trusted or metadata.spec.sweep_id == spec.sweep_id):
            logger.debug("not reusing %s: it ran user code in another sweep", spec.id)
            return None
        if reason := next(
            self._iter_stale_reasons(metadata, spec, code_digests, runtime_versions), None
        ):
            logger.debug("not reusing %s: %s", spec.id, reason)
            return None
        self.resumed_count += not is_trusted
        spec = replace(spec, sweep_id=metadata.spec.sweep_id)
        if metadata.spec != spec:
            metadata = replace(metadata, spec=spec)
            self._store.update_metadata(metadata)
        return metadata

    def _iter_stale_reasons(
        self,
        metadata: RunMetadata,
        spec: RunSpec,
        code_digests: dict[str, str],
        runtime_versions: dict[str, str],
    ) -> Iterator[str]:
        """Yield nothing if the run succeeded, its files are intact and no known input changed."""
        if metadata.status != "ok":
            yield "it failed"
        for field in fields(spec):
            is_changed = getattr(metadata.spec, field.name) != getattr(spec, field.name)
            if is_changed and field.name not in _DESCRIPTIVE_FIELDS:
                yield f"`{field.name}` changed"
        for path, digest in (spec.tracker.input_files | spec.controller.input_files).items():
            if not digest:
                yield f"{path} is unreadable or has more than {MAX_DIRECTORY_ENTRIES:,} entries"
        if metadata.versions != runtime_versions | get_library_versions():
            yield "the version of a library or a model changed"
        for file in code_digests.keys() - metadata.code_digests.keys():
            yield f"{file} is a new import"
        for file, digest in metadata.code_digests.items():
            if self._hash_file(file) != digest:
                yield f"{file} changed"
        directory = self._store.get_run_directory(metadata.run_id)
        if not has_valid_checksum(directory):
            yield "run.json does not match its checksum"
        for name in ("steps.csv", "poses.csv"):
            if hash_file(directory / name) != metadata.table_digests.get(name):
                yield f"{name} does not match its checksum"
