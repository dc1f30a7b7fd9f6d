"""The protocol and the published results of Chen et al. (2015)."""

import re
import tomllib
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from vptz.core.analysis.leaderboard import ExperimentCondition, Leaderboard
from vptz.core.camera.profile import load_profile
from vptz.core.evaluation.experiment import PROTOCOLS

TRACKER_LABEL = "Camshift in Chen et al. (2015)"


def uses_protocol(leaderboard: Leaderboard) -> bool:
    protocol = PROTOCOLS["chen2015"]
    condition = ExperimentCondition(
        is_flat=False,
        profile=replace(load_profile(protocol["camera"]), name=""),
        fov=protocol["fov"],
        size=protocol["size"],
        processing_delay=protocol["processing_delay"],
        antialias=False,
        camera_name=protocol["camera"],
    )
    has_all_delays = set(protocol["comm_delay"]) <= set(leaderboard.delays)
    return leaderboard.condition == condition and has_all_delays


def get_value(metric_name: str, delay: float, attribute: str | None = None) -> float | None:
    """Return the published mean over the sequences with `attribute`, or over all sequences."""
    results = _load_results()
    key = attribute.upper() if attribute else "all"
    if key in results["in_every_sequence"]:
        key = "all"
    row = results["tables"].get(metric_name, {}).get(key)
    return row[results["delays"].index(delay)] if row and delay in results["delays"] else None


def list_attributes() -> list[str]:
    return [key for key in _load_results()["tables"]["cle"] if key != "all"]


def get_citation() -> str:
    return _load_results()["citation"]


def describe_dataset_match(leaderboard: Leaderboard) -> str:
    """Compare names and counts only: no fingerprints of the paper's videos are available."""
    results = _load_results()
    names = {run.metadata.spec.name_in_source for run in leaderboard.runs}
    videos = {sequence.video_fingerprint for sequence in leaderboard.sequences}
    counts = len(leaderboard.sequences), len(videos)
    dataset = f"the paper's {results['sequences']} LITIV sequences"
    has_litiv_names = all(re.fullmatch(r"scenario\d+", name) for name in names)
    if has_litiv_names and counts == (results["sequences"], results["scenarios"]):
        return f"The names and counts match {dataset}; the content is not verified."
    return f"The dataset differs from {dataset}, so the published values are not comparable."


@cache
def _load_results() -> dict[str, Any]:
    return tomllib.loads((files("vptz.assets") / "report" / "chen2015.toml").read_text("utf-8"))
