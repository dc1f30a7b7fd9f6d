"""Reusable drawing primitives and controls."""
