"""Export of a run as an MP4 clip."""
