"""What `vptz evaluate` computes and stores."""

import json
import os

import numpy as np
import pandas
import pytest
from pytest import approx

from support.reference import simulate_episode
from support.results import read_deterministic_results, read_metadata, read_rows, read_summary
from support.synthetic_video import (
    make_walk_records,
    write_ground_truth,
    write_image,
    write_scenario,
)


def test_scripted_tracker_metrics_equal_the_reference_simulation(cli, scene, write_code, tmp_path):
    frames = [*range(2, 12), *range(15, 30)]
    write_ground_truth(scene / "red.csv", make_walk_records(32), frames)
    outputs = [None if i % 5 == 3 else (290.5 + 9 * i, 200.25 - 3 * i, 60, 85) for i in range(32)]
    write_code(
        "script.py",
        f"""
        class Script:
            def start(self, view, box):
                self.outputs = iter({outputs})
            def update(self, view):
                return next(self.outputs)
        """,
    )
    options = "--tracker script.py:Script --comm-delay 0,0.125 --processing-delay 0.02 --out out"
    assert cli("evaluate", "scene", *options.split()).returncode == 0

    ground_truth = {frame: tuple(make_walk_records(32)[frame]) for frame in frames}
    summary = pandas.read_csv(tmp_path / "out/summary.csv")
    assert list(summary.comm_delay) == [0, 0.125]
    for run in summary.itertuples():
        rows, live = simulate_episode(
            ground_truth, np.arange(32) / 16, outputs, 0.02, run.comm_delay
        )
        expected = pandas.DataFrame(rows).astype(float)
        steps = pandas.read_csv(tmp_path / "out/runs" / run.run / "steps.csv")
        np.testing.assert_allclose(steps[expected.columns], expected, atol=1e-9)
        assert set(steps.processing_delay) == {0.02}
        assert (run.status, run.steps) == ("ok", expected.overlap.count())
        assert [run.cle, run.tce, run.overlap] == approx(
            list(expected[["cle", "tce", "overlap"]].mean())
        )
        assert run.tf == approx(1 - expected.in_view.mean())
        assert run.success == approx((expected.overlap.dropna() > 0.5).mean())
        assert {"live_overlap": run.live_overlap, "live_tf": run.live_tf} == approx(live)


def test_color_tracker_follows_the_target_across_the_seam(evaluate, tmp_path):
    stdout = evaluate("--tracker", "red.py:Red").stdout
    [run] = read_summary(tmp_path / "out")
    assert float(run["overlap"]) > 0.85 and float(run["tf"]) == 0
    assert f"{float(run['overlap']):.3f}" in stdout
    pans = [
        float(row["pan"]) for row in read_rows(tmp_path / "out/runs" / run["run"] / "steps.csv")
    ]
    assert max(pans) > 175 and min(pans) < -175
    metadata = read_metadata(tmp_path / "out", run["run"])
    assert metadata["format"] == 1 and metadata["renderer"] and "opencv" in metadata["versions"]
    assert str(tmp_path / "red.py") in metadata["code"]


@pytest.mark.slow
def test_results_are_independent_of_resource_limits(evaluate, tmp_path, write_code):
    write_code(
        "noisy.py",
        """
        import random
        import numpy as np
        calls = 0

        class Noisy:
            def start(self, view, box):
                self.box = np.array(box)
            def update(self, view):
                global calls
                calls += 1
                return self.box + np.random.normal(size=4) + random.random() + calls / 9
        """,
    )
    sweep = ["--tracker", "noisy.py:Noisy", "--tracker", "red.py:Red(grow=[0,2])", "--repeat", 2]
    resource_options = {
        "serial": "--jobs 1",
        "parallel": "--jobs 6",
        "low-memory": "--memory 0.3",
        "in-process": "--in-process",
    }
    for out, options in resource_options.items():
        evaluate(*sweep, "--comm-delay", "0.1,0.25", *options.split(), out=out)
    first, *others = (read_deterministic_results(tmp_path / out) for out in resource_options)
    assert len(first[0]) == 12 and all(other == first for other in others)
    assert len({run["overlap"] for run in first[0] if run["tracker"] == "noisy.py:Noisy"}) == 4


def test_measured_time_is_charged_and_replays_exactly(cli, scene, write_code, tmp_path):
    write_code(
        "slow.py",
        """
        import time
        class Slow:
            def start(self, view, box):
                self.box = box
            def update(self, view):
                time.sleep(0.15)
                return self.box
        """,
    )
    cli("evaluate", "scene", "--tracker", "slow.py:Slow", "--camera", "ideal", "--out", "out")
    [directory] = (tmp_path / "out/runs").iterdir()
    json.loads((directory / "run.json").read_text(), parse_constant=pytest.fail)
    steps = pandas.read_csv(directory / "steps.csv")
    assert list(steps.processing_delay) == list(steps.seconds)
    assert list(steps.now.diff()[1:]) == approx(list(steps.processing_delay[:-1]))

    (tmp_path / "slow.py").write_text("raise SystemExit('a replay ran the tracker')")
    assert "steps match" in cli("replay", directory).stdout
    steps.loc[2, "overlap"] += 0.01
    steps.to_csv(directory / "steps.csv", index=False)
    result = cli("replay", directory)
    assert result.returncode == 1 and "step 2: overlap" in result.stderr


