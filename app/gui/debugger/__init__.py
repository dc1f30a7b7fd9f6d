"""The panels, views and actions for debugging trackers."""
