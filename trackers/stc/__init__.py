"""Spatio-temporal context trackers, which share one correlation core."""
