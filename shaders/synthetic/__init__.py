"""GLSL shaders of the scene generator."""
