import re

import pytest
from typer.testing import CliRunner

from vptz.app.cli.main import build_cli
from vptz.app.conformance import cases
from vptz.core.errors import InputError

FAULTY_TRACKERS = """
import numpy as np
from support.red_tracker import Red

class Unclipped(Red):
    def start(self, view, box):
        x, y, w, h = map(int, box)
        self.box, self.top = box, view.image[y : y + h, x : x + w].max()

    def update(self, view):
        self.box = super().update(view) or self.box
        return np.add(self.box, np.random.default_rng().random())

class Corners(Red):
    def update(self, view):
        x, y, w, h = super().update(view)
        return x, y, x + w, y + h

class Noisy(Red):
    def update(self, view):
        return np.add(super().update(view), np.random.default_rng().random() * 1e-5)

class TupleResult(Red):
    def update(self, view):
        return True, super().update(view)
"""
VELOCITY_TRACKER = """
import vptz
from support.red_tracker import Red

class Proportional(Red):
    def __init__(self, gain=1.5, stops=True):
        super().__init__()
        self.gain, self.stops = gain, stops

    def steer(self, view, box, confidence):
        if box is None:
            return vptz.Velocity(0, 0) if self.stops else None
        camera = view.camera
        pan, tilt = camera.to_direction(*box.centre)
        return vptz.Velocity(self.gain * (pan - camera.pan), self.gain * (tilt - camera.tilt))
"""
LATENCY_CASE, LOSS_CASE, STEP_CASE = (
    "latency and dropped frames",
    "target lost while panning",
    "step response",
)


@pytest.fixture
def invoke_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faulty.py").write_text(FAULTY_TRACKERS)
    (tmp_path / "steering.py").write_text(VELOCITY_TRACKER)
    return lambda *arguments: CliRunner().invoke(build_cli(), arguments, catch_exceptions=False)


def get_failed_cases(result):
    return set(re.findall(r"^FAIL +(.+?)(?:  |$)", result.output, re.MULTILINE))


def get_advised_cases(result):
    return set(re.findall(r"^advice +(.+?)(?:  |$)", result.output, re.MULTILINE)) - {"speed"}


def test_tracker_template_passes_every_case(invoke_cli):
    assert "my_own-tracker.py:MyOwnTracker" in invoke_cli("new-tracker", "my_own-tracker").output
    result = invoke_cli("check", "my_own-tracker.py:MyOwnTracker")
    assert result.exit_code == 0 and " 0 failed" in result.output
    assert not get_advised_cases(result)


@pytest.mark.parametrize("name", ["faulty.py", "notes.txt", "."])
def test_new_tracker_rejects_existing_or_invalid_file(invoke_cli, tmp_path, name):
    with pytest.raises(InputError):
        invoke_cli("new-tracker", name)
    assert (tmp_path / "faulty.py").read_text() == FAULTY_TRACKERS


@pytest.mark.slow
def test_each_defect_is_reported_with_a_remedy(invoke_cli):
    result = invoke_cli("check", "faulty.py:Unclipped", "--in-process")
    assert result.exit_code == 1
    assert get_failed_cases(result) == {
        "repeated run",
        "starts across top left edge",
        "subpixel box",
    }
    for expected_text in (
        "`seed` parameter",
        "Clip each crop",
        "loss not reported",
        'faulty.py", line 8',
    ):
        assert expected_text in result.output
    assert result.output.count("Traceback") == 1


@pytest.mark.parametrize(
    "arguments", [["oracle", "--controller", "pid"], ["steering.py:Proportional"]]
)
def test_velocity_commands_are_accepted(invoke_cli, monkeypatch, arguments):
    names = "rotating camera", "occluded target", LATENCY_CASE, LOSS_CASE
    monkeypatch.setattr(cases, "CASES", [case for case in cases.CASES if case.name in names])
    result = invoke_cli("check", *arguments, "--in-process")
    assert result.exit_code == 0 and "sends Velocity" in result.output
    assert not get_advised_cases(result)


@pytest.mark.parametrize(
    ("controller", "case_name", "expected_text"),
    [
        ("pid(kp=4)", STEP_CASE, "oscillates by"),
        ("recenter", STEP_CASE, None),  # it follows the noise
        ("steering.py:Proportional(gain=0.2)", STEP_CASE, None),  # it is still converging
        ("steering.py:Proportional(gain=-2)", STEP_CASE, "its sign"),
        ("steering.py:Proportional(gain=-2)", LATENCY_CASE, "positive tilt is up"),
        ("steering.py:Proportional(stops=false)", LOSS_CASE, "vptz.Velocity(0, 0)"),
    ],
)
@pytest.mark.slow
def test_controller_defects_get_advice(
    invoke_cli, monkeypatch, controller, case_name, expected_text
):
    monkeypatch.setattr(cases, "CASES", [case for case in cases.CASES if case.name == case_name])
    result = invoke_cli("check", "oracle(noise=0.3)", "--controller", controller, "--in-process")
    assert result.exit_code == 0 and case_name in result.output
    assert get_advised_cases(result) == ({case_name} if expected_text else set())
    assert expected_text is None or expected_text in " ".join(result.output.split())


def test_blur_sensitive_tracker_gets_advice(invoke_cli, monkeypatch, tmp_path):
    (tmp_path / "sharp.py").write_text(
        "import numpy as np\n"
        "from support.red_tracker import Red\n"
        "class Sharp(Red):\n"
        "    def update(self, view):\n"
        "        edge = np.diff(view.image[..., 1].astype(int), axis=1).max()\n"
        "        return super().update(view) if edge > 45 else None\n"
    )
    monkeypatch.setattr(
        cases, "CASES", [case for case in cases.CASES if case.scene.profile.video_latency][:2]
    )
    result = invoke_cli("check", "sharp.py:Sharp", "--controller", "pid", "--in-process")
    assert get_advised_cases(result) == {"motion blur"}, result.output


def test_corner_box_format_is_detected(invoke_cli, monkeypatch):
    monkeypatch.setattr(cases, "CASES", [])
    result = invoke_cli("check", "faulty.py:Corners", "--in-process")
    assert get_failed_cases(result) == {"baseline"} and "match as two corners" in result.output


def test_rounding_difference_is_advice(invoke_cli, monkeypatch):
    monkeypatch.setattr(cases, "CASES", cases.CASES[:1])
    result = invoke_cli("check", "faulty.py:Noisy", "--in-process")
    assert result.exit_code == 0 and "Rounding errors differ" in result.output


def test_invalid_return_value_stops_the_check(invoke_cli):
    result = invoke_cli("check", "faulty.py:TupleResult", "--in-process")
    assert get_failed_cases(result) == {"baseline"} and "return (x, y, w, h)" in result.output
    assert "0 ok" in result.output


def test_unknown_class_raises_input_error(invoke_cli):
    with pytest.raises(InputError, match="it has Unclipped, Corners, Noisy, TupleResult"):
        invoke_cli("check", "faulty.py:Absent", "--in-process")
