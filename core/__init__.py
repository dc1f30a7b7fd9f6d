"""The simulator. It imports nothing from the trackers, the API or the app."""
