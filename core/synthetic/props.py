"""The composite prop types that a scene file can name, with their default size and colour."""

from collections.abc import Callable
from typing import NamedTuple

from vptz.core.geometry import Vector
from vptz.core.synthetic import indoor_props, outdoor_props
from vptz.core.synthetic.solids import SolidBuilder


class PropType(NamedTuple):
    build: Callable[[SolidBuilder, Vector, str], None]
    size: Vector
    colour: str


PROP_TYPES = {
    "terrace": PropType(outdoor_props.build_terrace, (30, 12, 6), "#ffffff"),
    "tree": PropType(outdoor_props.build_tree, (5, 7.5, 5), "#ffffff"),
    "planter": PropType(outdoor_props.build_planter, (1.6, 1.1, 0.7), "#9a958a"),
    "bench": PropType(outdoor_props.build_bench, (1.8, 0.9, 0.5), "#84623f"),
    "lamppost": PropType(outdoor_props.build_lamppost, (0.2, 3.8, 0.2), outdoor_props.IRON),
    "parasol": PropType(outdoor_props.build_parasol, (2.8, 2.7, 2.8), "#d6cdb6"),
    "kiosk": PropType(outdoor_props.build_kiosk, (0.9, 2.7, 0.9), "#2c4038"),
    "stall": PropType(outdoor_props.build_stall, (2.6, 2.6, 1.4), "#3f6a4b"),
    "glazing": PropType(indoor_props.build_glazing, (6, 3, 0.15), "#5c6064"),
    "railing": PropType(indoor_props.build_railing, (6, 1, 0.1), "#8b6a45"),
    "stairs": PropType(indoor_props.build_stairs, (6, 3.6, 1.6), "#8b6a45"),
    "door": PropType(indoor_props.build_door, (0.95, 2.1, 0.1), "#9a7448"),
    "chair": PropType(indoor_props.build_chair, (0.45, 0.9, 0.45), "#34353a"),
    "table": PropType(indoor_props.build_table, (0.8, 0.72, 0.8), "#7a5a3c"),
    "desk": PropType(indoor_props.build_desk, (1.6, 0.74, 0.75), "#b49a72"),
    "clutter": PropType(indoor_props.build_clutter, (1, 0.5, 0.6), "#ffffff"),
    "shelf": PropType(indoor_props.build_shelf, (1.1, 1.9, 0.35), "#a08a68"),
    "sofa": PropType(indoor_props.build_sofa, (1.9, 0.85, 0.8), "#4a5566"),
    "tripod": PropType(indoor_props.build_tripod, (0.8, 1.4, 0.8), indoor_props.PLASTIC),
}
