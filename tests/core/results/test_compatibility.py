"""The schema of run.json, and results that version 0.4.0 wrote. Do not regenerate those."""

import dataclasses
import json
import shutil
import typing
from pathlib import Path

import pytest

from support.command import run_command
from support.results import read_summary
from support.synthetic_video import write_scenario
from vptz.core.errors import InputError
from vptz.core.results import schema
from vptz.core.results.record import RunMetadata
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.results.store import ResultStore
from vptz.core.synthetic import GENERATOR_VERSION
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs, restore_spec

GOLDEN_SCENARIO = Path(__file__).parents[2] / "golden" / "scenario"
OPTIONS = [
    *("--controller=predictive", "--camera=ideal", "--size=80x60"),
    *("--comm-delay=0.5", "--processing-delay=0.01"),
]


@pytest.fixture
def results(tmp_path):
    """The result directory of version 0.4.0, relocated to `tmp_path` with its inputs."""
    shutil.copytree(Path(__file__).with_name("release-0.4.0"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(GOLDEN_SCENARIO, tmp_path / "scenario")
    shutil.copy(GOLDEN_SCENARIO / "video.mp4", tmp_path / "flat")
    for path in tmp_path.glob("results/runs/*/run.json"):
        text = path.read_text()
        for name in ("scenario", "flat", "still.py"):
            text = text.replace(f'"/study/{name}', json.dumps(str(tmp_path / name))[:-1])
        path.write_text(text)
    return tmp_path / "results"


def list_run_ids(results):
    return sorted(row["run"] for row in read_summary(results))


def test_runs_load_keep_their_ids_and_replay(results):
    stored_rows = read_summary(results)
    assert len(stored_rows) == 5
    for row in stored_rows:
        record = load_record(results / "runs" / row["run"])
        assert record.metadata.spec.id == row["run"]
        assert list(find_mismatches(record, reopen_run(record.metadata.spec)[1])) == []
    ResultStore(results).write_summary()
    for old, new in zip(stored_rows, read_summary(results), strict=True):
        assert old.items() <= new.items()


def test_report_lists_every_tracker(cli, results):
    result = cli("report", results)
    assert result.returncode == 0, result.stderr
    html = (results / "report.html").read_text("utf-8")
    assert all(row["tracker"] in html for row in read_summary(results))


def test_components_resolve_for_a_branch(results, monkeypatch):
    monkeypatch.chdir(results.parent)
    for metadata in ResultStore(results).load_all_metadata().values():
        for role, parse_specs in (
            ("tracker", parse_tracker_specs),
            ("controller", parse_controller_specs),
        ):
            component = getattr(metadata.spec, role)
            actual = restore_spec(role, component.target, component.arguments)
            [expected] = parse_specs(component.label)
            assert (actual.target, actual.arguments) == (expected.target, expected.arguments)


def test_the_original_commands_add_no_duplicate_rows(cli, results):
    expected = list_run_ids(results)
    names = "stc", "au-stc(scale=false)", "opencv:MIL", "still.py:Still"
    trackers = [f"--tracker={name}" for name in names]
    for arguments in ["scenario", *trackers, *OPTIONS], ["flat", "--tracker=pursuit"]:
        result = cli("evaluate", *arguments)
        assert result.returncode == 0, result.stderr
    assert list_run_ids(results) == expected


@pytest.mark.parametrize("name", ["still.py:Still", "still:Still"])
def test_another_file_with_the_same_name_does_not_replace_a_run(cli, results, tmp_path, name):
    [path] = results.glob("runs/*still*/run.json")
    if name == "still:Still":
        document = json.loads(path.read_text())
        document["setup"]["tracker"] |= {"label": name, "target": name}
        path.write_text(json.dumps(document))
    (tmp_path / "other").mkdir()
    shutil.copy(tmp_path / "still.py", tmp_path / "other")
    arguments = ["evaluate", "../scenario", f"--tracker={name}", "--out=../results", *OPTIONS]
    assert run_command(arguments, tmp_path / "other").returncode == 0
    assert {name, f"{name} (2)"} <= {row["tracker"] for row in read_summary(results)}


def iter_dataclasses(cls, kind):
    """Yield `cls` and each dataclass nested in it, with the name of its JSON object."""
    yield cls, kind
    keys = {attribute: key for key, attribute in schema._ATTRIBUTES_BY_KEY[kind].items()}
    for attribute, annotation in typing.get_type_hints(cls).items():
        for member in filter(dataclasses.is_dataclass, [annotation, *typing.get_args(annotation)]):
            yield from iter_dataclasses(member, schema._NESTED_KINDS[keys[attribute]])


def test_schema_has_every_dataclass_field():
    classes = {kind: cls for cls, kind in iter_dataclasses(RunMetadata, "metadata")}
    assert classes.keys() == schema._ATTRIBUTES_BY_KEY.keys()
    for kind, cls in classes.items():
        expected = {field.name for field in dataclasses.fields(cls)}
        expected -= {"pan_speed_steps", "tilt_speed_steps"}  # no run depends on them
        assert set(schema._ATTRIBUTES_BY_KEY[kind].values()) == expected


def test_run_on_demo_replays_after_its_video_is_regenerated(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("VPTZ_CACHE", str(tmp_path / "cache"))
    demo = write_scenario(tmp_path / f"cache/scenes-{GENERATOR_VERSION}/demo", frames=9)
    assert cli("evaluate", "demo", "--tracker=camshift", *OPTIONS).returncode == 0
    [directory] = (tmp_path / "results/runs").iterdir()
    record = load_record(directory)
    write_scenario(demo, frames=9, size=(400, 200))
    scenario, episode = reopen_run(record.metadata.spec)
    assert scenario.frame_source.get_fingerprint() != record.metadata.spec.footage_fingerprint
    assert list(find_mismatches(record, episode)) == []
    write_scenario(demo, frames=8)
    with pytest.raises(InputError, match="ground truth of red has changed"):
        reopen_run(record.metadata.spec)
