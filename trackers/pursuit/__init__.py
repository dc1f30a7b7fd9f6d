"""The `pursuit` tracker for pan-tilt-zoom cameras. docs/pursuit.md specifies the algorithm."""
