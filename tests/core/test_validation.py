from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from vptz.core.validation import format_validation_error


@dataclass
class Axis:
    speed: float


class Configuration(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rate: float = Field(default=1, gt=0, le=60)
    width: int = Field(default=32, multiple_of=32)
    name: str = Field(default="a", pattern="^[a-z]+$")
    mode: Literal["fast", "exact"] = "fast"
    position: tuple[float, float] = (0, 0)
    axes: list[Axis] = Field(default=[], min_length=1)

    @field_validator("name")
    @classmethod
    def validate_name(cls, name):
        if name == "all":
            raise ValueError("'all' is reserved")
        return name


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"rate": 0}, "rate: expected a value greater than 0, got 0"),
        ({"rate": 61.5}, "rate: expected a value of at most 60, got 61.5"),
        ({"rate": float("nan")}, "rate: expected a finite number, got nan"),
        ({"rate": "x"}, "rate: expected a number, got 'x'"),
        ({"width": 1.5}, "width: expected an integer, got 1.5"),
        ({"width": 33}, "width: expected a multiple of 32, got 33"),
        ({"name": "A\n"}, r"name: expected a string matching ^[a-z]+$, got 'A\n'"),
        ({"name": "all"}, "name: 'all' is reserved"),
        ({"mode": "slow"}, "mode: expected 'fast' or 'exact', got 'slow'"),
        ({"position": 3}, "position: expected an array, got 3"),
        ({"position": [1]}, "position[1]: required value is missing"),
        ({"position": [1, 2, 3]}, "position: expected a length of at most 2, got [1, 2, 3]"),
        ({"axes": []}, "axes: expected a length of at least 1, got []"),
        ({"axes": [3]}, "axes[0]: expected a table of keys, got 3"),
        ({"axes": [{"speed": 1}, {}]}, "axes[1].speed: required value is missing"),
        ({"rat": 1}, "rat: unknown key"),
        ({"a\nb": 1}, r"'a\nb': unknown key"),
        ([], "expected a table of keys, got []"),
    ],
)
def test_message_has_key_path_expectation_and_value(values, expected):
    with pytest.raises(ValidationError) as error:
        Configuration.model_validate(values)
    assert format_validation_error(error.value) == expected


def test_long_value_is_truncated():
    with pytest.raises(ValidationError) as error:
        Configuration(rate="x" * 10_000)
    assert len(format_validation_error(error.value)) < 80


def test_invalid_json_reports_position():
    with pytest.raises(ValidationError) as error:
        TypeAdapter(Axis).validate_json('{"speed": ')
    assert format_validation_error(error.value).startswith("invalid JSON (")
    assert "line 1" in format_validation_error(error.value)
