"""Train the appearance model on the first view, and again once its background can be estimated."""

import math

from vptz.core.geometry import Box
from vptz.trackers.pursuit.appearance.colours import PixelClassifier
from vptz.trackers.pursuit.appearance.model import AppearanceModel
from vptz.trackers.pursuit.appearance.patch import create_initial_classifier, get_target_slices
from vptz.trackers.pursuit.appearance.shape import ShapeModel
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox
from vptz.trackers.pursuit.search_region import SearchRegion

# Minimum mean foreground probability of the box's interior. Colour alone gives about a third.
_MIN_RETRAIN_FOREGROUND, _MIN_ANCHOR_FOREGROUND = 0.55, 0.4
_ANCHOR_DISTANCE = 1.4  # target sizes from the initial box at which its background is visible
_INTERIOR = get_target_slices(-1, in_pixels=True)[0], get_target_slices(-3, in_pixels=True)[1]


class ModelInitialiser:
    def __init__(self, view: PyramidView, box: Box, time_constant: float) -> None:
        self._view, self._pixel_box, self._time_constant = view, box, time_constant
        self.box = TangentBox.from_pixels(box, view.camera)
        self._shape = ShapeModel(view, self.box, time_constant)
        self._has_second_view = False

    def create_model(self, background: BackgroundModel) -> AppearanceModel:
        return self._fit_model(background, create_initial_classifier(self._view, self.box))

    def rebuild_model(self, model: AppearanceModel, view: PyramidView) -> AppearanceModel:
        """Retrain with the second `view` as background, if the target has moved out of its box.

        Otherwise the background inside the box would bias the tracker towards the initial
        position. Calls after the first return `model` unchanged.
        """
        if self._has_second_view:
            return model
        self._has_second_view = True
        background = BackgroundModel(view, None)
        patch = self._create_region(background, model.classifier).get_patch(self.box)
        if patch.foreground[_INTERIOR].mean() < _MIN_RETRAIN_FOREGROUND:
            return model
        new_model = self._fit_model(background, PixelClassifier(patch.compute_histograms()))
        # The difference image contains the target twice, which would distort the silhouette.
        new_model.box_refiner = model.box_refiner
        return new_model

    def can_anchor(self, box: TangentBox) -> bool:
        return not self.box.is_near(box, _ANCHOR_DISTANCE, _ANCHOR_DISTANCE)

    def set_anchors(self, model: AppearanceModel, view: PyramidView, box: TangentBox) -> None:
        """Anchor `model` to the first view, segmented against `view` with the target at `box`."""
        background = BackgroundModel(view, box.to_pixels(view.camera))
        region = self._create_region(background, model.classifier)
        patch = region.get_patch(self.box)
        is_foreground = patch.foreground[_INTERIOR].mean() >= _MIN_ANCHOR_FOREGROUND
        if is_foreground and region.has_background(self.box):
            model.box_refiner.set_anchor(patch)
            model.identity.set_anchor(*region.compute_descriptors([self.box], model.identity))

    def _create_region(
        self, background: BackgroundModel, classifier: PixelClassifier
    ) -> SearchRegion:
        return SearchRegion(self._view, self._pixel_box, (0, 0), background, classifier)

    def _fit_model(
        self, background: BackgroundModel, classifier: PixelClassifier
    ) -> AppearanceModel:
        region = self._create_region(background, classifier)
        model = AppearanceModel(
            region.get_patch(self.box), self._shape, self._view.time, self._time_constant
        )
        (descriptor,) = region.compute_descriptors([self.box], model.identity)
        model.identity.update_target(descriptor, math.inf, is_reliable=True)
        return model
