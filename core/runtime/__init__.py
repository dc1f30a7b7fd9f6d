"""Tracker isolation: each run's tracker and controller in a process of their own."""
