"""Detection of non-equirectangular frame layouts from pixel data.

Only positive evidence counts. OpenCV is not used, since its thread pool does not survive a fork.
"""

import itertools

import numpy as np

from vptz.core.projections import Cubemap, EquiAngularCubemap
from vptz.core.video.frame_source import Frame

BLANK = "blank"  # the frame has too little contrast to be evidence either way
MIN_FRAME_SIDE = 48
GRID_SIDE = 96  # samples along the shorter side of a region
MAX_DISPARITY = 3  # between stereo views, in grid samples
MAX_FLAT_ASPECT = 1.9
MAX_RADIAL_ASPECT = 1.7  # excludes 16:9 panoramas, in which a room's corners can look radial
# Luma levels, from 0 to 255.
MIN_CONTRAST = 16
MAX_BLACK_LEVEL = 56
MIN_EDGE_DEVIATION = 3
MIN_TEXTURE_LEVEL = 1
MIN_POLE_DEVIATION = 6
EDGE_BIN_COUNT = 16
MIN_MATCHED_EDGES = 6  # of a cube's 24 face edges
# Rows and columns of faces, and the pixels of padding around them. EAC has 2.
CUBE_GRIDS = (2, 3, 0), (2, 3, 2), (3, 2, 0), (1, 6, 0), (6, 1, 0)


def detect_layout(frame: Frame, pixel_aspect: float = 1.0) -> str | None:
    """Return a key of layout_validation.LAYOUTS, BLANK, or None if there is no evidence."""
    if min(frame.size) < MIN_FRAME_SIDE:
        return None
    plane, gain = get_luma(frame)
    grid = _sample_grid(plane, 1.0) * gain
    if np.ptp(grid) < 2 * MIN_CONTRAST:
        return BLANK
    aspect = frame.size[0] * pixel_aspect / frame.size[1]
    for axis, half_aspect in (1, aspect / 2), (0, aspect * 2):
        if all(
            find_lens_circle(half, gain, half_aspect) for half in np.array_split(plane, 2, axis)
        ):
            return "dual fisheye" if axis else "stacked dual fisheye"
    if find_lens_circle(plane, gain, aspect):
        return "fisheye"
    if 1.5 < aspect < 2.5 and _has_matching_rims(plane, gain):
        return "dual fisheye"
    averaged = _compute_block_means(plane) * gain
    is_top_bottom, is_side_by_side = (_has_equal_halves(averaged, axis) for axis in (0, 1))
    if is_top_bottom != is_side_by_side:  # a tiled pattern repeats along both axes
        return "top-bottom stereo" if is_top_bottom else "side-by-side stereo"
    if any(_has_cube_edges(plane, gain, *shape) for shape in CUBE_GRIDS):
        return _detect_cube_layout(plane, gain)
    if _has_barrel_seam(plane, gain):
        return "barrel"
    if aspect < MAX_FLAT_ASPECT and _is_perspective_image(plane, gain, averaged):
        return "flat"
    if 0.9 < aspect < 1.1 and _has_open_borders(plane, gain, averaged):
        return "unmasked fisheye"
    # Most panoramas are 2:1, so that aspect needs stronger evidence.
    if _has_no_seam_or_poles(plane, gain, averaged, 3.2 if aspect < MAX_FLAT_ASPECT else 5.0):
        return "unmasked fisheye"
    if aspect < MAX_RADIAL_ASPECT and _has_radial_edges(plane, gain, averaged):
        return "fisheye"
    return None


def get_luma(frame: Frame) -> tuple[np.ndarray, float]:
    """Return Y, or G of an RGB frame, and the gain that scales it to levels from 0 to 255."""
    index = int(frame.rgb_matrix[1, :3].argmax())
    plane = frame.planes[index]
    return plane, 255 * frame.rgb_matrix[1, index] / np.iinfo(plane.dtype).max


