"""Adapters for trackers that implement other interfaces."""
