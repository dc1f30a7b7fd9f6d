"""A virtual pan-tilt-zoom camera. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vptz.core.errors import InputError as InputError
    from vptz.core.geometry import Box as Box
    from vptz.core.geometry import Camera as Camera
    from vptz.core.interfaces import Controller as Controller
    from vptz.core.interfaces import Tracker as Tracker
    from vptz.core.interfaces import Velocity as Velocity
    from vptz.core.interfaces import View as View
    from vptz.core.results.run_data import RunData as RunData
    from vptz.core.runtime.parameters import Range as Range
    from vptz.core.view_export.exporter import ExportSummary as ExportSummary
    from vptz.core.view_export.target_boxes import TargetBox as TargetBox
    from vptz.driving import drive as drive
    from vptz.episode import Episode as Episode
    from vptz.evaluation import evaluate as evaluate
    from vptz.scenario import Scenario as Scenario
    from vptz.scenario import open_scenario as open_scenario
    from vptz.scenario import open_scenarios as open_scenarios
    from vptz.serving import NetworkCamera as NetworkCamera
    from vptz.serving import serve as serve
    from vptz.trackers.learned.detect import DetectionTracker as DetectionTracker
    from vptz.trackers.learned.detection import Detection as Detection
    from vptz.trackers.learned.detection import Detector as Detector
    from vptz.view_export import export_views as export_views

    __version__: str

# Imported on first use, because `vptz --help` and every tracker process import this package.
_MODULE_BY_NAME = {
    "Box": "core.geometry",
    "Camera": "core.geometry",
    "Controller": "core.interfaces",
    "Detection": "trackers.learned.detection",
    "DetectionTracker": "trackers.learned.detect",
    "Detector": "trackers.learned.detection",
    "Episode": "episode",
    "ExportSummary": "core.view_export.exporter",
    "InputError": "core.errors",
    "NetworkCamera": "serving",
    "Range": "core.runtime.parameters",
    "RunData": "core.results.run_data",
    "Scenario": "scenario",
    "TargetBox": "core.view_export.target_boxes",
    "Tracker": "core.interfaces",
    "Velocity": "core.interfaces",
    "View": "core.interfaces",
    "drive": "driving",
    "evaluate": "evaluation",
    "export_views": "view_export",
    "open_scenario": "scenario",
    "open_scenarios": "scenario",
    "serve": "serving",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("vptz")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'vptz' has no attribute {name!r}")
    return getattr(import_module(f"vptz.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