def test_trackers_and_controllers_receive_the_documented_inputs(
    evaluate, scene, write_code, tmp_path
):
    write_image(scene / "mask.png", np.full((20, 10), 255, np.uint8))
    with (scene / "scenario.toml").open("a") as file:
        file.write('mask = "mask.png"\n')
    write_code(
        "components.py",
        """
        class ImageMutator:
            confidence = 0.25
            def start(self, view, box):
                assert view.image.shape == (120, 160, 3) and view.time == 0 and not view.debug
                assert tuple(view.image[60, 80] > 128) == (False, False, True)
                assert abs((view.mask > 0).sum() / (box[2] * box[3]) - 1) < 0.1
                assert view.mask[60, 80] and not view.mask[0, 0]
                self.first_image, self.copy = view.image, view.image.copy()
            def update(self, view):
                assert view.mask is None and (self.first_image == self.copy).all()
                view.image[:] = 0

        class SteeringTracker(ImageMutator):
            def steer(self, view, box, confidence):
                return 160, 0

        class ZoomController:
            def start(self, view, box): ...
            def steer(self, view, box, confidence):
                assert box is None and confidence == 0.25 and view.image.any()
                return 170, 1, 45
        """,
    )
    evaluate("--tracker", "components.py:SteeringTracker")
    evaluate(
        "--tracker", "components.py:SteeringTracker", "--controller", "components.py:ZoomController"
    )
    last_steps = {
        run["controller"]: read_rows(tmp_path / "out/runs" / run["run"] / "steps.csv")[-1]
        for run in read_summary(tmp_path / "out")
    }
    poses = {name: (row["pan"], row["fov"]) for name, row in last_steps.items()}
    assert poses == {"own": ("160.0", "90.0"), "components.py:ZoomController": ("170.0", "45.0")}


def test_flat_footage_follows_the_classic_protocol(cli, scene, tmp_path):
    write_scenario(tmp_path / "flat", flat=True, video="frames")
    assert cli("evaluate", "flat", "--tracker", "red.py:Red", "--out", "out").returncode == 0
    [run] = read_summary(tmp_path / "out")
    assert (run["controller"], run["size"], run["steps"]) == ("fixed", "192x144", "31")
    assert float(run["overlap"]) > 0.9


def test_chen2015_protocol_sets_the_camera_and_delays(cli, scene, tmp_path):
    cli("evaluate", "scene", "--tracker", "camshift", "--protocol", "chen2015", "--out", "out")
    runs = read_summary(tmp_path / "out")
    assert [run["comm_delay"] for run in runs] == ["0.0", "0.125", "0.25", "0.5"]
    assert {(run["processing_delay"], run["camera"]) for run in runs} == {("0.0", "paper")}


def test_names_are_escaped_in_csv_paths_and_stdout(evaluate, scene, tmp_path):
    toml = scene / "scenario.toml"
    toml.write_text(toml.read_text().replace('name = "red"', 'name = "=1+[b]/../é中"'), "utf-8")
    ascii_environment = os.environ | {"PYTHONIOENCODING": "ascii"}  # stdout cannot encode the name
    stdout = evaluate("--tracker", "red.py:Red", "--repeat", 2, env=ascii_environment).stdout
    assert "=1+[b]/../\\xe9\\u4e2d (seed 1)" in stdout
    runs = read_summary(tmp_path / "out")
    assert {run["sequence"] for run in runs} == {"'=1+[b]/../é中"}
    assert {path.name for path in (tmp_path / "out/runs").iterdir()} == {r["run"] for r in runs}


def test_scenarios_with_equal_names_get_a_suffix(cli, evaluate, tmp_path):
    write_scenario(tmp_path / "elsewhere/scene", frames=9)
    evaluate("--tracker", "red.py:Red")
    options = ["--size", "160x120", "--processing-delay", "0.01", "--out", "out"]
    for _ in range(2):
        cli("evaluate", "elsewhere/scene", "--tracker", "red.py:Red", *options)
    runs = read_summary(tmp_path / "out")
    assert [(run["scenario"], run["steps"]) for run in runs] == [
        ("scene", "31"),
        ("scene (2)", "8"),
    ]
    assert cli("replay", tmp_path / "out/runs" / runs[1]["run"]).returncode == 0
