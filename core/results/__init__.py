"""The result store: its schema, its files, and replay."""
