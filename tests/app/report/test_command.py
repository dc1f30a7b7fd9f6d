import shutil

import pytest

from support.reports import get_text, parse_html
from support.results import read_rows, read_summary
from support.simulated_runs import simulate_run, store_records
from support.synthetic_video import write_scenario
from vptz.app.report.build import write_report
from vptz.core.errors import InputError


def test_chen2015_report_writes_all_exports_and_lists_a_corrupt_run(cli, tmp_path):
    write_scenario(tmp_path / "scene", frames=12)
    sweep = ["scene", "--tracker", "camshift", "--protocol", "chen2015", "--in-process"]
    assert cli("evaluate", *sweep, "--out", "out").returncode == 0
    corrupt = tmp_path / "more" / "runs" / "corrupt"
    corrupt.mkdir(parents=True)
    (corrupt / "run.json").write_text("{")

    result = cli("report", "out", "more")
    assert result.returncode == 1
    assert str(corrupt / "run.json") in result.stderr
    assert "Leaderboard" in result.stdout
    assert "Camshift in Chen et al. (2015)" in result.stdout
    output_directory = tmp_path / "out"
    page = parse_html((output_directory / "report.html").read_text("utf-8"))
    assert "Skipped: 1 run" in get_text(page.find(".//header"))
    assert len(page.findall(".//article")) == 4
    assert len(page.findall(".//*[@id='attributes-cle']//tr[@class='published']")) == 4
    tables = [table.get("id") for table in page.findall(".//details[@class='table']")]
    files = {f"{name}.{extension}" for name in tables for extension in ("csv", "md", "tex")}
    files |= {
        f"{name}.pdf" for name in ("delay", "tradeoff", "pan", "success", "precision", "speed")
    }
    assert {file.name for file in (output_directory / "report").iterdir()} == {*files, "runs.csv"}
    for actual, expected in zip(
        read_rows(output_directory / "report" / "runs.csv"),
        read_summary(output_directory),
        strict=True,
    ):
        assert actual.items() >= expected.items()


def test_user_files_are_not_overwritten(panorama, tmp_path, monkeypatch):
    monkeypatch.setattr("vptz.app.report.build.draw_plots", lambda *_: [])  # plotting is slow
    first, second = (simulate_run(panorama, panorama.sequences[0], name) for name in "ab")
    store_records(tmp_path, [first, second])
    exports = tmp_path / "report"
    exports.mkdir()
    (tmp_path / "report.html").write_text("my page")
    (exports / "notes.txt").write_text("my notes")
    assert [path.read_text() for path in write_report([tmp_path]).superseded_files] == ["my page"]
    page = (tmp_path / "report.html").read_bytes()
    assert not write_report([tmp_path]).superseded_files
    assert (tmp_path / "report.html").read_bytes() == page

    (exports / "leaderboard.tex").write_text("my table")
    (exports / "differences.md").write_text("my text")
    shutil.rmtree(tmp_path / "runs" / second.metadata.run_id)
    assert [path.read_text() for path in write_report([tmp_path]).superseded_files] == ["my table"]
    assert [file.read_text() for file in exports.glob("differences.*")] == ["my text"]
    assert (exports / "notes.txt").read_text() == "my notes"


def test_an_invalid_directory_is_rejected_unmodified(panorama, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no such directory"):
        write_report([tmp_path / "absent"])
    with pytest.raises(InputError, match="contains no runs"):
        write_report([tmp_path])
    assert not list(tmp_path.iterdir())
    store_records(
        tmp_path, [simulate_run(panorama, sequence) for sequence in panorama.sequences[:2]]
    )
    monkeypatch.setattr("vptz.core.analysis.runs.MAX_RUNS", 1)
    with pytest.raises(InputError, match="or fewer"):
        write_report([tmp_path])
