"""The native scenario format: scenario.toml."""

from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vptz.core.datasets.frame_numbers import (
    CONSECUTIVE,
    NUMBERING_KEY,
    WITH_GAPS,
    infer_frame_numbering,
    reject_ambiguous_indices,
    remove_missing_frames,
)
from vptz.core.datasets.ground_truth_files import read_ground_truth
from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.projection_builder import list_tagged_options
from vptz.core.datasets.projection_options import (
    OPTION_NAMES,
    UNTAGGED_SPHERE,
    UNTAGGED_STEREO,
    merge_options,
    validate_options,
)
from vptz.core.datasets.scenario_builder import (
    HFOV_RANGE,
    ScenarioBuilder,
    ScenarioCandidate,
    collect_problems,
)
from vptz.core.errors import InputError
from vptz.core.ground_truth import is_span_list, parse_span_mask
from vptz.core.limits import FPS_RANGE
from vptz.core.scenario import SourceSpec
from vptz.core.text_files import read_toml, resolve_relative_path
from vptz.core.video.loader import open_frame_source

FILE_NAME = "scenario.toml"
PAPER_ATTRIBUTES = {"MB", "SC", "OPR", "FM", "CB", "IV", "LR", "OCC", "DIS", "AO"}
SCENARIO_KEYS = "video", "fps", "hfov", "sequences", *OPTION_NAMES
SEQUENCE_KEYS = "name", "truth", "attributes", "mask"
PROVENANCE_KEYS = "interpolated", "tracked", "absent"


def create_candidate(path: Path) -> ScenarioCandidate:
    reader = _ScenarioReader(path)
    scenario_path = path.parent if path.name.lower() == FILE_NAME else path.with_suffix("")
    return ScenarioCandidate(
        scenario_path.name, scenario_path, reader.open_frames, reader.add_sequences
    )


def read_options(path: Path) -> SourceSpec:
    """Return the projection options that the scenario file states or implies."""
    values = {key.lower(): value for key, value in read_toml(path).items()}
    options = _get_stated_options(values)
    if _is_annotated_without_tags(values):
        is_flat = str(options.get("projection")).strip().lower() == "flat"
        options |= UNTAGGED_STEREO | ({} if is_flat else UNTAGGED_SPHERE)
    try:
        return validate_options(SourceSpec(str(path), **options))
    except InputError as error:
        raise InputError(f"{path}: {str(error).replace('`', '')}") from None


