"""The window, its main loop and menus, and the registry that features plug into."""
