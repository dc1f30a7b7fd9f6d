"""The window of `vptz serve`."""
