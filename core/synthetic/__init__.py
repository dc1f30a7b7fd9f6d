"""The scene generator: procedural 360° video of moving people, with exact ground truth.

Data flow: schema -> world (props, navigation, animation) -> scene_renderer -> encoding and
ground_truth. `generator` runs that pipeline, and `builtin` caches `demo` and `suite`.
"""

GENERATOR_VERSION = 3  # increment when the video or ground truth of a built-in scene changes
