"""The desktop GUI.

Imports go one way: application, panels, debugger | annotation | results, shell, widgets, model.
"""
