"""Measure how often AU-STC skips its model update before and after losing an occluded target.

python benchmarks/occlusion_updates.py [SOURCE...]
"""

import sys
from collections import defaultdict
from dataclasses import replace

import vptz
from vptz.app.terminal_tables import print_table
from vptz.core.interfaces import DebugLayers
from vptz.episode import Episode
from vptz.trackers.controllers.basic import Fixed, Recenter
from vptz.trackers.stc.adaptive import AuStc

LOST_OVERLAP = 0.1
LOST_STEPS = 20  # consecutive steps below LOST_OVERLAP that define a loss
PHASES = {  # step indices relative to the start of the loss
    "tracking": range(-sys.maxsize, -5),
    "5 steps before the loss": range(-5, 0),
    "first 5 steps of the loss": range(5),
    "next 15 steps": range(5, LOST_STEPS),
}


def run_until_loss(episode: Episode, controller: Fixed | Recenter) -> tuple[list[bool], bool]:
    """Return whether each step skipped the update, and whether the run ended in a loss."""
    tracker, skipped, low_overlap_steps = AuStc(), [], 0
    tracker.start(episode.first_view, episode.first_box)
    for view in episode:
        box = tracker.update(replace(view, debug=(debug := DebugLayers(enabled=True))))
        overlap = episode.step(box, controller.steer(view, box, 1.0))["overlap"]
        if overlap is not None:
            skipped.append(not debug.numbers.get("updated"))
            low_overlap_steps = low_overlap_steps + 1 if overlap < LOST_OVERLAP else 0
        if low_overlap_steps == LOST_STEPS:
            break
    return skipped, low_overlap_steps == LOST_STEPS


def main() -> None:
    phases, losses = defaultdict(list), []
    for source in sys.argv[1:] or ["demo"]:
        for scenario in vptz.open_scenarios(source):
            controller = Fixed() if scenario.core_scenario.projection.is_flat else Recenter()
            for sequence in scenario.core_scenario.sequences:
                if "OCC" not in sequence.attributes:
                    continue
                skipped, is_lost = run_until_loss(scenario.episode(sequence.name), controller)
                losses.append(is_lost)
                first_index = LOST_STEPS - len(skipped) if is_lost else -sys.maxsize
                for step, is_skipped in enumerate(skipped, first_index):
                    phases[next(name for name in PHASES if step in PHASES[name])].append(is_skipped)
            scenario.close()
    rows = [
        [name, str(len(steps)), f"{sum(steps) / len(steps):.0%}"]
        for name in PHASES
        if (steps := phases[name])
    ]
    print_table(["au-stc", "steps", "updates skipped"], rows, 1)
    print(f"\nLost {sum(losses)} of {len(losses)} occluded targets.")


if __name__ == "__main__":
    main()
