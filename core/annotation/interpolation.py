"""Interpolation of box records between key frames: in degrees, or in pixels if `flat`."""

import numpy as np

DECIMALS = 3  # the precision of saved files, so that displayed and saved boxes are equal


def interpolate_records(
    starts: np.ndarray, ends: np.ndarray, fractions: np.ndarray, flat: bool
) -> np.ndarray:
    """Interpolate sizes linearly, and centres along the shorter great-circle arc."""
    fractions = fractions[:, None]
    records = starts + fractions * (ends - starts)
    if not flat:
        start_vectors, end_vectors = _to_unit_vectors(starts), _to_unit_vectors(ends)
        cosine = (start_vectors * end_vectors).sum(axis=1, keepdims=True)
        tangents = end_vectors - cosine * start_vectors
        sine = np.linalg.norm(tangents, axis=1, keepdims=True)
        tangents /= np.maximum(sine, 1e-9)
        # Antipodal points have no unique shortest arc, so use the direction of increasing pan.
        is_antipodal = (sine[:, 0] < 1e-9) & (cosine[:, 0] < 0)
        tangents[is_antipodal] = _to_unit_vectors(starts[is_antipodal, :2] * (1, 0) + (90, 0))
        angle = fractions * np.arctan2(sine, cosine)
        records[:, :2] = _to_directions(start_vectors * np.cos(angle) + tangents * np.sin(angle))
    return round_records(records, flat)


def apply_drift_correction(
    records: np.ndarray, fractions: np.ndarray, end_record: np.ndarray, flat: bool
) -> np.ndarray:
    """Distribute a tracker's drift over `records` so that the last one equals `end_record`."""
    fractions = fractions[:, None]
    sizes = records[:, 2:] * (end_record[2:] / records[-1, 2:]) ** fractions
    all_records = np.vstack([records, end_record])
    centres = all_records[:, :2] + all_records[:, 2:] / 2 if flat else _to_unit_vectors(all_records)
    centres = centres[:-1] + fractions * (centres[-1] - centres[-2])
    return round_records(
        np.hstack([centres - sizes / 2 if flat else _to_directions(centres), sizes]), flat
    )


def round_records(records: np.ndarray, flat: bool) -> np.ndarray:
    """Round to `DECIMALS`, and clamp sizes to the range that the reader accepts."""
    min_size = 10.0**-DECIMALS
    records = np.round(records, DECIMALS) + 0.0
    records[:, 2:] = records[:, 2:].clip(min_size, None if flat else 180 - min_size)
    if not flat:
        records[records[:, 0] == -180, 0] = 180
    return records


def _to_unit_vectors(records: np.ndarray) -> np.ndarray:
    pan, tilt = np.radians(records[:, :2]).T
    return np.column_stack([np.cos(tilt) * np.sin(pan), np.sin(tilt), np.cos(tilt) * np.cos(pan)])


def _to_directions(vectors: np.ndarray) -> np.ndarray:
    x, y, z = vectors.T
    return np.degrees(np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))]))
