"""A failing tracker or a corrupt file does not affect other runs."""

import contextlib
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from support.results import is_alive, read_metadata, read_summary, wait_until
from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario

FAULTS = {
    "raises": ("1 / 0", "ZeroDivisionError"),
    "exits": ("sys.exit(3)", "SystemExit: 3"),
    "hard_exit": ("os._exit(0)", "exited with status 0"),
    "segfaults": ("ctypes.string_at(0)", "Segmentation fault"),
    "interrupts": ("os.kill(os.getpid(), 2) or time.sleep(9)", "signal 2"),
    "hangs": ("open('pid', 'w').write(str(os.getpid())) and time.sleep(999)", "timed out after 3"),
    "nan": ("(1, 2, float('nan'), 4)", "nan"),
    "huge": ("(1e308, 1e308, 1e308, 1e308)", "finite numbers"),
    "text": ("'1234'", "returned '1234'"),
    "pair": ("(True, (1, 2, 3, 4))", "(x, y, w, h)"),
    "debugger": ("[breakpoint(), self.grow]", "`in_process=True`"),
}
if os.name != "posix":  # Windows lacks these signals
    del FAULTS["segfaults"], FAULTS["interrupts"]


def test_each_fault_fails_only_its_own_run(evaluate, write_code, tmp_path):
    branches = "; ".join(f"{name} = lambda self: {code}" for name, (code, _) in FAULTS.items())
    write_code(
        "faulty.py",
        f"""
        import ctypes, os, sys, time
        from red import Red

        class Faulty(Red):
            {branches}
            def __init__(self, fault):
                self.fault, self.grow = fault, 0
            def update(self, view):
                return getattr(self, self.fault)() if view.time >= 1 else super().update(view)
        """,
    )
    grid = f"faulty.py:Faulty(fault=[{','.join(FAULTS)}])"
    result = evaluate(
        "--tracker", grid, "--tracker", "red.py:Red", "--timeout", 3, expected_status=1
    )
    runs = {run["tracker"]: run for run in read_summary(tmp_path / "out")}
    assert runs.pop("red.py:Red")["status"] == "ok"
    for name, (_, message) in FAULTS.items():
        run = runs[f"faulty.py:Faulty(fault={name})"]
        assert (run["status"], run["steps"]) == ("failed", "15") and message in run["error"]
        assert float(run["live_tf"]) == 16 / 31 and float(run["live_overlap"]) < 15 / 31
        if name in ("raises", "exits", "segfaults") or (name == "hangs" and os.name == "posix"):
            stored = read_metadata(tmp_path / "out", run["run"])["failure"]["traceback"]
            assert "faulty.py" in stored and stored in result.stderr
            assert name != "raises" or "request_handler.py" not in stored
    assert result.stdout.count("FAILED") == len(FAULTS)
    hung_pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(hung_pid) or not is_alive(psutil.Process(hung_pid)))


@pytest.mark.parametrize(
    "source", ["import no_such_library", "def broken(:", "import os; os.abort()"]
)
@pytest.mark.slow
def test_a_file_that_does_not_import_fails_its_runs(evaluate, write_code, tmp_path, source):
    write_code("broken.py", source)
    result = evaluate("--tracker", "broken.py:Mine", "--tracker", "red.py:Red", expected_status=1)
    assert [run["status"] for run in read_summary(tmp_path / "out")] == ["failed", "ok"]
    assert "broken.py" in result.stderr


