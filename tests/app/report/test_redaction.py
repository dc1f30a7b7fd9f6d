"""No export holds an absolute path or a user name."""

import shutil
import subprocess
from dataclasses import replace

from support.results import read_rows
from support.simulated_runs import simulate_run, store_records
from vptz.app.report.build import write_report
from vptz.core.camera.profile import load_profile
from vptz.core.runtime.messages import RunFailure


def test_no_export_contains_a_path(panorama, tmp_path):
    trackers = [
        "/home/secret/1/a.py:A",
        r"C:\Users\secret\a.py:A",
        "b(w=/secret/w.pt)",
        'trax:"~secret/run"',
    ]
    scenario = replace(panorama, notes=("/srv/secret/v.mp4 has no frame rate",))
    options = {
        "controller": "/srv/secret/c.py:C",
        "profile": replace(load_profile("paper"), name="/srv/secret/camera.toml"),
        "crash_at": 9,
    }
    records = [simulate_run(scenario, scenario.sequences[0], name, **options) for name in trackers]
    records += [simulate_run(scenario, scenario.sequences[0], note="a branch of /srv/secret/r")]
    metadata = records[0].metadata
    spec = replace(metadata.spec, unranked_reason=f"filled by {trackers[0]}")
    failure = RunFailure("secret cannot read '/home/secret/w.pt'")
    records[0] = replace(records[0], metadata=replace(metadata, spec=spec, failure=failure))
    report = write_report([store_records(tmp_path / "secret", records)], include_thumbnails=False)

    exports = report.page.with_name("report")
    for file in exports.iterdir():
        content = file.name.encode() + file.read_bytes()
        if file.suffix == ".pdf" and shutil.which("pdftotext"):
            content += subprocess.check_output(["pdftotext", file, "-"])
        assert b"secret" not in content and tmp_path.name.encode() not in content, file.name
    expected = {"a.py:A (path 1)", "a.py:A (path 2)", "b(w=w.pt)", 'trax:"<path>"'}
    assert {row["tracker"] for row in read_rows(exports / "leaderboard.csv")} == expected
    rows = read_rows(exports / "runs.csv")
    assert {row["tracker"] for row in rows} == {*expected, "good"}
    assert len({row["run"] for row in rows}) == 5
    assert f"a.py:A (path 1) is {trackers[0]}" in report.page.read_text("utf-8")
    excluded_row = next(row for row in rows if row["unranked_reason"])
    assert excluded_row["unranked_reason"] == "filled by a.py:A"
    assert {row["source_notes"] for row in rows} == {"v.mp4 has no frame rate"}
