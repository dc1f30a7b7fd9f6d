"""The simulated clock, and the objects that drive it."""
