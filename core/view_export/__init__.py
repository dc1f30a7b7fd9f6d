"""Export of rendered views with their boxes, as a training set for detectors."""