def _sample_grid(plane: np.ndarray, aspect: float, side: int = GRID_SIDE) -> np.ndarray:
    """Resample `plane` to a width / height of `aspect`, with `side` on the shorter side."""
    shape = round(side * max(1 / aspect, 1)), round(side * max(aspect, 1))
    rows, columns = (
        ((np.arange(count) + 0.5) * length / count).astype(int)
        for count, length in zip(shape, plane.shape, strict=True)
    )
    return plane[rows[:, None], columns].astype(np.float32)


def _compute_block_means(plane: np.ndarray) -> np.ndarray:
    """Downsample `plane` to GRID_SIDE x GRID_SIDE with a box filter."""
    samples = _sample_grid(plane, 1.0, 4 * GRID_SIDE)
    return samples.reshape(GRID_SIDE, 4, GRID_SIDE, 4).mean(axis=(1, 3))


def find_lens_circle(plane: np.ndarray, gain: float, aspect: float) -> tuple[float, ...] | None:
    """Find a lens circle, either at the display `aspect` or stretched to fit.

    Return the approximate x and y of its centre and of its radius, as fractions of the plane.
    """
    for ratio in dict.fromkeys([aspect, 1.0]) if 0.4 < aspect < 2.5 else ():
        grid = _sample_grid(plane, ratio) * gain
        if disc := _find_bright_disc(grid):
            ((row, column), radius), (height, width) = disc, grid.shape
            return (column + 0.5) / width, (row + 0.5) / height, radius / width, radius / height
    return None


