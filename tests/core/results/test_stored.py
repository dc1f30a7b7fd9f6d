"""Stored results of earlier releases. Do not regenerate them: they test backward compatibility."""

import csv
import json
import random
from dataclasses import replace
from pathlib import Path
from shutil import copytree

import pytest

from support.fuzzing import mutate_bytes
from support.results import read_rows, read_summary
from vptz.core.errors import InputError
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.results.store import ResultStore


@pytest.fixture
def study(tmp_path):
    return copytree(Path(__file__).with_name("format-1"), tmp_path / "study")


@pytest.fixture
def run(study):
    return next(study.glob("results/runs/*fails-at-0*"))


def list_replay_mismatches(run, study):
    record = load_record(run)
    spec = record.metadata.spec
    moved_spec = replace(spec, source_spec=replace(spec.source_spec, source=str(study / "scene")))
    return list(find_mismatches(record, reopen_run(moved_spec)[1]))


def test_format_1_loads_and_replays(study):
    stored = read_summary(study / "results")
    assert [row["status"] for row in stored] == ["ok", "failed"]
    for row in stored:
        run = study / "results/runs" / row["run"]
        assert load_record(run).metadata.spec.id == row["run"]
        assert list_replay_mismatches(run, study) == []
    ResultStore(study / "results").write_summary()
    for old, new in zip(stored, read_summary(study / "results"), strict=True):
        assert old.items() <= new.items()


def test_replay_detects_an_edited_tracker_output(cli, study, run):
    rows = read_rows(run / "steps.csv")
    rows[0]["x"] = "10"
    with (run / "steps.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    result = cli("replay", run, "--source", study / "scene")
    assert result.returncode == 1
    assert "step 0: cle is recorded as" in result.stderr


def test_newer_format_requires_an_upgrade(run):
    (run / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format 2; upgrade vptz"):
        load_record(run)


def test_truncated_steps_file_is_rejected(run):
    lines = (run / "steps.csv").read_bytes().splitlines(keepends=True)
    (run / "steps.csv").write_bytes(b"".join(lines[:-1]))
    with pytest.raises(InputError, match="does not have the steps"):
        load_record(run)


@pytest.mark.parametrize("name", ["run.json", "steps.csv"])
def test_corrupt_records_raise_only_input_errors(study, run, name):
    original, rng, rejected_count = (run / name).read_bytes(), random.Random(0), 0
    for _ in range(400):
        (run / name).write_bytes(mutate_bytes(original, rng))
        try:
            list_replay_mismatches(run, study)
        except InputError:
            rejected_count += 1
    assert 100 < rejected_count < 400
