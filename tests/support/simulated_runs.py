"""Create result directories quickly, from real episodes with simulated tracker outputs."""

import numpy as np

from support.synthetic_video import write_ground_truth, write_scenario
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Box
from vptz.core.interfaces import TrackerOutput
from vptz.core.results.record import RunSpec, make_record
from vptz.core.results.run_files import serialize_record
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.runtime.messages import RunFailure
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunOptions


def make_scenario(directory, records, sequence_count, **options):
    """Write sequences s00, s01, ... of one target, with different starts. Odd ones are OCC."""
    write_scenario(directory, records=records, **options)
    text = (directory / "scenario.toml").read_text().partition("[[")[0]
    for number in range(sequence_count):
        name, frames = f"s{number:02}", range(number % (len(records) // 2), len(records))
        write_ground_truth(directory / f"{name}.csv", records, frames, options.get("flat", False))
        text += f'[[sequences]]\nname = "{name}"\ntruth = "{name}.csv"\n'
        text += f"attributes = {['FM', 'OCC'][: 1 + number % 2]}\n"
    (directory / "scenario.toml").write_text(text)
    return open_scenarios(SourceSpec(str(directory))).select_scenario()


def simulate_run(
    scenario,
    sequence,
    tracker="good",
    error=0.1,
    controller="recenter",
    lose_at=None,
    crash_at=None,
    seconds=0.01,
    code=None,
    note="",
    **options,
):
    """Offset the true box right by `error` widths; return no box from frame `lose_at` on."""
    settings = RunOptions(**{"processing_delay": 0.0, **options}).to_settings(scenario.projection)
    episode = Episode(sequence, scenario.frame_source.timestamps, settings)
    steps, state, failed_at = [], episode.get_state_after_start(), None
    while not episode.is_over(state):
        if crash_at is not None and state.frame >= crash_at:
            failed_at = state.frame
            break
        box, command = None, None
        if (lose_at is None or state.frame < lose_at) and (
            true_box := sequence.get_target(state.frame).project_box(state.camera)
        ):
            box = Box(true_box.x + error * true_box.w, *true_box[1:])
            command = None if controller == "fixed" else state.camera.to_direction(*box.centre)
        step, state = episode.compute_step(state, TrackerOutput(box, command, seconds))
        steps.append(step)
    pipeline = PipelineSpec(
        ComponentSpec(tracker, "absent:Tracker"), ComponentSpec(controller, "absent:Controller")
    )
    failure = RunFailure(f"{tracker} raised", f"Traceback of {tracker}") if failed_at else None
    spec = RunSpec.from_episode(scenario, episode, pipeline, note=note)
    return make_record(spec, episode, steps, "no renderer", code, failure, failed_at)


def store_records(directory, records):
    for record in records:
        run_directory = directory / "runs" / record.metadata.run_id
        run_directory.mkdir(parents=True)
        for name, content in serialize_record(record).items():
            (run_directory / name).write_bytes(content)
    return directory


def simulate_tracker_grid(scenario, tracker_count, delays):
    """Yield runs of trackers of decreasing accuracy; some lose the target, and a few crash."""
    rng, frame_count = np.random.default_rng(0), len(scenario.frame_source.timestamps)
    for rank in range(tracker_count):
        for sequence in scenario.sequences:
            for delay in delays:
                sample, event_frame = rng.random(), rng.integers(frame_count // 2, frame_count)
                yield simulate_run(
                    scenario,
                    sequence,
                    f"tracker(rho={rank / 100})",
                    error=0.02 * rank + 0.3 * rng.random(),
                    lose_at=event_frame if sample < 0.2 + delay else None,
                    crash_at=event_frame if sample > 0.98 and rank % 3 == 2 else None,
                    seconds=0.04 * 0.7**rank,
                    comm_delay=delay,
                )
