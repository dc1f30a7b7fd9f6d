"""The window of `vptz drive`."""
