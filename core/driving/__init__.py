"""Runs a tracker and a controller on a network camera. See docs/drive.md."""
