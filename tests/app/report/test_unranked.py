"""Runs with an `unranked_reason`, and the notes stored with runs."""

from dataclasses import replace

import pandas as pd
import pytest

from support.reports import ReportTables, get_text, parse_html
from support.simulated_runs import simulate_run, store_records
from vptz.app.report.exports import to_latex, to_markdown
from vptz.app.report.plots import draw_plots
from vptz.app.terminal_tables import print_results

REASON = "it filled the ground truth"
FOOTNOTE = f"‡ not ranked: {REASON}."


def mark_unranked(record):
    spec = replace(record.metadata.spec, unranked_reason=REASON)
    return replace(record, metadata=replace(record.metadata, spec=spec))


def make_records(scenario, excluded_count):
    """Three trackers on three sequences. The first runs of the best one are excluded."""
    records = [
        simulate_run(scenario, sequence, tracker, error)
        for tracker, error in {"filler": 0.0, "a": 0.1, "b": 0.3}.items()
        for sequence in scenario.sequences[:3]
    ]
    return [*map(mark_unranked, records[:excluded_count]), *records[excluded_count:]]


@pytest.mark.parametrize("excluded_count", [1, 3])
def test_an_excluded_run_is_marked_and_not_ranked(panorama, tmp_path, excluded_count):
    tables = ReportTables(store_records(tmp_path, make_records(panorama, excluded_count)))
    leaderboard = tables.read_csv("leaderboard")
    assert list(leaderboard.tracker) == ["a", "b", "filler"]
    assert list(leaderboard["rank"][:2]) == [1, 2] and pd.isna(leaderboard["rank"][2])
    assert list(leaderboard.runs) == [3, 3, 3]
    assert leaderboard.tracker_unranked_reason[2] == REASON
    assert tables.read_csv("differences")[["a", "b"]].values.tolist() == [["a", "b"]]
    assert [row[2].bold for row in tables.by_name["leaderboard"].rows] == [True, False, False]
    section = tables.sections[0]
    for table in section.tables:
        if table.name != "differences":
            assert FOOTNOTE in table.full_caption
            assert "‡" in to_markdown(table, "") and r"\ddagger" in to_latex(table, "")
            assert not any("‡" in str(cell) and cell.bold for row in table.rows for cell in row)
    sequence_rows = tables.by_name["sequences-live_overlap"].rows
    assert ["‡" in str(row[3]) for row in sequence_rows] == [True, *[excluded_count == 3] * 2, True]
    assert len(tables.sections) == (2 if excluded_count == 1 else 1)


def test_all_trackers_are_ranked_on_the_remaining_sequences(panorama, tmp_path):
    tables = ReportTables(store_records(tmp_path, make_records(panorama, 1)))
    leaderboard = tables.read_csv("2-leaderboard")
    assert list(leaderboard.tracker) == ["filler", "a", "b"]
    assert list(leaderboard["rank"]) == [1, 2, 3] and list(leaderboard.runs) == [2, 2, 2]
    assert "omitted for all trackers" in tables.sections[1].notes[0]
    assert all(
        "filler‡" in plot.svg.decode()
        for plot in draw_plots(tables.sections[0].leaderboard, "standard")
    )


def test_an_unmarked_copy_does_not_restore_the_rank(panorama, tmp_path):
    record = simulate_run(panorama, panorama.sequences[0])
    tables = ReportTables(
        store_records(tmp_path / "a", [record]),
        store_records(tmp_path / "b", [mark_unranked(record)]),
    )
    assert tables.read_csv("leaderboard")["rank"].isna().tolist() == [True]


def test_the_evaluate_table_marks_the_run_and_its_mean(panorama, capsys):
    print_results([record.metadata for record in make_records(panorama, 1)])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if "‡" in line] == ["s00", "filler‡", "‡"]
    assert lines[-1] == FOOTNOTE


def test_the_command_and_the_page_show_notes_and_exclusions(panorama, cli, tmp_path):
    note = "assumed <30> fps"
    store_records(tmp_path / "out", make_records(replace(panorama, notes=(note,)), 3))
    result = cli("report", "out", "--no-thumbnails")
    assert result.returncode == 0
    assert result.stderr.count(f"{panorama.name}: {note}") == 1
    assert FOOTNOTE in result.stdout
    page = parse_html((tmp_path / "out" / "report.html").read_text("utf-8"))
    assert get_text(page).count(note) == 1
    assert f"{panorama.name} {note}" in get_text(page.find(".//*[@id='source-notes']"))
    leaderboard = get_text(page.find(".//*[@id='leaderboard']"))
    assert "filler‡" in leaderboard and FOOTNOTE in leaderboard
    assert sum(REASON in get_text(article) for article in page.iter("article")) == 3
