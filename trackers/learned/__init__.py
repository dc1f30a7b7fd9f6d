"""Trackers that run a neural network, and their models. PyTorch is imported on first use."""
