"""Instantiate a scene for a seed: solids, trajectories and actors. Nothing here needs OpenGL."""

import numpy as np
from numpy.random import Generator

from vptz.core.errors import InputError
from vptz.core.synthetic.animation import Actor, Gait
from vptz.core.synthetic.clothing import paint_person
from vptz.core.synthetic.navigation import FloorMap, simulate_trajectories
from vptz.core.synthetic.props import PROP_TYPES
from vptz.core.synthetic.schema import PersonSpec, PropSpec, SceneSpec
from vptz.core.synthetic.solids import SolidBuilder

MAX_SOLIDS = 100_000  # the built-in square has about 2,000


class SyntheticWorld:
    def __init__(self, scene: SceneSpec, seed: int) -> None:
        self.scene, self.seed = scene, seed
        self.builder = build_props(scene.props, self.create_rng("props"))
        self.floor = FloorMap(self.builder.solids)
        rng = self.create_rng("walks")
        times, trajectories = simulate_trajectories(scene.people, self.floor, scene.seconds, rng)
        self.actors = []
        for person, trajectory in zip(scene.people, trajectories, strict=True):
            rng = self.create_rng(f"person {person.name}")
            gait = Gait(times, trajectory, person.carries, rng)
            outfit_source = self.get_outfit_source(person)
            outfit_rng = self.create_rng(f"clothes {outfit_source.name}")
            part_names, texture = paint_person(person, outfit_source, rng, outfit_rng)
            self.actors.append(Actor(person, part_names, texture, gait))

    def create_rng(self, stream_name: str) -> Generator:
        """Return an independent random stream, so that one stream's draws affect no other.

        `stream_name` is part of the seed: renaming a stream changes the generated video.
        """
        return np.random.default_rng([self.seed, *stream_name.encode()])

    def get_outfit_source(self, person: PersonSpec) -> PersonSpec:
        """Follow `dressed_like` to the person who defines the outfit of `person`."""
        while person.dressed_like:
            person = self.scene.people[self.scene.get_person_index(person.dressed_like)]
        return person


def build_props(props: tuple[PropSpec, ...], rng: Generator) -> SolidBuilder:
    builder = SolidBuilder(rng)
    for prop in props:
        for copy_index in range(prop.count):
            x, z = (at + copy_index * step for at, step in zip(prop.at, prop.step, strict=True))
            with builder.push_transform((x, prop.lift, z), prop.turn):
                _build_prop(builder, prop)
            if len(builder.solids) > MAX_SOLIDS:
                raise InputError(f"props exceed {MAX_SOLIDS:,} solids; use fewer or smaller props")
    return builder


def _build_prop(builder: SolidBuilder, prop: PropSpec) -> None:
    if prop_type := PROP_TYPES.get(prop.kind):
        prop_type.build(builder, prop.size or prop_type.size, prop.colour or prop_type.colour)
    else:
        size, colour = prop.size or (1, 1, 1), prop.colour or "#ffffff"
        builder.add_solid(prop.kind, (0, 0, 0), size, colour, prop.material, emission=prop.glow)
