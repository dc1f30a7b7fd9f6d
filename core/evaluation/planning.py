"""Expand sources and an experiment into the jobs of a sweep."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.journal import JournalEntry
from vptz.core.evaluation.probe import ProbeResult, probe_pipeline
from vptz.core.evaluation.scheduler import SweepResult
from vptz.core.evaluation.selection import RunJob, check_run_count, select_sequences
from vptz.core.ground_truth import TargetSequence
from vptz.core.progress import ProgressCallback
from vptz.core.results.naming import NameRegistry, ScenarioIdentity
from vptz.core.results.provenance import hash_file_stats, hash_simulator_source, list_distributions
from vptz.core.results.record import ComponentRecord, RunSpec, describe_components
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunSettings


@dataclass
class PipelinePlan:
    """A tracker and its controller, as they are built and as they are recorded."""

    probe: ProbeResult
    tracker: ComponentRecord
    controller: ComponentRecord


class SweepPlan:
    """All runs of a sweep. The jobs are generated on demand, since there may be a million."""

    def __init__(
        self,
        sources: Sequence[SourceSpec | Scenario],
        experiment: Experiment,
        runtime_factory: RuntimeFactory,
        result: SweepResult,
        report_progress: ProgressCallback,
    ) -> None:
        """Open the sources and validate the experiment. Notes and problems go into `result`."""
        self._experiment, self._in_process = experiment, runtime_factory.in_process
        self._sequences = _select_scored_sequences(sources, experiment, result, report_progress)
        self._names = {scenario: scenario.name for scenario in self._sequences}
        check_run_count(sum(map(len, self._sequences.values())) * experiment.runs_per_sequence)
        self._pipelines = {
            is_flat: _probe_pipelines(
                experiment.list_pipelines(is_flat), experiment.options.seed, runtime_factory
            )
            for is_flat in {scenario.projection.is_flat for scenario in self._sequences}
        }
        self._variants = {
            scenario: [
                (pipeline, settings)
                for pipeline in self._pipelines[scenario.projection.is_flat]
                for settings in experiment.list_settings(
                    scenario.projection, pipeline.probe.pipeline
                )
            ]
            for scenario in self._sequences
        }
        self.run_count = experiment.repeat * sum(
            len(sequences) * len(self._variants[scenario])
            for scenario, sequences in self._sequences.items()
        )

    @property
    def probes(self) -> list[ProbeResult]:
        return [pipeline.probe for pipelines in self._pipelines.values() for pipeline in pipelines]

    def describe_command(self) -> str:
        """Return text that is equal for equal sweeps in the same directory and environment."""
        runs = [
            (
                scenario.source_spec,
                [sequence.name for sequence in sequences],
                [(p.tracker.label, p.controller.label, s) for p, s in self._variants[scenario]],
            )
            for scenario, sequences in self._sequences.items()
        ]
        return repr((runs, self._experiment.repeat, str(Path.cwd()), list_distributions()))

    def assign_names(self, names: NameRegistry, entry: JournalEntry) -> None:
        """Give distinct names to distinct inputs, and record the names in `entry`."""
        for scenario, sequences in self._sequences.items():
            fingerprints = {sequence.name: sequence.compute_fingerprint() for sequence in sequences}
            identity = ScenarioIdentity(
                scenario.source_spec,
                scenario.name,
                scenario.get_footage_fingerprint(),
                fingerprints,
            )
            # Two copies of one scenario in the same sweep need different names.
            name = names.assign_scenario_name(scenario.name, identity, excluded=entry.scenarios)
            self._names[scenario], entry.scenarios[name] = name, identity
        for pipelines in self._pipelines.values():
            for pipeline in pipelines:
                pipeline.tracker = names.assign_label("tracker", pipeline.tracker)
                pipeline.controller = names.assign_label("controller", pipeline.controller)
                entry.components += [("tracker", pipeline.tracker)]
                entry.components += [("controller", pipeline.controller)]

    def iter_jobs(
        self, sweep_id: str, problems: list[str]
    ) -> Iterator[tuple[Scenario, ProbeResult, RunJob]]:
        for scenario, sequences in self._sequences.items():
            cache_key = _compute_cache_key(scenario)
            for sequence in sequences:
                fingerprints = (
                    scenario.get_footage_fingerprint(),
                    sequence.compute_fingerprint(),
                )
                for pipeline, settings in self._variants[scenario]:
                    try:
                        episode = Episode(sequence, scenario.frame_source.timestamps, settings)
                    except InputError as error:
                        problems.append(f"{self._names[scenario]}: {error}")
                        continue
                    spec = replace(
                        RunSpec.from_episode(
                            scenario,
                            episode,
                            pipeline.probe.pipeline,
                            fingerprints,
                            components=(pipeline.tracker, pipeline.controller),
                        ),
                        scenario=self._names[scenario],
                        in_process=self._in_process,
                        cache_key=cache_key,
                        sweep_id=sweep_id,
                    )
                    for seeded in self._iter_repeats(settings):
                        episode = Episode(
                            sequence, episode.timestamps, seeded, None, scenario.sequences
                        )
                        job = RunJob(
                            replace(spec, settings=seeded), pipeline.probe.pipeline, episode
                        )
                        yield scenario, pipeline.probe, job

    def _iter_repeats(self, settings: RunSettings) -> Iterator[RunSettings]:
        for seed in range(settings.seed, settings.seed + self._experiment.repeat):
            yield replace(settings, seed=seed)


def _probe_pipelines(
    pipeline_specs: list[PipelineSpec], seed: int, runtime_factory: RuntimeFactory
) -> list[PipelinePlan]:
    pipelines: dict[str, PipelinePlan] = {}
    for pipeline in pipeline_specs:
        probe = probe_pipeline(pipeline, seed, runtime_factory)
        components = describe_components(probe.pipeline)
        pipelines.setdefault(repr(components), PipelinePlan(probe, *components))  # drop duplicates
    return list(pipelines.values())


def _compute_cache_key(scenario: Scenario) -> str:
    """Cover the inputs that fingerprints do not: large footage is only sampled by those."""
    paths = scenario.frame_source.files
    return hashlib.sha256(f"{hash_file_stats(paths)}{hash_simulator_source()}".encode()).hexdigest()


def _select_scored_sequences(
    sources: Sequence[SourceSpec | Scenario],
    experiment: Experiment,
    result: SweepResult,
    report_progress: ProgressCallback,
) -> dict[Scenario, list[TargetSequence]]:
    scenarios = _open_sources(sources, result, report_progress)
    try:
        selection = select_sequences(scenarios, experiment.sequences, experiment.attributes)
    except InputError as error:  # the requested sequence may be one that did not open
        raise InputError(". Also: ".join([*result.problems[:1], str(error)])) from None
    if experiment.sequences:
        result.notes, result.problems = result.notes + result.problems, []
    scored: dict[Scenario, list[TargetSequence]] = {}
    for scenario, sequences in selection:
        for sequence in sequences:
            if len(sequence.frames) > 1:
                scored.setdefault(scenario, []).append(sequence)
            else:
                result.problems.append(
                    f"{scenario.name}/{sequence.name}: nothing is scored, because only frame "
                    f"{sequence.first_frame} is annotated and it initialises the tracker; "
                    "annotate later frames"
                )
    return scored


def _open_sources(
    sources: Sequence[SourceSpec | Scenario], result: SweepResult, report_progress: ProgressCallback
) -> list[Scenario]:
    scenarios: dict[tuple, Scenario] = {}
    for source in sources:
        if isinstance(source, Scenario):
            scenarios[source.source_spec, source.name] = source
            continue
        try:
            collection = open_scenarios(source, report_progress)
        except InputError as error:
            result.problems.append(str(error))
            continue
        result.problems += collection.problems
        for scenario in collection.scenarios:
            scenarios[scenario.source_spec, scenario.name] = scenario
    if not scenarios:
        raise InputError(result.problems[0] if sources else "no source was given; try demo")
    result.notes += [f"{s.name}: {note}" for s in scenarios.values() for note in s.notes]
    return list(scenarios.values())
