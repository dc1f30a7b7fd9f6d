"""ONVIF: a server for the simulated camera, and a client for real cameras."""
