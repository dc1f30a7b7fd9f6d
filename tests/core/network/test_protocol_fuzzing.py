import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_mutated_rtsp_and_visca_messages_cause_no_crash_and_no_motion():
    result = subprocess.run(
        [sys.executable, "-m", "support.protocol_fuzzing", "1500", "1"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffer counts as memory
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode, result.stderr) == (0, "")
