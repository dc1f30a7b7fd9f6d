"""Projections: how a frame's pixels and ground truth records map to directions."""

from vptz.core.projections.base import Flat, Parameters, Projection
from vptz.core.projections.cubemap import Cubemap, EquiAngularCubemap
from vptz.core.projections.equirectangular import EQUIRECTANGULAR, Equirectangular
from vptz.core.projections.fisheye import DualFisheye, Fisheye, LensPanorama
from vptz.core.projections.panorama import Panorama
from vptz.core.projections.regions import FULL_FRAME, TextureRegion

__all__ = [
    "EQUIRECTANGULAR",
    "FULL_FRAME",
    "Cubemap",
    "DualFisheye",
    "EquiAngularCubemap",
    "Equirectangular",
    "Fisheye",
    "Flat",
    "LensPanorama",
    "Panorama",
    "Parameters",
    "Projection",
    "TextureRegion",
]
