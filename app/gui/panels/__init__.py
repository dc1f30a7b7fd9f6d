"""The panels for exploring a scenario."""
