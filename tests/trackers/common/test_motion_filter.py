import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vptz.trackers.common.motion_filter import (
    MotionState,
    apply_angular_offset,
    compute_angular_offset,
)

DIRECTIONS = st.tuples(st.floats(-180, 180), st.floats(-90, 90))
TIMES = [0.03, 0.1, 0.35, 0.4, 0.9, 1.0, 1.45, 1.5, 2.0]


def compute_haversine(a, b):
    pan_a, tilt_a, pan_b, tilt_b = map(math.radians, (*a, *b))
    pan_term = math.cos(tilt_a) * math.cos(tilt_b) * math.sin((pan_b - pan_a) / 2) ** 2
    half_chord = math.sqrt(math.sin((tilt_b - tilt_a) / 2) ** 2 + pan_term)
    return math.degrees(2 * math.asin(min(half_chord, 1)))


def run_filter(get_direction, times=TIMES):
    motion = MotionState.create_stationary(get_direction(0), 0, speed_std=30)
    for time in times:
        motion = motion.apply_measurement(get_direction(time), time, std=0.1)
    return motion


@given(DIRECTIONS, DIRECTIONS)
def test_offset_has_great_circle_length_and_is_invertible(origin, destination):
    right, up = compute_angular_offset(origin, destination)
    assert math.hypot(right, up) == pytest.approx(compute_haversine(origin, destination), abs=1e-4)
    assert compute_haversine(apply_angular_offset(origin, right, up), destination) < 1e-4


@pytest.mark.parametrize(("pan", "tilt"), [(0, 0), (135, 0), (170, -40)])
def test_irregular_measurements_predict_constant_velocity_across_the_seam(pan, tilt):
    def get_direction(time):
        return pan + 20 * time, tilt

    predicted = run_filter(get_direction).predict_state(2.5).direction
    assert compute_haversine(predicted, get_direction(2.5)) < 2  # it moves 10 degrees


def test_prediction_continues_over_the_pole():
    def get_direction(time):
        tilt = 55 + 20 * time
        return (0, tilt) if tilt <= 90 else (180, 180 - tilt)

    motion = run_filter(get_direction, [step / 10 for step in range(1, 21)])
    predicted = motion.predict_state(2.2).direction
    assert compute_haversine(predicted, get_direction(2.2)) < 1.5  # it moves 4 degrees


def test_std_grows_without_measurements_and_for_erratic_motion():
    steady = run_filter(lambda time: (20 * time, 0))
    erratic = run_filter(lambda time: (15 * math.sin(6 * time), 0))
    assert (
        steady.position_std[0]
        < steady.predict_state(2.5).position_std[0]
        < steady.predict_state(4).position_std[0]
    )
    assert (
        erratic.predict_state(2.5).position_std[0] > 2 * steady.predict_state(2.5).position_std[0]
    )


def test_decay_time_adapts_to_constant_vertical_velocity():
    def measure_error(step_count):
        motion = run_filter(
            lambda time: (0, 5 * time), [step / 2 for step in range(1, step_count + 1)]
        )
        return abs(motion.predict_direction((step_count + 1) / 2)[1] - 2.5 * (step_count + 1))

    assert measure_error(20) < 0.6 * measure_error(2)
