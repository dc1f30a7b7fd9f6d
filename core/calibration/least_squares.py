"""A robust non-linear least-squares fit, for a few parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MAX_ITERATIONS = 60
_CAUCHY_WIDTH = 3.0  # median absolute residuals


class Fit(NamedTuple):
    parameters: np.ndarray
    standard_errors: np.ndarray
    residual: float  # the median absolute value


def fit_parameters(
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    initial: Sequence[float] | np.ndarray,
    min_noise: float,
) -> Fit:
    """Levenberg-Marquardt with a Cauchy loss. `min_noise` is the residuals' resolution."""
    parameters, damping = np.array(initial, float), 1e-3
    residuals = compute_residuals(parameters)
    for _ in range(MAX_ITERATIONS):
        noise = max(float(np.median(np.abs(residuals))), min_noise)
        width = _CAUCHY_WIDTH * noise
        steps = np.diag(1e-6 * np.maximum(np.abs(parameters), 1))
        jacobian = np.column_stack(
            [(compute_residuals(parameters + step) - residuals) / step.max() for step in steps]
        )
        weighted = jacobian.T / (1 + (residuals / width) ** 2)
        normal = weighted @ jacobian + 1e-12 * np.eye(len(parameters))
        loss = np.log1p((residuals / width) ** 2).sum()
        while damping < 1e6:
            damped = normal + damping * np.diag(np.diag(normal))
            candidate = parameters - np.linalg.solve(damped, weighted @ residuals)
            candidate_residuals = compute_residuals(candidate)
            if (gain := loss - np.log1p((candidate_residuals / width) ** 2).sum()) > 0:
                parameters, residuals, damping = candidate, candidate_residuals, damping / 10
                break
            damping *= 10
        if not gain > 1e-6:
            break
    standard_errors = 1.5 * noise * np.sqrt(np.abs(np.diag(np.linalg.pinv(normal, 1e-18))))
    return Fit(parameters, standard_errors, float(np.median(np.abs(residuals))))
