"""Trackers that disable one component of `pursuit`, e.g. benchmarks/ablations.py:NoSilhouette."""

from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np

from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.trackers.pursuit.appearance.box_refinement import BoxRefiner, Refinement
from vptz.trackers.pursuit.appearance.descriptor import ColourDescriptor, IdentityModel
from vptz.trackers.pursuit.appearance.model import AppearanceModel
from vptz.trackers.pursuit.appearance.shape import ShapeModel
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.distractors import DistractorTracks
from vptz.trackers.pursuit.initialisation import ModelInitialiser
from vptz.trackers.pursuit.recovery import Checkpoint
from vptz.trackers.pursuit.tracker import Pursuit

_compute_descriptors = IdentityModel.compute_descriptors


class AblatedPursuit(Pursuit):
    """Replaces methods of the class `component` with `stubs` during each call."""

    component: ClassVar[type]
    stubs: ClassVar[dict[str, Any]]

    def start(self, view: View, box: Box) -> None:
        with patch.multiple(self.component, **self.stubs):
            super().start(view, box)

    def update(self, view: View) -> Box | None:
        with patch.multiple(self.component, **self.stubs):
            return super().update(view)


def _mark_all_foreground(_: object, image: np.ndarray, *__: object) -> np.ndarray:
    return np.full((2, *image.shape[:2]), 255, np.float32)


def _set_constant_similarity(model: IdentityModel, *samples: np.ndarray) -> list[ColourDescriptor]:
    return [
        descriptor._replace(target_similarity=0.6, distractor_similarity=0.3)
        for descriptor in _compute_descriptors(model, *samples)
    ]


class NoBackgroundModel(AblatedPursuit):
    component, stubs = BackgroundModel, {"compute_votes": _mark_all_foreground}


class NoShakeCompensation(AblatedPursuit):
    component, stubs = BackgroundModel, {"compensate_shake": lambda *_: None}


class NoBoxRefinement(AblatedPursuit):
    component, stubs = (
        BoxRefiner,
        {"refine_box": lambda _, feature_patch, box, *__: Refinement(box, False)},
    )


class NoSilhouette(AblatedPursuit):
    component, stubs = BoxRefiner, {"_measure_silhouette": lambda *_: (None, 0.0)}


class NoColourScore(AblatedPursuit):
    component, stubs = IdentityModel, {"compute_descriptors": _set_constant_similarity}


class NoDistractorModel(AblatedPursuit):
    component, stubs = IdentityModel, {"update_distractors": lambda *_: None}


class NoRetraining(AblatedPursuit):
    component, stubs = ModelInitialiser, {"rebuild_model": lambda _, model, view: model}


class NoAnchor(AblatedPursuit):
    component, stubs = ModelInitialiser, {"set_anchors": lambda *_: None}


class NoShapeModel(AblatedPursuit):
    component = ShapeModel
    stubs: ClassVar = {"find_matches": lambda *_: [], "refine_box": lambda _, view, box, *__: box}


class NoDistractorTracks(AblatedPursuit):
    component, stubs = DistractorTracks, {"update": lambda *_: None}


class NoRecovery(AblatedPursuit):
    component, stubs = Checkpoint, {"find_original": lambda *_: None}


class NoReliability(AblatedPursuit):
    component, stubs = AppearanceModel, {"compute_confidence": lambda *_: 1.0}