def test_threads_started_at_import_are_available_in_runs(evaluate, write_code, tmp_path):
    write_code(
        "pooled.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        from red import Red
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()

        class Pooled(Red):
            def update(self, view):
                return pool.submit(super().update, view).result()
        """,
    )
    evaluate("--tracker", "pooled.py:Pooled", "--timeout", 20)
    assert float(read_summary(tmp_path / "out")[0]["overlap"]) > 0.85


def test_corrupt_frame_or_sequence_does_not_affect_other_runs(cli, scene, tmp_path):
    directory = write_scenario(tmp_path / "jpegs", video="frames")
    (directory / "frames/000020.jpg").write_bytes(b"not an image")
    write_ground_truth(directory / "early.csv", make_walk_records(32), range(10))
    (directory / "wrong.csv").write_text("frame,pan,tilt,width,height\n0,0,120,5,5\n")
    with (directory / "scenario.toml").open("a") as file:
        for name in ("early", "wrong"):
            file.write(f'[[sequences]]\nname = "{name}"\ntruth = "{name}.csv"\n')
    options = ["--tracker", "red.py:Red", "--processing-delay", 0, "--size", "160x120"]
    result = cli("evaluate", "jpegs", *options, "--out", "out")
    assert result.returncode == 1 and "wrong.csv" in result.stderr
    early, red = read_summary(tmp_path / "out")
    assert (early["status"], red["status"]) == ("ok", "failed") and "20" in red["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4 --tracker camshift", "missing.mp4"),
        ("red.py --tracker camshift", "red.py"),
        ("unannotated.mp4 --tracker camshift", "--truth"),
        ("scene/video.mp4 --truth bad.csv --tracker camshift", "bad.csv, line 3"),
        ("scene", "--tracker"),
        ("scene --tracker camshaft", "did you mean camshift"),
        ("scene --tracker gone.py:Mine", "no such file"),
        ("scene --tracker red.py:Blue", "it has Red"),
        ("scene --tracker red.py:Red(grew=1)", "its parameters are grow"),
        ("scene --tracker camshift --controller red.py:Red", "no steer method"),
        ("scene --tracker camshift --sequence blue", "choose from red"),
        ("scene --tracker camshift --comm-delay 0,soon", "soon"),
        ("scene --tracker camshift --comm-delay nan", "at least 0"),
        ("scene --tracker camshift --camera dome --fov 90", "[8, 40]"),
        ("scene --tracker camshift --repeat 99999999999", "[1, 1000000]"),
        ("scene --tracker camshift --repeat 600000 --comm-delay 0,1", "1,000,000"),
        ("scene --tracker camshift --jobs many", "--jobs"),
        ("scene --tracker camshift --protocol chen2015 --fov 50", "--fov"),
        ("scene --tracker camshift --out red.py", "is a file"),
    ],
)
@pytest.mark.slow
def test_invalid_input_prints_one_error_line(cli, scene, tmp_path, arguments, cause):
    (tmp_path / "bad.csv").write_text("frame,pan,tilt,width,height\n0,0,0,5,5\n1,0,0,-5,5\n")
    shutil.copy(scene / "video.mp4", tmp_path / "unannotated.mp4")
    result = cli("evaluate", *arguments.split())
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert cause in line and not (tmp_path / "results").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="hides EGL's drivers")
@pytest.mark.parametrize(
    "arguments", ["doctor", "render scene", "evaluate scene --tracker camshift"]
)
def test_missing_opengl_error_names_the_package(cli, scene, arguments):
    without_drivers = os.environ | {"__EGL_VENDOR_LIBRARY_DIRS": str(scene)}
    result = cli(*arguments.split(), env=without_drivers)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "no OpenGL" in line and "libegl1" in line


DETACHING_TRACKER = """
    import os, pathlib, subprocess, time
    from red import Red

    def start_daemons():
        session_leader = subprocess.Popen(["sleep", "120"], start_new_session=True)
        orphan = subprocess.check_output("setsid sleep 120 >/dev/null 2>&1 & echo $!", shell=True)
        with open("pids", "a") as file:
            print(session_leader.pid, int(orphan), file=file)

    start_daemons()

    class Detaching(Red):
        def __init__(self, hang=False):
            self.hang, self.grow = hang, 0
        def start(self, view, box):
            start_daemons()
            if self.hang:
                time.sleep(0.5)
                pathlib.Path("hanging").touch()
                time.sleep(120)
    """


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
@pytest.mark.parametrize(
    ("termination", "option"),
    [
        ("exit", "--jobs=1"),
        ("exit", "--in-process"),
        ("timeout", "--timeout=2"),
        ("sigkill", "--jobs=1"),
        ("sigkill", "--in-process"),
    ],
)
@pytest.mark.slow
def test_detached_child_processes_end_with_the_command(
    scene, write_code, tmp_path, termination, option
):
    write_code("detaching.py", DETACHING_TRACKER)
    tracker = f"detaching.py:Detaching(hang={termination != 'exit'})"
    command = [sys.executable, "-m", "vptz", "evaluate", "scene", "--tracker", tracker, option]
    with subprocess.Popen([*command, "--size=160x120"], cwd=tmp_path) as process:
        if termination == "sigkill":
            wait_until((tmp_path / "hanging").exists)
            process.kill()
    assert process.returncode == {"exit": 0, "timeout": 1, "sigkill": -9}[termination]
    daemons = []
    for pid in (pids := (tmp_path / "pids").read_text().split()):
        with contextlib.suppress(psutil.NoSuchProcess):
            daemons.append(psutil.Process(int(pid)))
    assert len(pids) >= 4
    wait_until(lambda: not any(map(is_alive, daemons)), timeout=20)
