"""Select sequences by name and attribute, and describe one run to execute."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_RUNS
from vptz.core.results.record import RunSpec
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode


@dataclass(frozen=True)
class RunJob:
    spec: RunSpec
    pipeline: PipelineSpec
    episode: Episode

    @property
    def frame_count(self) -> int:
        return self.episode.last_frame - self.episode.initial_state.frame + 1


def check_run_count(run_count: int) -> None:
    if run_count > MAX_RUNS:
        raise InputError(f"a sweep can have at most {MAX_RUNS:,} runs, got {run_count:,}; split it")


def select_sequences(
    scenarios: list[Scenario], patterns: Iterable[str], attributes: Iterable[str]
) -> list[tuple[Scenario, list[TargetSequence]]]:
    """Return the sequences that match one of `patterns` and have one of `attributes`.

    A pattern is `name` or `scenario/name`, and may contain *.
    """
    candidates = [(scenario, sequence) for scenario in scenarios for sequence in scenario.sequences]
    if not candidates:
        raise InputError(
            f"{scenarios[0].source_spec.source} has no sequences; give ground truth with `truth`, "
            "or annotate it in `vptz view`"
        )
    matching = {pair for pattern in patterns for pair in _match_pattern(candidates, pattern)}
    required = {attribute.upper() for attribute in attributes}
    selection = [
        (scenario, sequence)
        for scenario, sequence in candidates
        if (not matching or (scenario, sequence) in matching)
        and (not required or required & {attribute.upper() for attribute in sequence.attributes})
    ]
    if not selection:
        attribute_list = ", ".join(sorted(required))
        raise InputError(
            f"no selected sequence has the attribute {attribute_list}; `vptz info` lists them"
        )
    groups = itertools.groupby(selection, key=lambda pair: pair[0])
    return [(scenario, [sequence for _, sequence in pairs]) for scenario, pairs in groups]


def _match_pattern(
    candidates: list[tuple[Scenario, TargetSequence]], pattern: str
) -> list[tuple[Scenario, TargetSequence]]:
    for matches in (str.__eq__, fnmatchcase):
        matching = [
            (scenario, sequence)
            for scenario, sequence in candidates
            if matches(sequence.name, pattern)
            or matches(f"{scenario.name}/{sequence.name}", pattern)
        ]
        if matching:
            return matching
    names = [sequence.name for _, sequence in candidates]
    name_list = ", ".join(names[:12]) + (", ... (`vptz info` lists them)" if names[12:] else "")
    raise InputError(f"no sequence is called {pattern}; choose from {name_list}")
