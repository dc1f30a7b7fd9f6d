"""Measures a network camera from its video and status. See docs/drive.md."""
