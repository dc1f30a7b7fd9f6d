"""The versions of the libraries that can change a result."""

import platform
from functools import cache
from importlib.metadata import version


@cache
def get_library_versions() -> dict[str, str]:
    import cv2  # several distributions install it, so ask the module

    packages = {name: version(name) for name in ("vptz", "numpy", "av", "moderngl")}
    return {"python": platform.python_version(), **packages, "opencv": cv2.__version__}
