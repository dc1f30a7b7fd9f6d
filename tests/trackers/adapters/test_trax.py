"""The TraX adapter, tested against trackers that use the real TraX library."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import vptz
from support import red_tracker
from support.results import wait_until
from support.synthetic_video import write_scenario
from support.synthetic_views import create_tracker, draw_target, make_view
from vptz.trackers.adapters import trax_messages as messages
from vptz.trackers.adapters.trax import TraxError

SERVER = Path(red_tracker.__file__).with_name("trax_red.py")
BOX, MOVED_BOX = (100, 80, 30, 40), (104, 83, 30, 40)


def format_tracker_name(arguments, script=SERVER):
    return f'trax:\'"{sys.executable}" "{script}" {arguments}\''


@pytest.fixture(autouse=True)
def temp_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "temporary files").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return directory


@pytest.mark.parametrize(
    ("formats", "options"),
    [("rectangle path", ""), ("polygon memory", "(socket=true)"), ("mask buffer", "")],
)
def test_every_format_transfers_the_image_and_the_box(formats, options, temp_directory):
    with contextlib.closing(create_tracker(format_tracker_name(formats) + options)) as tracker:
        tracker.start(make_view(draw_target(BOX)), BOX)
        view = make_view(draw_target(MOVED_BOX), debug=True)
        assert tracker.update(view) == red_tracker.find_red(view.image)
        assert tracker.confidence == 0.25 and view.debug.numbers["first_area"] == 30 * 40
        for _ in range(12):
            assert tracker.update(make_view(np.zeros((240, 320, 3), np.uint8))) is None
        assert len(list(temp_directory.glob("*/*"))) <= 9
    assert not list(temp_directory.iterdir())


def test_restart_launches_a_new_program_with_the_target_mask():
    with contextlib.closing(create_tracker(format_tracker_name("mask path"))) as tracker:
        tracker.start(view := make_view(draw_target(BOX), debug=True), BOX)
        view.mask = cv2.circle(np.zeros((240, 320), np.uint8), (115, 100), 14, 255, -1)
        tracker.start(view, BOX)
        tracker.update(view)
    assert view.debug.numbers["first_area"] == np.count_nonzero(view.mask)


def test_version_1_initialize_has_the_image_and_the_box(tmp_path):
    (tmp_path / "old.py").write_text(
        "import shlex, sys\n"
        "print('@@TRAX:hello', flush=True)\n"
        "_, image, box = shlex.split(input())\n"
        "assert open(image.removeprefix('file://'), 'rb').read(4)[1:] == b'PNG'\n"
        "print('@@TRAX:status', box, end='\\r\\n', flush=True)\n"
        "input(); print('@@TRAX:status', box, flush=True)\n"
        "input(); print('@@TRAX:status 1,2,3', flush=True)\n"
    )
    with contextlib.closing(create_tracker(format_tracker_name("", "old.py"))) as tracker:
        tracker.start(view := make_view(draw_target(BOX)), BOX)
        assert tracker.update(view) == BOX
        with pytest.raises(Exception, match="returned '1,2,3'"):
            tracker.update(view)


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))).filter(np.any))
def test_mask_bounding_box_equals_opencvs(inside):
    flat = np.r_[False, inside.ravel()]
    runs = np.diff([0, *np.flatnonzero(flat[1:] != flat[:-1]), inside.size])
    text = ",".join(map(str, [7, 9, *inside.shape[::-1], *runs]))
    x, y, w, h = cv2.boundingRect(inside.astype(np.uint8))
    assert messages.parse_bounding_box(f"mask:{text}") == (x + 7, y + 9, w, h)


def test_crash_error_includes_the_program_output():
    with contextlib.closing(
        create_tracker(format_tracker_name("rectangle path raises"))
    ) as tracker:
        tracker.start(view := make_view(draw_target(BOX)), BOX)
        with pytest.raises(TraxError, match=r'quit \(a "quoted" reason\)') as caught:
            tracker.update(view)
    assert "raise ValueError" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("trax:no-such-program", vptz.InputError, "no-such-program not found"),
        (format_tracker_name("rectangle path depth"), vptz.InputError, "needs depth images"),
        (format_tracker_name("", "absent.py"), TraxError, "status 2 before the TraX handshake"),
        (
            format_tracker_name("", "absent.py") + "(socket=true)",
            TraxError,
            "status 2 before the TraX handshake",
        ),
    ],
    ids=["program", "depth", "script", "socket"],
)
def test_launch_failure_names_its_cause(text, error, message):
    with pytest.raises(error, match=message):
        create_tracker(text)


def have_processes_exited():
    for pid in Path("pids").read_text().split():
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def test_a_run_ends_its_program_and_is_never_reused(tmp_path, temp_directory, capfd):
    scene, tracker = (
        write_scenario(tmp_path / "scene", 2, flat=True),
        format_tracker_name("mask path lingers"),
    )
    for in_process in (True, False):
        [row] = vptz.evaluate(scene, tracker, out="out", in_process=in_process, jobs=1)
        assert row["overlap"] > 0.9
        wait_until(lambda: have_processes_exited() and not list(temp_directory.glob("vptz*")))
        Path("pids").unlink()
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("runtime_option", ["--jobs=1", "--in-process"])
def test_hung_program_is_terminated_when_vptz_is_killed(tmp_path, runtime_option):
    scene = write_scenario(tmp_path / "scene", 2, flat=True)
    arguments = [
        "evaluate",
        scene,
        "--tracker",
        format_tracker_name("rectangle path hangs"),
        runtime_option,
    ]
    with subprocess.Popen([sys.executable, "-m", "vptz", *arguments]) as command:
        try:
            wait_until(Path("pids").exists)
        finally:
            command.kill()
    wait_until(have_processes_exited)
