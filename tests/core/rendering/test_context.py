"""The choice of EGL device. The devices are mocks, since a test machine has only its own."""

import sys
from unittest.mock import Mock

import moderngl
import pytest

from vptz.core.errors import InputError
from vptz.core.rendering.context import create_headless_context

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="EGL is used on Linux only")


def install_mock_devices(monkeypatch, renderer_names):
    """A name of None is a device that fails to initialise. Returns each device's context."""
    contexts = [name and Mock(info={"GL_RENDERER": name}) for name in renderer_names]

    def create_context(device_index=0, **settings):
        if device_index >= len(contexts):
            raise Exception(f"requested device index {device_index}, but found fewer devices")
        if contexts[device_index] is None:
            raise Exception("eglInitialize failed (0x3001)")
        return contexts[device_index]

    monkeypatch.delenv("GLCONTEXT_DEVICE_INDEX", raising=False)
    monkeypatch.setattr(moderngl, "create_context", create_context)
    return contexts


@pytest.mark.parametrize(
    ("renderer_names", "expected_index"),
    [
        ([None, "llvmpipe (LLVM 15)"], 1),
        (["llvmpipe (LLVM 15)", None, "NVIDIA H100"], 2),
        (["llvmpipe (LLVM 15)", "softpipe"], 0),
    ],
)
def test_a_working_hardware_device_is_preferred(monkeypatch, renderer_names, expected_index):
    contexts = install_mock_devices(monkeypatch, renderer_names)
    expected = contexts[expected_index]
    assert create_headless_context() is expected
    assert all(context.release.called != (context is expected) for context in contexts if context)


def test_the_first_devices_error_is_reported_if_none_works(monkeypatch):
    install_mock_devices(monkeypatch, [None, None])
    with pytest.raises(InputError, match=r"no OpenGL 3\.3 \(eglInitialize failed"):
        create_headless_context()
