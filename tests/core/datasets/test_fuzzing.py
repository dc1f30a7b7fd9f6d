import subprocess
import sys


def test_mutated_files_raise_only_input_errors(tmp_path, pytestconfig):
    command = [sys.executable, "-m", "support.fuzzing", str(tmp_path), "30", "0"]
    tests = pytestconfig.rootpath / "tests"
    result = subprocess.run(command, cwd=tests, capture_output=True, errors="replace", timeout=200)
    assert result.returncode == 0, result.stderr
