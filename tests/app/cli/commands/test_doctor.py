import os
import re

import numpy as np
import pytest

from support.synthetic_video import write_scenario
from vptz.app.cli import diagnostics
from vptz.core.errors import InputError
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_reader import FrameReader

CHECK_NAMES = ["dependencies", "OpenGL", "video", "rendering", "tracker"]


def parse_statuses(result):
    return {name: status for status, name in re.findall(r"^(ok|FAIL) +(\w+)", result.stdout, re.M)}


def create_shadow_environment(directory, path, source):
    """Return an environment in which the file `path`, with `source`, is first on sys.path."""
    file = directory / "shadow" / path
    file.parent.mkdir(parents=True)
    file.write_text(source)
    paths = str(directory / "shadow"), os.environ["PYTHONPATH"]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def test_all_checks_pass(cli):
    result = cli("doctor")
    assert (result.returncode, result.stderr) == (0, "")
    assert parse_statuses(result) == dict.fromkeys(CHECK_NAMES, "ok")


@pytest.mark.parametrize(
    ("module", "exception"), [("av", "AttributeError"), ("numpy", "ImportError")]
)
def test_import_failure_names_the_dependency(cli, tmp_path, module, exception):
    environment = create_shadow_environment(
        tmp_path, f"{module}.py", f"raise {exception}('bad ABI')"
    )
    result = cli("doctor", env=environment)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and f"cannot import {module} (bad ABI)" in line
    statuses = parse_statuses(result)
    assert list(statuses) == CHECK_NAMES and statuses["video"] == "FAIL"


def test_missing_typer_gives_one_line(cli, tmp_path):
    environment = create_shadow_environment(
        tmp_path, "typer.py", "raise ImportError('bad', name='typer')"
    )
    result = cli("doctor", env=environment)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "cannot import typer" in line


def test_unsupported_version_fails(tmp_path, monkeypatch):
    (tmp_path / "av-18.0.0.dist-info").mkdir()
    (tmp_path / "av-18.0.0.dist-info" / "METADATA").write_text("Name: av\nVersion: 18.0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"av is 18\.0\.0, expected"):
        diagnostics.check_dependencies()


def test_wrong_frame_fails(monkeypatch):
    read_frame = FrameReader.read_frame
    monkeypatch.setattr(FrameReader, "read_frame", lambda self, index: read_frame(self, index - 1))
    with pytest.raises(InputError, match=r"frame 7 has RGB .* expected \[180, 180, 180\]"):
        diagnostics.check_video()


@pytest.mark.parametrize("corrupt", [np.zeros_like, np.flipud, np.fliplr])
def test_wrong_view_fails(monkeypatch, corrupt):
    render = Renderer.render
    monkeypatch.setattr(Renderer, "render", lambda self, camera: corrupt(render(self, camera)))
    with pytest.raises(InputError, match=r"view pixel \(160, 120\)"):
        diagnostics.check_rendering()


def test_tracker_process_crash_fails(cli, tmp_path):
    source = (
        "import os, sys\nif 'vptz.core.processes.child_entry_point' in sys.orig_argv: os._exit(9)"
    )
    result = cli("doctor", env=create_shadow_environment(tmp_path, "sitecustomize.py", source))
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "the tracker check failed" in line
    assert parse_statuses(result) == dict.fromkeys(CHECK_NAMES, "ok") | {"tracker": "FAIL"}


@pytest.mark.slow
def test_only_view_needs_imgui_bundle(cli, tmp_path):
    source = "import sys\nsys.modules['imgui_bundle'] = None"
    environment = create_shadow_environment(tmp_path, "sitecustomize.py", source)
    write_scenario(tmp_path / "scene")
    for command in ("evaluate scene --tracker camshift", "report results"):
        result = cli(*command.split(), env=environment)
        assert result.returncode == 0, result.stderr
    result = cli("view", "scene", env=environment)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "the window needs imgui-bundle" in line
