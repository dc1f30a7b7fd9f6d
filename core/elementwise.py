"""Elementwise maths under the same names for floats and for arrays.

A formula calls `xp = get_namespace(value)` and uses `xp.where` in place of a branch. It then serves
one run, at the speed of `math`, and a batch of runs, with an array element for each.
"""

import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

Values = Any  # a Python number, or an array whose last axis has an element per run

_COMMON_NAMES = "sin cos tan atan atan2 exp log sqrt copysign radians degrees ceil".split()  # noqa: SIM905

SCALAR_NAMESPACE = SimpleNamespace(
    **{name: getattr(math, name) for name in _COMMON_NAMES},
    hypot=math.hypot,
    remainder=math.remainder,
    rint=round,
    minimum=lambda a, b: b if b < a else a,
    maximum=lambda a, b: b if b > a else a,
    clip=lambda value, low, high: low if value < low else high if value > high else value,
    where=lambda condition, a, b: a if condition else b,
    logical_not=operator.not_,
    any=bool,
    max=lambda value: value,
    to_float=float,
    full_like=lambda _, value: value,
    take=lambda table, index: table[..., index].tolist(),
)
ARRAY_NAMESPACE = SimpleNamespace(
    **{name: getattr(np, name) for name in _COMMON_NAMES},
    hypot=lambda *values: np.sqrt(sum(value * value for value in values)),  # np.hypot is slow
    remainder=lambda value, divisor: value - divisor * np.rint(value / divisor),
    rint=np.rint,
    minimum=np.minimum,
    maximum=np.maximum,
    clip=lambda value, low, high: np.minimum(np.maximum(value, low), high),
    where=np.where,
    logical_not=np.logical_not,
    any=np.count_nonzero,
    max=np.max,
    to_float=lambda values: values.astype(float, copy=False),
    full_like=lambda template, value: np.full(template.shape, value),
    take=lambda table, indices: table.take(indices, axis=-1),
)


def get_namespace(value: Values) -> SimpleNamespace:
    return ARRAY_NAMESPACE if type(value) is np.ndarray else SCALAR_NAMESPACE
