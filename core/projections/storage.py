"""Restoring a panorama from the parameters that a result stores."""

import math
from functools import cache

from pydantic import TypeAdapter

from vptz.core.projections.base import Parameters
from vptz.core.projections.cubemap import Cubemap, EquiAngularCubemap
from vptz.core.projections.equirectangular import Equirectangular
from vptz.core.projections.fisheye import PITCHES_BY_MOUNT, DualFisheye, Fisheye, LensPanorama
from vptz.core.projections.panorama import Panorama

_CLASSES: dict[str, type[Panorama]] = {
    cls.name: cls for cls in (Equirectangular, Cubemap, EquiAngularCubemap, Fisheye, DualFisheye)
}


def restore_panorama(parameters: Parameters) -> Panorama:
    """Invert `Panorama.get_parameters`. Raise ValueError if `parameters` are invalid."""
    if (name := str(parameters.get("projection"))) not in _CLASSES:
        raise ValueError(f"unknown projection {name[:30]}")
    panorama = _get_adapter(name).validate_python(parameters)
    values = (value for value in parameters.values() if not isinstance(value, str))
    numbers = (n for value in values for n in (value if isinstance(value, tuple) else [value]))
    if not (all(map(math.isfinite, numbers)) and _has_valid_geometry(panorama)):
        raise ValueError(f"invalid parameters of the projection {name}")
    return panorama


@cache
def _get_adapter(name: str) -> TypeAdapter[Panorama]:
    return TypeAdapter(_CLASSES[name])


def _has_valid_geometry(panorama: Panorama) -> bool:
    if isinstance(panorama, Equirectangular):
        left, right, bottom, top = panorama.coverage
        return left < right and bottom < top
    if isinstance(panorama, Fisheye) and panorama.mount not in PITCHES_BY_MOUNT:
        return False
    if isinstance(panorama, LensPanorama):
        circles = panorama.circles
        is_complete = len(circles) == 4 * panorama.lens_count
        return is_complete and min(panorama.lens_fov, *circles[2::4], *circles[3::4]) > 0
    return True
