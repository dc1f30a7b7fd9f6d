"""Schema and loader of scene files. docs/suite.md documents each key and its limits."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from vptz.core.errors import InputError
from vptz.core.synthetic.props import PROP_TYPES
from vptz.core.synthetic.solids import PRIMITIVES
from vptz.core.synthetic.textures import MATERIALS
from vptz.core.text_files import read_toml
from vptz.core.validation import format_validation_error

BUILTIN_SCENES = ("atrium", "demo", "lab", "square")
MAX_FILE_BYTES = 2**20
MAX_PROPS = 2_000
SCENE_RADIUS = 30.0  # metres; the extent of the walkable area and of the shadow map
MIN_CAMERA_DISTANCE = 1.5  # metres


def _require_choice(*names: str) -> AfterValidator:
    def validate_choice(name: str) -> str:
        if name not in names:
            raise ValueError(f"expected one of {', '.join(names)}, got {name!r}")
        return name

    return AfterValidator(validate_choice)


PersonName = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,40}$")]
HexColour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
Coordinate = Annotated[float, Field(ge=-200, le=200)]
Length = Annotated[float, Field(gt=0, le=200)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]
Intensity = Annotated[float, Field(ge=0, le=20)]
RouteCoordinate = Annotated[float, Field(ge=-SCENE_RADIUS, le=SCENE_RADIUS)]
CameraDistance = Annotated[float, Field(ge=MIN_CAMERA_DISTANCE, le=SCENE_RADIUS)]


class SpecModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PropSpec(SpecModel):
    kind: Annotated[str, _require_choice(*PRIMITIVES, *PROP_TYPES)]
    at: tuple[Coordinate, Coordinate]
    lift: Coordinate = 0
    turn: float = 0
    size: tuple[Length, Length, Length] | None = None
    colour: HexColour | None = None
    material: Annotated[str, _require_choice(*MATERIALS)] = "plain"
    glow: Intensity = 0
    count: int = Field(default=1, ge=1, le=MAX_PROPS)
    step: tuple[Coordinate, Coordinate] = (0, 0)


class LightPoolSpec(SpecModel):
    """A circular area in which the ambient light is multiplied by `gain`."""

    at: tuple[Coordinate, Coordinate]
    radius: Length
    gain: tuple[Intensity, Intensity, Intensity]


class LightSpec(SpecModel):
    sun_pan: float = 140
    sun_tilt: float = Field(default=50, ge=25, le=85)
    sun: tuple[Intensity, Intensity, Intensity] = (1.9, 1.72, 1.45)
    ambient: tuple[Intensity, Intensity, Intensity] = (0.56, 0.6, 0.68)
    bounce: UnitInterval = 0.5
    sky: Intensity = 1
    pools: tuple[LightPoolSpec, ...] = Field(default=(), max_length=64)


class PersonSpec(SpecModel):
    name: PersonName
    within: tuple[CameraDistance, CameraDistance] = (2.5, 8)
    route: tuple[tuple[RouteCoordinate, RouteCoordinate], ...] = Field(default=(), max_length=1000)
    pace: float = Field(default=1.3, ge=0.3, le=4)
    runs: UnitInterval = 0.1
    stops: UnitInterval = 0.3
    top: HexColour | None = None
    bottom: HexColour | None = None
    pattern: Literal["plain", "stripes", "checks", "print", "jacket"] | None = None
    dressed_like: PersonName | None = None
    carries: Literal["box", "bag", "ball"] | None = None
    item_colour: HexColour = "#a5855c"


class SequenceSpec(SpecModel):
    """One body part of one person, over a time interval."""

    person: PersonName
    part: Literal["body", "torso", "head", "item"] = "body"
    start: float = Field(default=0, ge=0, le=3600)
    seconds: float = Field(default=3600, ge=0.5, le=3600)


class SceneSpec(SpecModel):
    width: int = Field(default=3072, ge=256, le=7680, multiple_of=32)
    fps: int = Field(default=16, ge=4, le=60)
    seconds: float = Field(default=60, ge=0.5, le=600)
    camera_height: float = Field(default=1.6, ge=0.5, le=6)
    shutter: float = Field(default=0.02, ge=0, le=0.1)
    noise: float = Field(default=2, ge=0, le=20)
    qp: int = Field(default=24, ge=10, le=45)
    samples: int = Field(default=4, ge=1, le=8)
    light: LightSpec = LightSpec()
    props: tuple[PropSpec, ...] = Field(min_length=1)
    people: tuple[PersonSpec, ...] = Field(min_length=1, max_length=40)
    sequences: tuple[SequenceSpec, ...] = Field(default=(), max_length=200)

    @property
    def effective_sequences(self) -> tuple[SequenceSpec, ...]:
        """`sequences`, or by default one whole-body sequence per person."""
        return self.sequences or tuple(SequenceSpec(person=person.name) for person in self.people)

    @property
    def frame_count(self) -> int:
        return round(self.seconds * self.fps)

    def get_frame_range(self, sequence: SequenceSpec) -> range:
        first_frame = round(sequence.start * self.fps)
        return range(
            first_frame, min(first_frame + round(sequence.seconds * self.fps), self.frame_count)
        )

    def get_person_index(self, person: str) -> int:
        return [entry.name for entry in self.people].index(person)

    def get_sequence_name(self, sequence: SequenceSpec) -> str:
        """Return a name such as ann-head; a second sequence of that target is ann-head-2."""
        item = self.people[self.get_person_index(sequence.person)].carries
        name = f"{sequence.person}-{item if sequence.part == 'item' else sequence.part}"
        same_target = [
            other
            for other in self.effective_sequences
            if (other.person, other.part) == (sequence.person, sequence.part)
        ]
        return f"{name}-{number}" if (number := same_target.index(sequence) + 1) > 1 else name

    @model_validator(mode="after")
    def _validate_props(self) -> Self:
        if (prop_count := sum(prop.count for prop in self.props)) > MAX_PROPS:
            raise ValueError(f"props: expected at most {MAX_PROPS} with copies, got {prop_count}")
        return self

    @model_validator(mode="after")
    def _validate_people(self) -> Self:
        names: list[str] = []
        for index, person in enumerate(self.people):
            if person.name in names:
                raise ValueError(f"people[{index}].name: duplicate name {person.name!r}")
            if person.dressed_like not in (None, *names):
                raise ValueError(
                    f"people[{index}].dressed_like: expected the name of a person listed earlier, "
                    f"got {person.dressed_like!r}"
                )
            names.append(person.name)
        return self

    @model_validator(mode="after")
    def _validate_sequences(self) -> Self:
        people = {person.name: person for person in self.people}
        for index, sequence in enumerate(self.sequences):
            key, name = f"sequences[{index}]", sequence.person
            if name not in people:
                raise ValueError(f"{key}.person: expected one of {', '.join(people)}, got {name!r}")
            if sequence.part == "item" and not people[name].carries:
                raise ValueError(f"{key}.part: {name} has no item; set `carries` for that person")
            if len(self.get_frame_range(sequence)) < 2:
                raise ValueError(
                    f"{key}.start: expected at least 2 frames before the end of the scene "
                    f"({self.seconds:g} s), got {sequence.start:g}"
                )
            if sequence in self.sequences[:index]:
                raise ValueError(f"{key}: duplicate of {self.get_sequence_name(sequence)}")
        return self


def load_scene(source: str) -> SceneSpec:
    """Load and validate `source`, which is a built-in scene name or the path of a scene file."""
    try:
        return SceneSpec.model_validate(_read_fields(source))
    except ValidationError as error:
        raise InputError(f"{source}: {format_validation_error(error)}; see docs/suite.md") from None


def _read_fields(source: str) -> dict[str, Any]:
    choices = ", ".join(BUILTIN_SCENES)
    if source in BUILTIN_SCENES:
        fields = tomllib.loads((files("vptz.assets") / f"scenes/{source}.toml").read_text("utf-8"))
    elif Path(source).is_file():
        fields = read_toml(Path(source), MAX_FILE_BYTES)
    else:
        raise InputError(f"{source}: scene not found; expected a path, suite or one of {choices}")
    if "video" in fields:
        raise InputError(f"{source} is a scenario, not a scene to generate; open it with vptz view")
    if "base" not in fields:
        return fields
    if (base := fields.pop("base")) not in BUILTIN_SCENES:
        raise InputError(f"{source}: base: expected one of {choices}, got {base!r}")
    base_fields = _read_fields(base)
    if "people" in fields or "seconds" in fields:
        del base_fields["sequences"]  # they refer to the people and duration of the base
    if isinstance(fields.get("light"), dict):
        fields["light"] = base_fields["light"] | fields["light"]
    return base_fields | fields
