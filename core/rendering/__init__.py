"""OpenGL rendering of views from decoded frames."""
