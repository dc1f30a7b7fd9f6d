"""The episodes that a learning environment samples from, as arrays, and their randomisation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from vptz.core.camera.profile import CameraProfile
from vptz.core.camera.timing_batch import (
    BatchRuns,
    JitterTable,
    TimestampTable,
    create_timing_batch,
)
from vptz.core.camera.timing_model import TIMING_MODELS, TimingModel
from vptz.core.elementwise import Values, get_namespace
from vptz.core.errors import InputError
from vptz.core.geometry import Camera, Target
from vptz.core.ground_truth import TargetSequence
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import MAX_SEED, RunOptions

# Each key of `randomize`, and the value that leaves the camera unchanged.
NEUTRAL_FACTORS = {"latency": 1.0, "speed": 1.0, "acceleration": 1.0, "gain": 1.0, "offset": 0.0}
_NEUTRAL_VALUES = tuple(NEUTRAL_FACTORS.values())


class EpisodeSpec(NamedTuple):
    """One sampled episode, or a batch of them. The factors follow `NEUTRAL_FACTORS`."""

    row: Values  # the catalog's row of the first frame
    jitter_seed: Values
    latency: Values
    speed: Values
    acceleration: Values
    gain: Values
    offset: Values


class _ScaledProfile(CameraProfile):
    """A validated profile times positive factors, which may be arrays."""

    def __post_init__(self) -> None:
        pass


class EpisodeCatalog:
    """The ground truth of the selected sequences, with a row for each frame of each.

    `factor_ranges` has a (low, high) for some keys of `NEUTRAL_FACTORS`.
    """

    def __init__(
        self,
        selection: Iterable[tuple[Scenario, Sequence[TargetSequence]]],
        options: RunOptions,
        random_start: bool,
        factor_ranges: Mapping[str, tuple[float, float]],
    ) -> None:
        self.scenarios: list[Scenario] = []
        self.frame_ranges: list[range] = []  # by scenario
        episodes, scenario_indices = [], []
        for scenario, sequences in selection:
            settings = options.to_settings(scenario.projection, camera_moves=True)
            timestamps = scenario.frame_source.timestamps
            episodes += [Episode(sequence, timestamps, settings) for sequence in sequences]
            scenario_indices += [len(self.scenarios)] * len(sequences)
            self.scenarios.append(scenario)
            first_frame = min(sequence.first_frame for sequence in sequences)
            last_frame = max(sequence.last_frame for sequence in sequences)
            self.frame_ranges.append(range(first_frame, last_frame + 1))
        if len({(item.settings.width, item.settings.height) for item in episodes}) > 1:
            raise InputError("the scenarios have different default view sizes; set `size`")
        self.settings = episodes[0].settings  # only `fov` differs among them
        self.factor_ranges = dict(factor_ranges)
        ranges = [factor_ranges.get(key, (value, value)) for key, value in NEUTRAL_FACTORS.items()]
        self._min_factors, self._max_factors = np.array(ranges, float).T
        self._timestamps = TimestampTable([item.frame_source.timestamps for item in self.scenarios])

        # By sequence.
        self.scenario_indices = np.array(scenario_indices)
        self.scenario_names = np.array([self.scenarios[i].name for i in scenario_indices], object)
        self.sequence_names = np.array([item.sequence.name for item in episodes], object)
        self.last_frames = np.array([item.last_frame for item in episodes])
        self._fovs = np.array([item.settings.fov for item in episodes])
        self._frame_counts = np.array([len(item.frames) for item in episodes])
        # By row.
        self.sequence_indices = np.repeat(np.arange(len(episodes)), self._frame_counts)
        self.frames = np.concatenate([np.array(item.frames) for item in episodes])
        self.is_annotated = np.concatenate(
            [np.isin(np.array(item.frames), item.sequence.frames) for item in episodes]
        )
        vectors = np.concatenate([_tabulate_targets(item.sequence) for item in episodes], axis=-1)
        self._centres, self._corners = vectors[0], vectors[1:]

        self._start_rows = self._list_start_rows(random_start)
        self._candidates = [index for index, rows in enumerate(self._start_rows) if len(rows)]
        if not self._candidates:
            raise InputError("every sequence ends before its first step; reduce `comm_delay`")

    def get_target(self, row: Values, with_corners: bool = True) -> Target:
        """Return the target of a row. It is arbitrary if the row is not annotated."""
        take = get_namespace(row).take
        return Target(take(self._centres, row), take(self._corners, row) if with_corners else ())

    def find_sequences(self, name: str | None) -> list[int]:
        """Return the indices of the sequences called `name` or `scenario/name`; all for None."""
        if not name:
            return self._candidates
        scenarios, sequences = self.scenario_names, self.sequence_names
        indices = [
            i for i in self._candidates if name in (sequences[i], f"{scenarios[i]}/{sequences[i]}")
        ]
        if not indices:
            raise InputError(f"this environment has no sequence {name}; `vptz info` lists them")
        return indices

    def sample_episode(
        self, rng: np.random.Generator, sequence_indices: list[int], jitter_seed: int | None
    ) -> EpisodeSpec:
        rows = self._start_rows[sequence_indices[rng.integers(len(sequence_indices))]]
        if jitter_seed is None and self.settings.profile.latency_jitter:
            jitter_seed = int(rng.integers(MAX_SEED))
        row = rows.item(rng.integers(len(rows)))
        factors: Sequence[float] = _NEUTRAL_VALUES
        if self.factor_ranges:
            spans = self._max_factors - self._min_factors
            factors = (self._min_factors + spans * rng.random(len(spans))).tolist()
        return EpisodeSpec(row, jitter_seed or 0, *factors)

    def create_jitter_table(self, run_count: int) -> JitterTable | None:
        has_jitter = self.settings.profile.latency_jitter
        return JitterTable(run_count, self._frame_counts.max()) if has_jitter else None

    def create_timing(
        self,
        spec: EpisodeSpec,
        jitter: JitterTable | None = None,
        jitter_rows: np.ndarray | None = None,
    ) -> TimingModel:
        """Return the clock of `spec`. A batch writes its jitter to `jitter_rows` of `jitter`."""
        take, settings = get_namespace(spec.row).take, self.settings
        index, first_frame = take(self.sequence_indices, spec.row), take(self.frames, spec.row)
        scenario_index, last_frame = (
            take(self.scenario_indices, index),
            take(self.last_frames, index),
        )
        profile, comm_delay = self._scale_profile(spec), settings.comm_delay * spec.latency
        camera = Camera(0.0, 0.0, take(self._fovs, index), settings.width, settings.height)
        camera = profile.clamp_pose(camera, self.get_target(spec.row, False).direction)
        if not isinstance(spec.row, np.ndarray):
            timestamps = self.scenarios[scenario_index].frame_source.timestamps
            frames = range(first_frame, last_frame + 1)
            model = TIMING_MODELS[profile.timing]
            return model(profile, camera, timestamps, frames, comm_delay, spec.jitter_seed)
        if jitter and jitter_rows is not None:
            jitter.seed_runs(jitter_rows, spec.jitter_seed, last_frame - first_frame + 1)
        runs = BatchRuns(
            self._timestamps, scenario_index, first_frame, last_frame, jitter, jitter_rows
        )
        return create_timing_batch(profile, camera, comm_delay, runs)

    def _scale_profile(self, spec: EpisodeSpec) -> CameraProfile:
        profile = self.settings.profile
        if not self.factor_ranges:
            return profile
        values = {field.name: getattr(profile, field.name) for field in fields(profile)}
        for names, factor in (
            (("video_latency", "command_latency"), spec.latency),
            (("pan_speed", "tilt_speed"), spec.speed),
            (("zoom_time",), 1 / spec.speed),
            (("pan_acceleration", "tilt_acceleration"), spec.acceleration),
        ):
            values |= {name: values[name] * factor for name in names}
        return _ScaledProfile(**values)

    def _list_start_rows(self, random_start: bool) -> list[np.ndarray]:
        """Return each sequence's valid first rows, at the maximum latency and without jitter.

        A random start leaves at least half of the rewarded frames.
        """
        end_rows = self._frame_counts.cumsum()
        first_rows = end_rows - self._frame_counts
        rows = np.flatnonzero(self.is_annotated) if random_start else first_rows
        indices = self.sequence_indices[rows]
        timing = self.create_timing(EpisodeSpec(rows, 0, *self._max_factors.tolist()))
        frames = timing.apply_step(timing.create_initial_state(), 0.0, None).state.frame
        is_valid = frames <= self.last_frames[indices]
        is_valid &= self.get_target(rows).fit_box(timing.initial_camera)[1]
        annotation_counts, last_rows = self.is_annotated.cumsum(), end_rows[indices] - 1
        observed_rows = np.minimum(rows + frames - timing.first_frame, last_rows)
        rewarded_counts = annotation_counts[last_rows] - annotation_counts[observed_rows]
        is_valid &= 2 * rewarded_counts >= rewarded_counts[rows.searchsorted(first_rows)][indices]
        return np.split(rows[is_valid], rows[is_valid].searchsorted(first_rows[1:]))


def _tabulate_targets(sequence: TargetSequence) -> np.ndarray:
    """Return the centre and the corners as 5 x 3 x frames. A gap repeats the next annotation."""
    frames = np.arange(sequence.first_frame, sequence.last_frame + 1)
    records: Values = sequence.records[sequence.frames.searchsorted(frames)].T.astype(float)
    target = sequence.projection.create_target(records)
    return np.array([target.centre, *target.corners])
