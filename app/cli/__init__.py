"""The `vptz` command."""