def _get_stated_options(values: dict[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in OPTION_NAMES if values.get(name, "") != ""}


def _is_annotated_without_tags(values: dict[str, Any]) -> bool:
    """Whether the file has the editor's provenance keys, and only the options of version 0.4.0.

    That version ignored tags. Later editors state every option that a tag sets.
    """
    options, tables = _get_stated_options(values), values.get("sequences")
    projection = str(options.pop("projection", "flat")).strip().lower()
    if options or projection not in ("flat", "equirectangular") or not isinstance(tables, list):
        return False
    entries = (item for table in tables if isinstance(table, dict) for item in table.items())
    return any(key.lower() in PROVENANCE_KEYS and is_span_list(value) for key, value in entries)


@dataclass(frozen=True)
class GroundTruthListing:
    """What a scenario file states about a ground-truth file that it lists."""

    filled_by: tuple[str, ...]
    frame_numbering: str  # empty if it is not stated


def read_listing(scenario_file: Path, ground_truth_path: Path) -> GroundTruthListing | None:
    """Return None unless a sequence of `scenario_file` refers to `ground_truth_path`."""
    values = {key.lower(): value for key, value in read_toml(scenario_file).items()}
    tables = values.get("sequences", [])
    filled_by, is_listed = [], False
    for table in tables if isinstance(tables, list) else [tables]:
        keys = (
            {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
        )
        path = resolve_relative_path(scenario_file.parent, str(keys.get("truth", "")))
        with suppress(OSError, ValueError):  # another sequence's path is invalid
            if path.samefile(ground_truth_path):
                is_listed = True
                section = _TomlSection(str(scenario_file), table, SEQUENCE_KEYS)
                filled_by += section.get_string_list("filled_by")
    numbering = str(values.get(NUMBERING_KEY, "")).strip().lower()
    return GroundTruthListing(tuple(filled_by), numbering) if is_listed else None


class _TomlSection:
    """A TOML table with case-insensitive keys. `location` prefixes its error messages."""

    def __init__(self, location: str, table: Any, known_keys: tuple[str, ...]) -> None:
        self.location = location
        if not isinstance(table, dict):
            raise InputError(f"{location} is not a table; start each sequence with [[sequences]]")
        self.values = {key.lower(): value for key, value in table.items()}
        # Unknown keys are allowed, but a misspelt or misplaced known key would change results.
        for key in self.values.keys() - set(known_keys):
            cutoff = 0.65 if len(key) < 5 else 0.8
            if suggestions := get_close_matches(key[:100], known_keys, n=1, cutoff=cutoff):
                raise InputError(f"{location}: unknown key {key}; did you mean {suggestions[0]}?")
            if key in SCENARIO_KEYS:
                raise InputError(
                    f"{location}: {key} is a top-level key; put it above all [[sequences]]"
                )
            if key == "truth":
                raise InputError(f"{location}: truth is a sequence key; put [[sequences]] above it")

    def get_string(self, key: str, default: str | None = None) -> str:
        value = self.values.get(key, "")
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise InputError(f"{self.location}: {key} is not a string; put it in quotes")
        if text := self._validate_string(key, str(value)):
            return text
        if default is None:
            raise InputError(f'{self.location}: {key} is missing; add {key} = "..."')
        return default

    def get_string_list(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        strings = value.replace(",", " ").split() if isinstance(value, str) else value
        if not isinstance(strings, list) or not all(isinstance(string, str) for string in strings):
            raise InputError(
                f'{self.location}: {key} is not a list of strings; write it like ["OCC", "FM"]'
            )
        return [self._validate_string(key, string) for string in strings if string.strip()]

    def get_number(self, key: str, minimum: float, maximum: float) -> float | None:
        if key not in self.values:
            return None
        text = str(self.values[key])
        try:
            if minimum <= float(text) <= maximum:
                return float(text)
        except ValueError:
            pass
        raise InputError(
            f"{self.location}: {key} must be in [{minimum:g}, {maximum:g}], got {text[:30]}"
        )

    def _validate_string(self, key: str, text: str) -> str:
        if "\ufffd" in text:
            raise InputError(f"{self.location}: {key} is not in UTF-8; save the file as UTF-8")
        if any(character < " " for character in text.strip()):
            raise InputError(
                f"{self.location}: {key} has a control character; write \\ in a path as /"
            )
        return text.strip()


@dataclass
class _ScenarioReader:
    path: Path

    @cached_property
    def root(self) -> _TomlSection:
        return _TomlSection(str(self.path), read_toml(self.path), SCENARIO_KEYS)

    def open_frames(self, source_spec: SourceSpec) -> ScenarioBuilder:
        source_spec = merge_options(source_spec, read_options(self.path))
        fps = self.root.get_number("fps", *FPS_RANGE)
        hfov = self.root.get_number("hfov", *HFOV_RANGE)
        if hfov and "projection" not in self.root.values:
            raise InputError(f'{self.path}: hfov is for flat video; add projection = "flat"')
        video_path = resolve_relative_path(self.path.parent, self.root.get_string("video"))
        if not video_path.exists():
            raise InputError(f"{self.path}: its video {video_path} is missing; correct the path")
        if video_path.is_dir() and not (source_spec.fps or fps):
            raise InputError(f"{self.path}: a frame directory needs fps; add a line like fps = 30")
        frame_source = open_frame_source(
            video_path, source_spec.fps or fps, source_spec.stereo, source_spec.projection
        )
        builder = ScenarioBuilder(frame_source)
        if source_spec.projection == "flat":
            builder = ScenarioBuilder.from_flat_source(frame_source, source_spec.hfov or hfov)
        tagged_names = list_tagged_options(frame_source, builder.projection.is_flat)
        if tagged_names and _is_annotated_without_tags(self.root.values):
            builder.notes.append(
                f"the video's tags ({', '.join(tagged_names)}) are ignored, as by vptz 0.4.0, "
                f"whose editor saved {self.path.name}"
            )
        return replace(builder, source_spec=source_spec)

    def add_sequences(self, builder: ScenarioBuilder) -> None:
        numbering = self.root.get_string(NUMBERING_KEY, "").lower()
        if numbering not in ("", CONSECUTIVE, WITH_GAPS):
            raise InputError(
                f'{self.path}: {NUMBERING_KEY} must be "{CONSECUTIVE}" or "{WITH_GAPS}", '
                f"got {numbering[:30]!r}"
            )
        if numbering == CONSECUTIVE:
            builder.frame_source = remove_missing_frames(builder.frame_source)
        tables = self.root.values.get("sequences", [])
        index_tables: list[NumericTable] = []
        has_provenance = False  # only the annotation editor writes it, and with frame indices
        for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
            with collect_problems(builder.problems):
                section = _TomlSection(f"{self.path}, sequence {number}", table, SEQUENCE_KEYS)
                has_provenance |= any(key in section.values for key in PROVENANCE_KEYS)
                self._add_sequence(section, builder, index_tables)
        if not numbering:
            for table in index_tables:
                reject_ambiguous_indices(table, builder.frame_source, has_provenance)
            infer_frame_numbering(self.path, index_tables, builder)

    def _add_sequence(
        self, section: _TomlSection, builder: ScenarioBuilder, index_tables: list[NumericTable]
    ) -> None:
        ground_truth_path = resolve_relative_path(self.path.parent, section.get_string("truth"))
        name = section.get_string("name", ground_truth_path.stem)
        if name in builder.sequences:
            raise InputError(
                f"{section.location}: the name {name} is already used; choose a unique name"
            )
        mask_name = section.get_string("mask", "")
        mask = resolve_relative_path(self.path.parent, mask_name) if mask_name else None
        if mask and not mask.is_file():
            raise InputError(f"{section.location}: its mask {mask} is missing; correct the path")
        tags = section.get_string_list("attributes")
        codes = (tag.upper() if tag.upper() in PAPER_ATTRIBUTES else tag for tag in tags)
        attributes = tuple(dict.fromkeys(codes))
        filled_by = tuple(dict.fromkeys(section.get_string_list("filled_by")))
        if section.values.get("tracked") and not filled_by:
            builder.notes.append(f"some boxes of {name} were filled by an unrecorded tracker")
        sequences = read_ground_truth(ground_truth_path, builder, index_tables)
        if len(sequences) == 1 and "absent" in section.values:
            is_absent = parse_span_mask(section.values["absent"], builder.frame_count)
            sequences = [sequences[0].add_absent_frames(np.flatnonzero(is_absent))]
        for sequence in sequences:
            sequence_name = name if len(sequences) == 1 else f"{name}-{sequence.name}"
            category = section.get_string("category", sequence.category)
            sequence = replace(
                sequence, attributes=attributes, filled_by=filled_by, category=category
            )
            builder.add_sequence(replace(sequence, name=sequence_name, mask=mask or sequence.mask))
