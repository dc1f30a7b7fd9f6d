"""The appearance model of `pursuit`, and the patches and features that it is trained on."""
