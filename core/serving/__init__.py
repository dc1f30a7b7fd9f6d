"""The virtual camera as an IP camera, in real time. See docs/serve.md."""
