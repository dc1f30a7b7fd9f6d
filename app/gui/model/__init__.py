"""The GUI's state and logic. Nothing in this package imports imgui or needs a display."""
