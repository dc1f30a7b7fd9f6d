"""STC: fast tracking by dense spatio-temporal context learning."""

from dataclasses import dataclass
from typing import Annotated, Literal

from vptz.core.geometry import Box, Point
from vptz.core.interfaces import DebugLayers, View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.egomotion import Egomotion, TrackState
from vptz.trackers.stc.context import ConfidenceMap, ContextModel
from vptz.trackers.stc.scale import PeakScaleEstimator, TemplateScaleEstimator


@dataclass(kw_only=True)
class Stc:
    """Correlation filter on the target's grey context, updated every frame (Zhang et al. 2014)."""

    rho: Annotated[float, "learning rate of the model", Range(0, 1)] = 0.075
    context: Annotated[float, "size of the context window, in target sizes", Range(1, 6)] = 2.0
    alpha: Annotated[float, "width of the desired peak, in cells", Range(0.5, 20)] = 2.25
    beta: Annotated[float, "peak shape: 1 is exponential, 2 is Gaussian", Range(0.25, 4)] = 1.0
    ridge: Annotated[float, "regularisation, relative to the mean power", Range(0, 1)] = 0.01
    cells: Annotated[int, "square root of the maximum grid area, in cells", Range(16, 256)] = 64
    scale: Annotated[bool, "estimate the target's scale"] = True
    scale_rule: Annotated[
        Literal["template", "peak"],
        "scale from a template search, or from the confidence peak's growth as in Zhang et al.",
    ] = "template"

    def start(self, view: View, box: Box) -> None:
        box = Box(*map(float, box))
        self._track = TrackState(view.camera, box)
        self._scale_estimator = (
            PeakScaleEstimator()
            if self.scale_rule == "peak"
            else TemplateScaleEstimator(view.image, box)
        )
        self._model = ContextModel(box, self.context, self.cells, self.alpha, self.beta, self.ridge)
        self._model.update_filter(self._model.compute_prior(view.image, box.centre), 1.0)

    def update(self, view: View) -> Box | None:
        track = self._track.transform_to(view.camera)
        if track is None:
            return None
        self._model.apply_zoom(Egomotion(self._track.camera, view.camera).zoom_factor)
        best_map = self._locate_target(view, track)
        is_reliable = self._check_reliability(best_map, view.debug)
        self._track = track.move_to(best_map.position)
        if is_reliable:
            self._update_model(view)
        if debug := view.debug:
            debug.heatmap("confidence map", best_map.values, best_map.window)
            debug.box("search window", best_map.window)
            debug.number("peak", best_map.peak)
            debug.number("PSR", best_map.psr)
            debug.number("scale", self._scale_estimator.scale)
            debug.number("updated", is_reliable)
        return self._track.box

    def _locate_target(self, view: View, track: TrackState) -> ConfidenceMap:
        return self._compute_maps(view, [track.box.centre])[0]

    def _compute_maps(self, view: View, centres: list[Point]) -> list[ConfidenceMap]:
        view.debug.points("search centres", centres)
        return [self._model.search_at(view.image, centre) for centre in centres]

    def _check_reliability(self, confidence_map: ConfidenceMap, debug: DebugLayers) -> bool:
        """Return whether to update the model from this frame."""
        return True

    def _update_model(self, view: View) -> None:
        model, centre = self._model, self._track.box.centre
        prior = model.compute_prior(view.image, centre)
        if self.scale:
            estimator = self._scale_estimator
            if isinstance(estimator, PeakScaleEstimator):
                factor = estimator.update_scale(model.compute_confidence(prior, centre).peak)
                model.set_target_scale(estimator.scale)
            else:
                factor = estimator.update_scale(view.image, self._track.box)
            self._track = self._track.scale_by(factor)
        model.update_filter(prior, self.rho)
