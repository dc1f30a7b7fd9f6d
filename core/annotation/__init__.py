"""Editing and saving ground truth, independent of the GUI."""
