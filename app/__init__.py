"""User interfaces: the command, the window, the report and the video export."""
