"""The settings of an export, and their validation."""

from dataclasses import dataclass
from pathlib import Path

from vptz.core.camera.profile import FOV_LIMITS
from vptz.core.errors import InputError

MAX_VIEW_COUNT = 1_000_000
MAX_BLUR = 100.0  # pixels
DEFAULT_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class ExportSettings:
    """The fields are the arguments of `vptz.export_views`."""

    format: str = "coco"
    count: int = 1000
    size: tuple[int, int] | None = None
    fov: tuple[float, float] | None = None
    blur: float = 0.0
    positive_share: float = 0.8
    validation_share: float | None = None
    seed: int = 0
    poses: Path | None = None
    sequences: tuple[str, ...] = ()
    people: bool = False
    class_per_target: bool = False
    allow_unannotated: bool = False
    image_format: str = "jpg"
    antialias: bool = False

    def __post_init__(self) -> None:
        for name, choices in ("format", ("coco", "yolo")), ("image_format", ("jpg", "png")):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"`{name}` must be {' or '.join(choices)}, got {value!r}")
        for name, minimum, maximum in (
            ("count", 1, MAX_VIEW_COUNT),
            ("blur", 0, MAX_BLUR),
            ("positive_share", 0, 1),
            ("validation_share", 0, 0.9),
            ("seed", 0, 2**63),
        ):
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise InputError(f"`{name}` must be in [{minimum}, {maximum}], got {value}")
        if self.fov and not FOV_LIMITS[0] <= self.fov[0] <= self.fov[1] <= FOV_LIMITS[1]:
            raise InputError(
                f"`fov` must be an increasing range in [{FOV_LIMITS[0]:g}, {FOV_LIMITS[1]:g}], "
                f"got {self.fov[0]:g} to {self.fov[1]:g}"
            )
        if self.people and self.sequences:
            raise InputError("`people` replaces the sequences; remove it or `sequence`")

    def get_validation_share(self) -> float:
        """Given poses are not split by default, because a split drops some of them."""
        default = 0.0 if self.poses else DEFAULT_VALIDATION_SHARE
        return default if self.validation_share is None else self.validation_share
