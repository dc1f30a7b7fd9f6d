"""Key frames and interpolation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vptz.core.annotation import interpolation, provenance
from vptz.core.annotation.track import AnnotationTrack, FrameStatus
from vptz.core.geometry import Camera, compute_angle, compute_unit_vector
from vptz.core.projections import EQUIRECTANGULAR, Flat

TIMES = np.arange(21) / 10
records = st.tuples(st.floats(-180, 180), st.floats(-90, 90), st.floats(1, 80), st.floats(1, 80))


def make_track(key_frames, times=TIMES, projection=EQUIRECTANGULAR):
    track = AnnotationTrack.create_empty("t", times, projection)
    for frame, record in key_frames.items():
        track = track.set_key_frame(frame, record)
    return track


def get_records(track):
    sequence = track.to_sequence()
    return dict(zip(sequence.frames.tolist(), sequence.records.tolist(), strict=True))


@pytest.mark.parametrize(
    ("start", "end", "middle"),
    [
        ((170, 0, 10, 20), (-160, 0, 20, 40), (-175, 0, 15, 30)),  # across the seam
        ((0, 70, 5, 5), (180, 80, 5, 5), (0, 85, 5, 5)),  # across the pole
        ((-45, 45, 5, 5), (45, 45, 5, 5), (0, 54.736, 5, 5)),  # atan(sqrt 2)
        ((0, 0, 5, 5), (180, 0, 5, 5), (90, 0, 5, 5)),
    ],
)
def test_midpoint_between_key_frames(start, end, middle):
    actual = get_records(make_track({2: start, 12: end}))
    assert list(actual) == list(range(2, 13))
    assert actual[7] == pytest.approx(middle)


@given(records, records)
def test_centre_follows_the_shortest_arc_at_constant_speed(start, end):
    centres = [
        compute_unit_vector(*row[:2])
        for row in get_records(make_track({0: start, 20: end})).values()
    ]
    total_angle = compute_angle(centres[0], centres[-1])
    for frame, centre in enumerate(centres):
        assert compute_angle(centres[0], centre) == pytest.approx(
            total_angle * frame / 20, abs=2e-3
        )
        assert compute_angle(centre, centres[-1]) == pytest.approx(
            total_angle * (1 - frame / 20), abs=2e-3
        )


def test_flat_boxes_are_interpolated_in_pixels_by_timestamp():
    track = make_track(
        {0: (0, 0, 10, 10), 2: (400, 80, 50, 10)}, np.array([0, 0.1, 0.4]), Flat(Camera())
    )
    assert get_records(track)[1] == [100, 20, 20, 10]


def test_absence_preserves_other_frames_and_a_key_frame_shortens_it():
    track = make_track({0: (0, 0, 5, 5), 10: (40, 20, 9, 9), 20: (0, 0, 5, 5)})
    absent = track.mark_absent(6, 15)
    assert list(get_records(absent)) == [*range(6), *range(16, 21)]
    for frame, record in get_records(absent).items():
        assert record == pytest.approx(get_records(track)[frame], abs=2e-3)
    assert absent.set_key_frame(8, (1, 1, 1, 1)).list_spans(FrameStatus.ABSENT).tolist() == [
        [9, 15]
    ]
    assert absent.set_key_frame(13, (1, 1, 1, 1)).list_spans(FrameStatus.ABSENT).tolist() == [
        [6, 12]
    ]
    assert len(get_records(absent.clear_span(6, 15))) == 21


def test_tracked_boxes_do_not_overwrite_key_frames_or_absences():
    track = make_track({0: (0, 0, 5, 5), 4: (8, 0, 5, 5)}).mark_absent(2, 2)
    actual = get_records(track.set_tracked_boxes(np.arange(6), np.full((6, 4), 7.0), "stc"))
    assert actual == {0: [0, 0, 5, 5], 1: [7] * 4, 3: [7] * 4, 4: [8, 0, 5, 5], 5: [7] * 4}


def test_drift_correction_is_distributed_over_the_segment():
    drifting = np.array([[179.0, 0, 10, 10], [-178, 0, 10, 10]])
    corrected = interpolation.apply_drift_correction(
        drifting, np.array([0.5, 1]), np.array([178.0, 0, 40, 10]), flat=False
    )
    assert corrected == pytest.approx(np.array([[177, 0, 20, 10], [178, 0, 40, 10]]), abs=0.01)


frames = st.integers(0, 20)
edits = st.lists(st.tuples(st.sampled_from("kkact"), frames, frames, records), max_size=8)


@given(records, edits, frames)
def test_provenance_round_trips_and_never_changes_the_ground_truth(first, edits, modified_frame):
    track = make_track({0: first})
    for operation, a, b, record in edits:
        track = {
            "k": track.set_key_frame(a, record),
            "a": track.mark_absent(*sorted((a, b))),
            "c": track.clear_span(*sorted((a, b))),
            "t": track.set_tracked_boxes(np.array([a]), np.array([record]), "stc"),
        }[operation]
    track = track.set_key_frame(modified_frame, first) if not len(track.anchors) else track
    sequence, stored_provenance = track.to_sequence(), provenance.format_provenance(track)
    assert provenance.build_track(sequence, TIMES, stored_provenance).is_equivalent(track)

    sequence.records[modified_frame % len(sequence.frames), 2] += 0.001
    for stale in (
        stored_provenance,
        {"interpolated": "0-999", "absent": "3"},
        {"tracked": ["mine"]},
    ):
        rebuilt = provenance.build_track(sequence, TIMES, stale).to_sequence()
        assert rebuilt.compute_fingerprint() == sequence.compute_fingerprint()
