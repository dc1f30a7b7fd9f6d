"""The checks of `vptz doctor`. Each returns a one-line summary, or raises an exception.

Each imports its libraries itself, so that a broken library fails only the checks that use it.
"""

import importlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from vptz.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

MODULE_NAMES = {"imgui-bundle": "imgui_bundle", "opencv-python": "cv2", "pillow": "PIL.Image"}
REINSTALL_HINT = "run ./scripts/start, or reinstall it with pip"
SOFTWARE_RENDERERS = "llvmpipe", "software", "basic"

PANORAMA_WIDTH, PANORAMA_HEIGHT = 256, 128
FRAME_COUNT = 8
# RGB of the test panorama's quadrants, by row and column. Their corners meet at pan 0, tilt 0.
QUADRANT_COLORS = [[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (200, 200, 40)]]
COLOR_TOLERANCE = 6  # of 255
MIN_OVERLAP = 0.5


def check_dependencies() -> str:
    """Import each runtime dependency, and compare its version with the declared range."""
    from packaging.requirements import Requirement

    requirements = [
        requirement
        for requirement in map(Requirement, metadata.requires("vptz") or ())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""})
    ]
    # NumPy first, so that its dependents are not blamed for it; glfw after imgui-bundle, so that
    # both load one GLFW library.
    requirements.sort(key=lambda item: (item.name != "numpy", item.name == "glfw"))
    for requirement in requirements:
        name = requirement.name
        with suppress(metadata.PackageNotFoundError):  # opencv-contrib-python also provides cv2
            version = metadata.version(name)
            if not requirement.specifier.contains(version, prereleases=True):
                raise InputError(
                    f"{name} is {version}, expected {requirement.specifier}; {REINSTALL_HINT}"
                )
        try:
            importlib.import_module(MODULE_NAMES.get(name, name))
        except Exception as error:  # a binary incompatibility can raise any type
            raise InputError(f"cannot import {name} ({error}); {REINSTALL_HINT}") from error

    from vptz.core.versions import get_library_versions

    versions = get_library_versions()
    summary = ", ".join(
        f"{name} {versions[name]}" for name in ("numpy", "av", "moderngl", "opencv")
    )
    return f"imported {len(requirements)}, including {summary}"


def check_opengl() -> str:
    from vptz.core.rendering.renderer import Renderer

    with Renderer() as renderer, renderer.context as context:
        is_software = any(name in renderer.name.lower() for name in SOFTWARE_RENDERERS)
        return (
            f"{context.info['GL_VERSION']} on {renderer.name}"
            f"{' (software rendering)' if is_software else ''}; "
            f"panoramas up to {renderer.max_texture_size} pixels wide"
        )


def check_video() -> str:
    """Encode frames of increasing brightness, and decode them in reverse order, which seeks."""
    import numpy as np

    from vptz.core.video.frame_reader import FrameReader
    from vptz.core.video.loader import open_frame_source

    levels = [40 + 20 * index for index in range(FRAME_COUNT)]
    shape = PANORAMA_HEIGHT, PANORAMA_WIDTH, 3
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "doctor.mp4")
        _encode_video(path, [np.full(shape, level, np.uint8) for level in levels])
        with FrameReader(open_frame_source(path)) as reader:
            for index in reversed(range(FRAME_COUNT)):
                frame = reader.read_frame(index)
                samples = [*(plane.mean() for plane in frame.planes), 255]
                _compare_colors(f"frame {index}", frame.rgb_matrix @ samples, [levels[index]] * 3)
    return f"decoded {FRAME_COUNT} H.264 frames with the expected pixels"


def check_rendering() -> str:
    """Render the point where the panorama's quadrants meet, and sample each in the view."""
    import numpy as np

    from vptz.core.geometry import Camera
    from vptz.core.rendering.renderer import Renderer
    from vptz.core.video.frame_source import Frame

    colors = np.array(QUADRANT_COLORS, np.uint8)
    panorama = colors.repeat(PANORAMA_HEIGHT // 2, axis=0).repeat(PANORAMA_WIDTH // 2, axis=1)
    red, green, blue = panorama.transpose(2, 0, 1).copy()
    camera = Camera()
    with Renderer() as renderer:
        renderer.upload_frame(Frame((red, green, blue), np.eye(3, 4)))
        view = renderer.render(camera)
    for row, column in np.ndindex(2, 2):
        x, y = camera.width * (2 * column + 1) // 4, camera.height * (2 * row + 1) // 4
        _compare_colors(f"view pixel ({x}, {y})", view[y, x, ::-1], colors[row, column].tolist())
    return f"rendered a {camera.width}x{camera.height} view with the expected pixels"


def check_tracker() -> str:
    """Run camshift in a tracker process, on a target that leaves its initial box."""
    from vptz.app.conformance.runner import ConformanceRunner
    from vptz.app.conformance.scenes import CheckScene
    from vptz.core.rendering.renderer import Renderer
    from vptz.core.runtime.factory import RuntimeFactory
    from vptz.trackers.registry import parse_tracker_specs

    [spec] = parse_tracker_specs("camshift")
    with RuntimeFactory() as runtime_factory, Renderer() as renderer:
        runner = ConformanceRunner(spec, None, runtime_factory, renderer)
        run = runner.run_scene(CheckScene())
    if run.failure:
        raise InputError(f"the camshift process failed: {run.failure.message}")
    score = run.steps[-1].score
    overlap = score.overlap if score else 0.0
    if overlap < MIN_OVERLAP:
        raise InputError(
            f"camshift's last overlap is {overlap:.2f}, expected {MIN_OVERLAP} or more"
        )
    return f"camshift followed a target for {len(run.steps)} frames in a separate process"


def _encode_video(path: Path, images: list["np.ndarray"]) -> None:
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 16, {"crf": "10"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode(None))


def _compare_colors(label: str, actual: "np.ndarray", expected: list[int]) -> None:
    rounded = [round(float(value)) for value in actual]
    if any(abs(a - b) > COLOR_TOLERANCE for a, b in zip(rounded, expected, strict=True)):
        raise InputError(f"{label} has RGB {rounded}, expected {expected}")


CHECKS: dict[str, Callable[[], str]] = {
    "dependencies": check_dependencies,
    "OpenGL": check_opengl,
    "video": check_video,
    "rendering": check_rendering,
    "tracker": check_tracker,
}
