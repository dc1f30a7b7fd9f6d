"""Unique names for scenarios, trackers and controllers within one result directory.

A run's ID is derived from names, and a run replaces the stored run with the same ID. That is
correct for a new version of the same input. A different input with the same name gets a numeric
suffix, as in "clip (2)".
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vptz.core.results.record import ComponentRecord, RunSpec
from vptz.core.scenario import SourceSpec


@dataclass(frozen=True)
class ScenarioIdentity:
    """The location and the content of a scenario, or of the sequences that were run."""

    source_spec: SourceSpec
    name_in_source: str
    footage_fingerprint: str
    ground_truth_fingerprints: dict[str, str]  # by sequence name

    @property
    def location(self) -> tuple[SourceSpec, str]:
        return self.source_spec, self.name_in_source

    @classmethod
    def from_spec(cls, spec: RunSpec) -> "ScenarioIdentity":
        fingerprints = {spec.sequence: spec.ground_truth_fingerprint}
        return cls(spec.source_spec, spec.name_in_source, spec.footage_fingerprint, fingerprints)


class NameRegistry:
    """Maps each name in use to the inputs that hold it."""

    def __init__(self, stored_specs: Iterable[RunSpec] = ()) -> None:
        # The holders of each name are keyed by their repr, to drop duplicates.
        self._scenarios: dict[str, dict[str, ScenarioIdentity]] = defaultdict(dict)
        self._components: dict[tuple[str, str], dict[str, ComponentRecord]] = defaultdict(dict)
        for spec in stored_specs:
            self.add_scenario(spec.scenario, ScenarioIdentity.from_spec(spec))
            self.add_component("tracker", spec.tracker)
            self.add_component("controller", spec.controller)

    def add_scenario(self, name: str, identity: ScenarioIdentity) -> None:
        self._scenarios[name][repr(identity)] = identity

    def add_component(self, role: str, component: ComponentRecord) -> None:
        self._components[role, component.label][repr(component)] = component

    def assign_scenario_name(
        self, name: str, identity: ScenarioIdentity, excluded: Container[str] = ()
    ) -> str:
        """Return `name`, with a suffix if a different scenario holds it, and reserve the result."""

        def is_own(candidate: str) -> bool:
            holders = self._scenarios[candidate].values()
            return candidate not in excluded and _is_held_by_location(holders, identity)

        def is_available(candidate: str) -> bool:
            holders = self._scenarios[candidate].values()
            return candidate not in excluded and all(_is_copy(held, identity) for held in holders)

        name = _choose_name(name, list(self._scenarios), is_own, is_available)
        self.add_scenario(name, identity)
        return name

    def assign_label(self, role: str, component: ComponentRecord) -> ComponentRecord:
        """Return `component`, relabelled if a different one holds its label, and reserve that."""

        def is_own(candidate: str) -> bool:
            return any(
                (held.source_file, held.state_digest)
                == (component.source_file, component.state_digest)
                and _is_same_component(held, component)
                for held in self._components[role, candidate].values()
            )

        def is_available(candidate: str) -> bool:
            holders = self._components[role, candidate].values()
            if any(_has_different_state(held, component) for held in holders):
                return False
            return not holders or any(_is_same_component(held, component) for held in holders)

        labels = [label for held_role, label in self._components if held_role == role]
        label = _choose_name(component.label, labels, is_own, is_available)
        component = replace(component, label=label)
        self.add_component(role, component)
        return component

    def assign_names(self, spec: RunSpec) -> RunSpec:
        return replace(
            spec,
            scenario=self.assign_scenario_name(spec.scenario, ScenarioIdentity.from_spec(spec)),
            tracker=self.assign_label("tracker", spec.tracker),
            controller=self.assign_label("controller", spec.controller),
        )


def _choose_name(
    name: str,
    used_names: list[str],
    is_own: Callable[[str], bool],
    is_available: Callable[[str], bool],
) -> str:
    """Return the variant of `name` that this input already holds, or the first available one."""
    prefix = f"{name} ("
    variants = sorted(
        used
        for used in used_names
        if used == name or (used.startswith(prefix) and used[len(prefix) : -1].isdigit())
    )
    candidates = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(itertools.chain(filter(is_own, variants), filter(is_available, candidates)))


def _is_held_by_location(holders: Collection[ScenarioIdentity], new: ScenarioIdentity) -> bool:
    """True if `new`'s location holds the name, and no existing copy that shares it has diverged."""
    copies = [held for held in holders if held.location != new.location]
    return len(copies) < len(holders) and not any(
        _has_different_content(held, new) and _has_existing_files(held.source_spec)
        for held in copies
    )


def _is_copy(held: ScenarioIdentity, new: ScenarioIdentity) -> bool:
    """True if `new` has equal content in all of `held`'s sequences, or if `held` was moved."""
    if _has_different_content(held, new):
        return False
    is_compared = held.ground_truth_fingerprints.keys() <= new.ground_truth_fingerprints.keys()
    return is_compared or not _has_existing_files(held.source_spec)


def _has_different_content(held: ScenarioIdentity, new: ScenarioIdentity) -> bool:
    return held.footage_fingerprint != new.footage_fingerprint or any(
        new.ground_truth_fingerprints.get(sequence, fingerprint) != fingerprint
        for sequence, fingerprint in held.ground_truth_fingerprints.items()
    )


def _has_existing_files(source_spec: SourceSpec) -> bool:
    source = Path(source_spec.source)
    is_frame_pattern = "%" in source.name or "*" in source.name
    paths = [source.parent if is_frame_pattern else source, source_spec.ground_truth]
    return all(map(os.path.exists, filter(None, paths)))


def _has_different_state(held: ComponentRecord, new: ComponentRecord) -> bool:
    """An edited constructor explains a different state. Version 0.4.0 did not record the state."""
    return (
        bool(held.state_digest and new.state_digest)
        and held.state_digest != new.state_digest
        and (
            held.constructor_digest == new.constructor_digest
            or not (held.constructor_digest and new.constructor_digest)
        )
    )


def _is_same_component(held: ComponentRecord, new: ComponentRecord) -> bool:
    """True for the same class and arguments, whose files are at the same paths or were moved."""
    if (held.class_name, held.parameters) != (new.class_name, new.parameters):
        return False
    if held.source_file and new.source_file and held.source_file != new.source_file:
        digest = new.input_files.get(new.source_file)
        if Path(held.source_file).exists() or held.input_files.get(held.source_file) != digest:
            return False
    # A relative path in an argument names another file from another working directory.
    argument_files = held.input_files.keys() - {held.source_file}
    return not any(Path(file).exists() for file in argument_files - new.input_files.keys())