def _find_bright_disc(grid: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Find a sharp-edged disc that spans most of the grid's shorter side, on black."""
    corner_indices = np.r_[:4, -4:0]
    black_level = np.median(grid[corner_indices[:, None], corner_indices])
    is_foreground = grid > black_level + MIN_CONTRAST / 2
    if black_level > MAX_BLACK_LEVEL or is_foreground.mean() < 0.2:
        return None
    points = np.vstack([_find_row_ends(is_foreground), _find_row_ends(is_foreground.T)[:, ::-1]])
    if len(points) < GRID_SIDE:
        return None
    center, radius = _fit_circle(points, grid.shape)
    offsets = points - center
    on_circle = offsets[abs(np.hypot(*offsets.T) - radius) < 1.5]
    quadrant_counts = np.bincount((on_circle > 0) @ (1, 2), minlength=4)
    if radius < 0.4 * GRID_SIDE or len(on_circle) < len(points) / 2 or quadrant_counts.min() < 8:
        return None
    rows, columns = np.indices(grid.shape)
    distance = np.hypot(rows - center[0], columns - center[1]) - radius
    outside, rim = distance > 2, (distance > -6) & (distance < -2)
    is_disc = (
        outside.mean() > 0.03
        and is_foreground[outside].mean() < 0.15  # a camera may overlay a timestamp
        and np.median(grid[rim]) > black_level + MIN_CONTRAST
    )
    return (center, radius) if is_disc else None


def _find_row_ends(is_foreground: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each row's outermost foreground samples, except at the border."""
    rows, last_column = np.flatnonzero(is_foreground.any(axis=1)), is_foreground.shape[1] - 1
    columns = np.r_[
        is_foreground[rows].argmax(axis=1), last_column - is_foreground[rows, ::-1].argmax(axis=1)
    ]
    return np.column_stack([np.tile(rows, 2), columns])[(columns > 0) & (columns < last_column)]


def _fit_circle(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, float]:
    """Return (center, radius), by a Hough transform over centers near that of `shape`."""
    shifts = np.array(list(itertools.product(range(-10, 11), repeat=2)))
    centers = (np.array(shape) - 1) / 2 + shifts
    radii = np.hypot(points[:, 0] - centers[:, :1], points[:, 1] - centers[:, 1:]).astype(int)
    bin_count = radii.max() + 2
    bins = radii + np.arange(len(centers))[:, None] * bin_count
    votes = np.bincount(bins.ravel(), minlength=len(centers) * bin_count)
    center_index, radius = divmod(int((votes[:-1] + votes[1:]).argmax()), bin_count)
    return centers[center_index], radius + 1.0


def _has_matching_rims(plane: np.ndarray, gain: float) -> bool:
    """Whether the frame's halves mirror each other on one circle, as back-to-back lenses do.

    This finds dual fisheye whose corners are not black.
    """
    height, width = plane.shape
    angles = np.linspace(0, 2 * np.pi, 256, endpoint=False) + np.pi / 256
    radii = np.linspace(0.6, 0.998, 41)[:, None]  # relative to the circle that fills a half
    rows = ((1 + radii * np.sin(angles)) * height / 2).astype(int)
    columns = ((1 + radii * np.cos(angles)) * width / 4).astype(int)
    left, mirrored, shifted = (
        plane[rows, indices].reshape(len(radii), -1, 4).mean(axis=2) * gain
        for indices in (columns, width - 1 - columns, columns + width // 2)
    )
    differences = abs(left - mirrored)
    distances = differences.mean(axis=1)
    best = distances.argmin()
    # The outermost circles follow the poles and the seam, where a smooth panorama matches too.
    if radii[best, 0] > 0.95 and _measure_poles(plane, gain).max() < MIN_POLE_DEVIATION:
        return False
    # A match is no evidence where it also holds shifted (horizontal bands), on the other circles
    # (a symmetric panorama), or where the image is uniform (black borders).
    baselines = np.minimum(abs(left[best] - shifted[best]), np.median(differences, axis=0))
    is_textured = abs(left[best] - np.roll(left[best], 1)) > 1
    is_evidence = is_textured & (baselines > MIN_CONTRAST / 2) & (differences[best] < baselines / 3)
    return bool(is_evidence.mean() > 0.25 and distances[best] < 0.3 * np.median(distances))


def _has_equal_halves(grid: np.ndarray, axis: int) -> bool:
    """Whether the halves along `axis` match up to parallax, in a texture with no shorter period."""
    detail = grid - grid.mean(axis=0) - grid.mean(axis=1, keepdims=True) + grid.mean()
    first, second = np.split(detail, 2, axis)
    difference = min(
        (first - np.roll(second, disparity, axis=1)).std()
        for disparity in range(-MAX_DISPARITY, MAX_DISPARITY + 1)
    )
    # Every shorter period that divides a half has a multiple in this range.
    shifts = range(GRID_SIDE // 6, GRID_SIDE // 3 + 1)
    baseline = min((detail - np.roll(detail, shift, axis)).std() for shift in shifts)
    # A smooth gradient, or two equal objects on a uniform background, is not evidence.
    textured_fraction = (_compute_texture_levels(grid) > MIN_TEXTURE_LEVEL).mean()
    return bool(
        textured_fraction > 0.25
        and baseline > 0.8 * detail.std() > MIN_CONTRAST / 4
        and difference < 0.35 * baseline
    )


def _compute_texture_levels(grid: np.ndarray) -> np.ndarray:
    """Return the magnitude of the mixed second difference, which is 0 on ramps and stripes."""
    return abs(np.diff(np.diff(grid, axis=0), axis=1))


def _is_perspective_image(plane: np.ndarray, gain: float, grid: np.ndarray) -> bool:
    """Whether `plane` is a natural image with neither a continuous seam nor constant poles."""
    seam_difference, adjacent_difference = _measure_seam(plane, gain)
    # In noise and in repetitive patterns, columns 4 samples apart differ as much as any others.
    nearby_difference = abs(grid[:, 4:] - grid[:, :-4]).mean()
    min_seam_difference = max(MIN_CONTRAST, 4 * adjacent_difference, 2 * nearby_difference)
    return bool(
        seam_difference > min_seam_difference
        and _measure_poles(plane, gain).min() > MIN_POLE_DEVIATION
        and _is_natural_image(grid, 3.5)
    )


def _measure_seam(plane: np.ndarray, gain: float) -> tuple[float, float]:
    """Return the mean difference of the outermost columns, and that of their neighbours."""
    left, next_left, next_right, right = plane[:, [0, 1, -2, -1]].T * gain
    adjacent_difference = max(abs(left - next_left).mean(), abs(right - next_right).mean())
    return abs(left - right).mean(), adjacent_difference


def _measure_poles(plane: np.ndarray, gain: float) -> np.ndarray:
    """Return the standard deviations of the first and the last row."""
    return (plane[[0, -1]] * gain).std(axis=1)


def _is_natural_image(grid: np.ndarray, min_tail_ratio: float) -> bool:
    """Natural images have texture almost everywhere, with a heavier tail than noise has."""
    lower_quartile, median, tail = np.quantile(_compute_texture_levels(grid), [0.25, 0.5, 0.9])
    return bool(
        lower_quartile > 0 and median > MIN_TEXTURE_LEVEL and tail > min_tail_ratio * median
    )


def _has_no_seam_or_poles(
    plane: np.ndarray, gain: float, grid: np.ndarray, min_tail_ratio: float
) -> bool:
    """Whether a natural image has a step at its seam, and contrast in its polar rows."""
    seam_difference, adjacent_difference = _measure_seam(plane, gain)
    deviations = _measure_poles(plane, gain)
    # One polar row may have a logo, so it suffices only if it and the step are both extreme.
    is_extreme = min(seam_difference, deviations.max()) > 3 * MIN_CONTRAST
    return bool(
        seam_difference > max(MIN_CONTRAST, 2.2 * adjacent_difference)
        and (deviations.min() > MIN_CONTRAST or is_extreme)
        and _is_natural_image(grid, min_tail_ratio)
    )


def _has_radial_edges(plane: np.ndarray, gain: float, grid: np.ndarray) -> bool:
    """Whether edges are radial or tangential along all four diagonals, as under a ceiling lens.

    In a level panorama, the edges there are vertical or horizontal.
    """
    y_gradients, x_gradients = np.gradient(grid)
    gradients = x_gradients + 1j * y_gradients
    y, x = (np.indices(grid.shape) + 0.5) * 2 / GRID_SIDE - 1
    bearings, radii = np.arctan2(y, x), np.hypot(x, y)
    is_diagonal = (abs(np.sin(2 * bearings)) > 0.7) & (radii > 0.3) & (radii < 1)
    quadrants, weights = ((x > 0) + 2 * (y > 0))[is_diagonal], abs(gradients)[is_diagonal]
    alignments = np.cos(4 * (np.angle(gradients) - bearings))[is_diagonal]
    scores = np.bincount(quadrants, weights * alignments) / (np.bincount(quadrants, weights) + 1)
    return bool(
        scores.min() > 0.2
        and scores.mean() > 0.28
        and _measure_poles(plane, gain).max() > MIN_POLE_DEVIATION
        and _is_natural_image(grid, 3.2)
    )


def _has_open_borders(plane: np.ndarray, gain: float, grid: np.ndarray) -> bool:
    """Whether `plane` has a discontinuous seam, and a first or last row that is not a pole."""
    seam_difference, adjacent_difference = _measure_seam(plane, gain)
    # Neighbouring blocks are correlated in a scene, but not in noise.
    is_scene = abs(np.diff(grid, axis=1)).mean() < 0.3 * grid.std()
    return bool(
        is_scene
        and seam_difference > max(MIN_CONTRAST, 4 * adjacent_difference)
        and _measure_poles(plane, gain).max() > MIN_CONTRAST
    )


def _has_barrel_seam(plane: np.ndarray, gain: float) -> bool:
    """Whether the frame wraps around at 4/5 of its width, where the two polar discs begin."""
    boundary = plane.shape[1] // 5 * 4
    # The band has 1% of overlap, so its first column recurs shortly before the boundary.
    overlap_start = boundary - boundary // 40 - 1
    rows = plane[:: max(len(plane) // 256, 1)]
    first, last, after = rows[:, [0, -1, boundary + 2]].T * gain
    step = min(abs(first - after).mean(), abs(first - last).mean())
    if step < MIN_CONTRAST or first.std() < MIN_POLE_DEVIATION:
        return False
    distances = abs(rows[:, :boundary] * np.float32(gain) - first[:, None]).mean(axis=0)
    distance = distances[overlap_start:].min()
    baseline = distances[boundary // 4 : 3 * boundary // 4].min()  # a periodic pattern recurs here
    return bool(distance < 0.3 * min(step, first.std(), baseline))


def _detect_cube_layout(plane: np.ndarray, gain: float) -> str:
    """Return the 3x2 layout whose shared face edges match, or "other cubemap"."""
    for layout, padding in (Cubemap, 0), (EquiAngularCubemap, 2):
        faces = _split_faces(plane, 2, 3, padding)
        edges = np.vstack([_sample_edges(face, 0) for face in faces]) * gain
        x, y, centre = layout.faces.swapaxes(0, 1)
        midpoints = (centre[:, None] + np.stack([-y, x, y, -x], axis=1)).reshape(-1, 3)
        partners = (midpoints @ midpoints.T - 2 * np.eye(len(midpoints))).argmax(axis=1)
        distances = abs(edges - edges[partners, ::-1]).mean(axis=1)
        baselines = np.median(abs(edges[:, None] - edges).mean(axis=2), axis=1)
        if np.quantile(distances / (baselines + 1), 0.75) < 0.4:
            return layout.name
    return "other cubemap"


def _split_faces(
    plane: np.ndarray, row_count: int, column_count: int, padding: int
) -> list[np.ndarray]:
    return [
        face
        for strip in np.array_split(plane[:, padding : plane.shape[1] - padding], row_count)
        for face in np.array_split(strip[padding : len(strip) - padding], column_count, axis=1)
    ]


def _has_cube_edges(
    plane: np.ndarray, gain: float, row_count: int, column_count: int, padding: int
) -> bool:
    """Whether the faces of this grid continue at edges that are not adjacent in the frame."""
    faces = _split_faces(plane, row_count, column_count, padding)
    if min(faces[-1].shape) < EDGE_BIN_COUNT:
        return False
    edges = np.vstack([_sample_edges(face, 0) for face in faces]) * gain
    interiors = np.vstack([_sample_edges(face, min(face.shape) // 4) for face in faces]) * gain
    # Two faces that meet traverse their common edge in opposite directions.
    distances = abs(edges[:, None] - edges[None, :, ::-1]).mean(axis=2)
    matched_count = inner_count = 0
    for index, (row, column, side) in enumerate(np.ndindex(row_count, column_count, 4)):
        row_step, column_step = ((-1, 0), (0, 1), (1, 0), (0, -1))[side]
        next_row, next_column = row + row_step, column + column_step
        next_face = next_row % row_count * column_count + next_column % column_count
        best, second_best = distances[index].argsort()[:2]
        distance, deviation = distances[index, best], edges[index].std()
        if (
            best // 4 != index // 4
            and best != 4 * next_face + (side + 2) % 4
            and deviation > MIN_EDGE_DEVIATION
            and distance < 0.35 * deviation
            # A periodic pattern has several matches, and a symmetric one matches at any depth.
            and distance < 0.5 * distances[index, second_best]
            and distance < 0.5 * abs(interiors[index] - interiors[best, ::-1]).mean()
        ):
            matched_count += 1
            inner_count += 0 <= next_row < row_count and 0 <= next_column < column_count
    return matched_count >= MIN_MATCHED_EDGES and inner_count >= 2


def _sample_edges(face: np.ndarray, depth: int) -> np.ndarray:
    """Return the binned top, right, bottom and left edges, clockwise, inset by `depth` pixels."""
    profiles = []
    for line in face[depth], face[:, -1 - depth], face[-1 - depth, ::-1], face[::-1, depth]:
        bounds = np.linspace(0, len(line), EDGE_BIN_COUNT + 1).round().astype(int)
        profiles.append(np.add.reduceat(line, bounds[:-1], dtype=float) / np.diff(bounds))
    return np.array(profiles)
