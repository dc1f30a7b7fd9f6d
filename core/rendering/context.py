"""OpenGL contexts and shader programs."""

import os
import re
import sys
from functools import partial
from importlib.resources import files
from typing import Any

import moderngl

from vptz.core.errors import InputError

MIN_RENDER_THREADS = 4
MAX_EGL_DEVICES = 64
SOFTWARE_RENDERER = re.compile("llvmpipe|softpipe|swrast|swiftshader", re.IGNORECASE)
INSTALL_HINT = (
    "on Debian or Ubuntu run: sudo apt install libegl1 libgl1 libgl1-mesa-dri"
    if sys.platform == "linux"
    else "update the graphics driver"
)


def configure_software_renderer() -> None:
    """Set llvmpipe's thread count. Call this before creating any context.

    With one thread per core on a small machine, a single preempted thread stalls each draw call.
    """
    if (os.cpu_count() or 1) < MIN_RENDER_THREADS and "LP_NUM_THREADS" not in os.environ:
        # putenv leaves os.environ unchanged, so that workers choose their own thread count.
        os.putenv("LP_NUM_THREADS", str(MIN_RENDER_THREADS))


def create_headless_context() -> moderngl.Context:
    """Create a windowless context. Use it in `with context:`, on the creating thread only."""
    configure_software_renderer()
    try:
        return _create_egl_context() if sys.platform == "linux" else _create_context()
    except Exception as error:  # glcontext raises plain Exception
        raise InputError(f"no OpenGL 3.3 ({error}); {INSTALL_HINT}") from None


def _create_egl_context() -> moderngl.Context:
    """Use the first hardware device that works, or else the first software device."""
    # The versioned names are all that the runtime packages install.
    create = partial(_create_context, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1")
    if "GLCONTEXT_DEVICE_INDEX" in os.environ:  # glcontext lets it override device_index
        return create()
    software: moderngl.Context | None = None
    errors = []
    for device_index in range(MAX_EGL_DEVICES):
        try:
            context = create(device_index=device_index)
        except Exception as error:
            errors.append(error)
            if "requested device index" in str(error):  # there are no more devices
                break
            continue
        if not SOFTWARE_RENDERER.search(context.info["GL_RENDERER"]):
            if software:
                software.release()
            return context
        if software:
            context.release()
        software = software or context
    if software is None:
        raise errors[0]
    return software


def _create_context(**settings: Any) -> moderngl.Context:
    return moderngl.create_context(require=330, standalone=True, **settings)


def read_shader_source(name: str) -> str:
    return files("vptz.shaders").joinpath(name).read_text(encoding="utf-8")


def _expand_includes(source: str) -> str:
    """moderngl expands only the includes of the top-level source."""
    return re.sub(
        r'#include "(.+)"', lambda match: _expand_includes(read_shader_source(match[1])), source
    )


def load_program(
    context: moderngl.Context,
    vertex: str,
    fragment: str,
    aliases: dict[str, str] | None = None,
    /,
    **defines: int | str,
) -> moderngl.Program:
    """Compile two files in shaders/.

    They may `#include` "defines", any .glsl file there or in projections/, and a key of `aliases`,
    which maps include names to files.
    """
    for prefix in ("", "projections/"):
        for entry in files("vptz.shaders").joinpath(prefix).iterdir():
            if entry.name.endswith(".glsl"):
                context.includes[prefix + entry.name] = read_shader_source(prefix + entry.name)
    for alias, name in (aliases or {}).items():
        context.includes[alias] = _expand_includes(read_shader_source(name))
    context.includes["defines"] = "".join(
        f"#define {name} {value}\n" for name, value in defines.items()
    )
    return context.program(read_shader_source(vertex), read_shader_source(fragment))


def get_uniform(program: moderngl.Program, name: str) -> moderngl.Uniform:
    uniform = program[name]
    assert isinstance(uniform, moderngl.Uniform)
    return uniform
