import sys
from types import SimpleNamespace

import pytest

from vptz.core.runtime.request_handler import _is_torch_on_gpu


@pytest.mark.parametrize(
    ("has_cuda_context", "mps_bytes", "expected"),
    [(False, None, False), (True, None, True), (False, 0, False), (False, 4096, True)],
)
def test_pytorch_is_on_a_gpu_once_it_uses_cuda_or_mps(
    monkeypatch, has_cuda_context, mps_bytes, expected
):
    torch = SimpleNamespace(
        cuda=SimpleNamespace(is_initialized=lambda: has_cuda_context),
        backends=SimpleNamespace(mps=SimpleNamespace(is_available=lambda: mps_bytes is not None)),
        mps=SimpleNamespace(current_allocated_memory=lambda: mps_bytes),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert _is_torch_on_gpu() == expected
