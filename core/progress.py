"""The callback through which slow operations report their progress."""

from collections.abc import Callable

# Receives a description and the completed fraction. It may raise to cancel the operation.
ProgressCallback = Callable[[str, float], None]


def ignore_progress(description: str, fraction: float) -> None:
    """The default callback, which does nothing."""
