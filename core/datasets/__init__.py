"""Readers for scenarios, datasets and ground truth files."""
