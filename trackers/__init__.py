"""Trackers, controllers and adapters."""
