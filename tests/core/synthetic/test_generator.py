"""The generate command, the cache of built-in scenes, and cleanup after an interruption."""

import sys
import time
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from vptz.app.cli.commands.generate import generate_scenarios
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.scenario import SourceSpec
from vptz.core.synthetic import builtin, generator
from vptz.core.synthetic.schema import load_scene
from vptz.core.synthetic.staging import create_staging_directory

SMALL_SCENE = """
width = 256
seconds = {seconds}
samples = 1
props = [{{ kind = "box", at = [0, 0], lift = -0.2, size = [30, 0.2, 30], material = "tiles" }}]
people = [{{ name = "ann" }}]
"""


def write_scene(directory, seconds):
    (directory / "tiny.toml").write_text(SMALL_SCENE.format(seconds=seconds))
    return str(directory / "tiny.toml")


def decode_frames(directory):
    with av.open(directory / "video.mp4") as video:
        return np.array([frame.to_ndarray() for frame in video.decode(video=0)])


@pytest.mark.slow
def test_output_is_independent_of_worker_count(cli, tmp_path, monkeypatch):
    scene = write_scene(tmp_path, 3)
    result = cli("generate", scene, "--seed", 5, "--out", "many")
    assert (result.returncode, result.stdout) == (0, "many: 48 frames, 1 sequences\n")
    (scenario,) = open_scenarios(SourceSpec(str(tmp_path / "many"))).scenarios
    assert scenario.frame_source.timestamps == pytest.approx(np.arange(48) / 16)
    assert [sequence.name for sequence in scenario.sequences] == ["ann-body"]

    monkeypatch.setattr(generator, "MAX_WORKERS", 1)
    generator.generate_scenario(load_scene(scene), 5, tmp_path / "one", lambda _: None)
    assert np.array_equal(decode_frames(tmp_path / "one"), decode_frames(tmp_path / "many"))
    for name in "ann-body.csv", "scenario.toml":
        assert (tmp_path / "one" / name).read_text() == (tmp_path / "many" / name).read_text()


def test_suite_has_one_directory_per_scene_and_uses_the_seed_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "north", "south":
        Path(write_scene(tmp_path, 0.5)).rename(name)
    monkeypatch.setitem(builtin.BUILTIN_SEEDS, "suite", {"north": 1, "south": 2})
    generate_scenarios("suite", Path("fresh"), seed=7)
    assert [scenario.name for scenario in open_scenarios(SourceSpec("fresh")).scenarios] == [
        "north",
        "south",
    ]
    assert "with seed 7." in Path("fresh/south/scenario.toml").read_text()


def test_killed_command_leaves_no_output_or_worker(tmp_path):
    scene, output_directory = write_scene(tmp_path, 15), tmp_path / "out"
    parent = psutil.Popen(
        [sys.executable, "-m", "vptz", "generate", scene, "--out", output_directory]
    )
    while not any(tmp_path.rglob("segment-*.mp4")):
        assert parent.poll() is None
        time.sleep(0.05)
    workers = parent.children()
    parent.kill()
    parent.wait()

    def is_running(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(is_running, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert workers and not output_directory.exists()
    with create_staging_directory(output_directory):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "tiny.toml"]


def test_cache_is_reused_unless_cancelled_outdated_or_incomplete(tmp_path, monkeypatch):
    monkeypatch.setenv("VPTZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(builtin.BUILTIN_SEEDS, "demo", {write_scene(tmp_path, 0.5): 1})

    def create_cancelling_callback(threshold):
        def report_progress(_, fraction):
            if fraction >= threshold:
                raise KeyboardInterrupt

        return report_progress

    with pytest.raises(KeyboardInterrupt):
        builtin.get_builtin_directory("demo", create_cancelling_callback(0.5))
    assert not any(path.suffix in (".mp4", ".toml") for path in (tmp_path / "cache").rglob("*"))

    fractions = []
    directory = builtin.get_builtin_directory(
        "demo", lambda _, fraction: fractions.append(fraction)
    )
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert builtin.get_builtin_directory("demo", create_cancelling_callback(0)) == directory

    with monkeypatch.context() as upgraded, pytest.raises(KeyboardInterrupt):
        upgraded.setattr(builtin, "GENERATOR_VERSION", builtin.GENERATOR_VERSION + 1)
        builtin.get_builtin_directory("demo", create_cancelling_callback(0))

    (directory / "video.mp4").unlink()
    with pytest.raises(KeyboardInterrupt):
        builtin.get_builtin_directory("demo", create_cancelling_callback(0))


@pytest.mark.parametrize("existing_path", ["out", "out/notes.txt"])
def test_existing_files_are_not_overwritten(tmp_path, existing_path):
    (tmp_path / existing_path).parent.mkdir(exist_ok=True)
    (tmp_path / existing_path).write_text("user data")
    with pytest.raises(InputError, match="specify a new or empty directory"):
        generator.generate_scenario(load_scene("demo"), 0, tmp_path / "out", lambda _: None)
    assert (tmp_path / existing_path).read_text() == "user data"


def test_stale_cleanup_keeps_locked_staging_directory(tmp_path):
    with create_staging_directory(tmp_path / "first") as first:
        (first / "video.mp4").write_text("first")
        with create_staging_directory(tmp_path / "second"):
            pass
    assert (tmp_path / "first" / "video.mp4").read_text() == "first"


def test_worker_input_error_is_reported_in_one_line(cli, tmp_path):
    scene = SMALL_SCENE.format(seconds=1).replace('name = "ann"', 'name = "ann", route = [[0, 0]]')
    (tmp_path / "blocked.toml").write_text(scene)
    result = cli("generate", "blocked.toml", "--out", "out")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "ann's route is blocked" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["blocked.toml"]
