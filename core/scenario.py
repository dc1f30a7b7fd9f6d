"""Scenarios: a frame source with its projection and its sequences."""

from dataclasses import dataclass, field

from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import EQUIRECTANGULAR, Projection
from vptz.core.video.frame_source import FrameSource


@dataclass(frozen=True)
class SourceSpec:
    """A source's path or built-in name, and the options that say how to open it."""

    source: str
    ground_truth: str | None = None
    fps: float | None = None
    projection: str | None = None
    hfov: float | None = None
    stereo: str | None = None
    orientation: tuple[float, ...] | None = None
    coverage: tuple[float, ...] | None = None
    lens_fov: float | None = None
    mount: str | None = None
    lens_centre: tuple[float, ...] | None = None
    lens_radius: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    source_spec: SourceSpec  # has absolute paths; with `name`, it identifies the scenario
    frame_source: FrameSource
    sequences: tuple[TargetSequence, ...] = ()
    projection: Projection = EQUIRECTANGULAR
    notes: tuple[str, ...] = ()  # assumptions and omissions, shown to the user

    def get_footage_fingerprint(self) -> str:
        """Return the fingerprint of the frames and, unless it is the default, the projection."""
        return self.projection.extend_fingerprint(self.frame_source.get_fingerprint())


@dataclass
class ScenarioCollection:
    """The scenarios of a source. An unreadable one does not prevent opening the others."""

    scenarios: list[Scenario] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one line per part that failed to open

    def select_scenario(self, name: str | None = None) -> Scenario:
        """Return the scenario called `name`, or the first if `name` is None."""
        for scenario in self.scenarios:
            if name in (None, scenario.name):
                return scenario
        names = ", ".join(scenario.name for scenario in self.scenarios)
        raise InputError(f"no scenario {name}; choose one of {names}")
