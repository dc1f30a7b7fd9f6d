"""Merging of result directories, and grouping of comparable runs."""

import shutil
from dataclasses import replace

import pytest

from support.reports import ReportTables
from support.simulated_runs import make_scenario, simulate_run, store_records
from support.synthetic_video import make_walk_records


def simulate_runs(scenario, tracker, count=6, **options):
    return [
        simulate_run(scenario, sequence, tracker, **options)
        for sequence in scenario.sequences[:count]
    ]


def get_leaderboard_shapes(tables):
    leaderboards = (section.leaderboard for section in tables.sections)
    return [
        (
            "".join(sorted(key.tracker for key in leaderboard.pipelines)),
            len(leaderboard.sequences),
            leaderboard.delays,
        )
        for leaderboard in leaderboards
    ]


def test_merged_directories_equal_one_and_duplicates_are_ignored(panorama, tmp_path):
    a, b = simulate_runs(panorama, "a", 3), simulate_runs(panorama, "b", 3, error=0.3)
    combined = ReportTables(store_records(tmp_path / "combined", a + b))
    first, second = store_records(tmp_path / "a", a), store_records(tmp_path / "b", b)
    merged = ReportTables(second, first, first, shutil.copytree(first, tmp_path / "copy"))
    assert len(merged.runs) == 6
    for name in combined.by_name:
        assert merged.read_csv(name).equals(combined.read_csv(name))


def test_repeats_of_a_sequence_share_one_weight(panorama, tmp_path):
    easy, hard = panorama.sequences[:2]
    runs = [simulate_run(panorama, easy, error=0.0, seed=seed) for seed in range(3)]
    ranking = ReportTables(
        store_records(tmp_path, [*runs, simulate_run(panorama, hard, error=2)])
    ).read_csv("leaderboard")
    assert (ranking.live_overlap[0], ranking.runs[0]) == (pytest.approx(0.5), 4)


def test_different_settings_give_separate_leaderboards(panorama, tmp_path):
    runs = simulate_runs(panorama, "a", 2) + simulate_runs(panorama, "a", 1, fov=40)
    tables = ReportTables(store_records(tmp_path, runs))
    assert get_leaderboard_shapes(tables) == [("a", 2, [0]), ("a", 1, [0])]
    assert "fov 40°" in tables.sections[1].settings
    assert "cannot be compared" in tables.notes


def test_trackers_are_compared_only_on_shared_sequences(panorama, tmp_path):
    runs = (
        simulate_runs(panorama, "a")
        + simulate_runs(panorama, "b", 4)
        + simulate_runs(panorama, "c", 1)
    )
    tables = ReportTables(store_records(tmp_path, runs))
    assert get_leaderboard_shapes(tables) == [("ab", 4, [0]), ("a", 6, [0]), ("abc", 1, [0])]
    assert "Only the shared ones" in tables.sections[0].notes[0]


@pytest.mark.parametrize("crash_at", [None, 10])
def test_missing_run_adds_a_leaderboard_only_if_a_crash_would_be_omitted(
    panorama, tmp_path, crash_at
):
    runs = (
        simulate_runs(panorama, "a")
        + simulate_runs(panorama, "b")
        + simulate_runs(panorama, "b", 5, comm_delay=1)
    )
    runs += simulate_runs(panorama, "a", 5, comm_delay=1)
    runs += [simulate_run(panorama, panorama.sequences[5], "a", comm_delay=1, crash_at=crash_at)]
    tables = ReportTables(store_records(tmp_path, runs))
    assert get_leaderboard_shapes(tables)[0] == ("ab", 5, [0, 1])
    if crash_at:
        assert ("a", 6, [0, 1]) in get_leaderboard_shapes(tables)
    else:
        assert len(tables.sections) == 1
        assert "In no table: 3 runs" in tables.notes


def test_edited_code_is_another_version_but_moved_code_is_not(panorama, tmp_path):
    code_digests = {"/here/mine.py": "1"}, {"C:\\there\\mine.py": "1"}, {"/here/mine.py": "2"}
    directories = [
        store_records(
            tmp_path / str(seed), simulate_runs(panorama, "mine", 1, code=code, seed=seed)
        )
        for seed, code in enumerate(code_digests)
    ]
    ranking = ReportTables(*directories).read_csv("leaderboard")
    assert dict(zip(ranking.tracker_version, ranking.runs, strict=True)) == {1: 2, 2: 1}


@pytest.mark.parametrize("processing_delay", [0.0, "measured"])
def test_a_changed_output_of_the_same_run_is_another_version(panorama, tmp_path, processing_delay):
    directories = [
        store_records(
            tmp_path / str(seconds),
            simulate_runs(
                panorama, "a", 2, error=error, seconds=seconds, processing_delay=processing_delay
            ),
        )
        for error, seconds in [(0.0, 0.01), (0.0, 0.02), (2.0, 0.03)]
    ]
    means = ReportTables(*directories).read_csv("means")
    assert list(means.tracker_version) == [1, 2]
    assert list(means.overlap) == pytest.approx([1, 0])


def test_a_sequence_is_identified_by_content(panorama, tmp_path):
    same_name_scenario = make_scenario(tmp_path / "walk", make_walk_records(8), 1)
    directories = [
        store_records(tmp_path / name, simulate_runs(scenario, name, 1))
        for name, scenario in {"a": panorama, "b": same_name_scenario}.items()
    ]
    assert get_leaderboard_shapes(ReportTables(*directories)) == [("a", 1, [0]), ("b", 1, [0])]


def test_a_branch_from_the_debugger_is_not_ranked(panorama, tmp_path):
    runs = simulate_runs(panorama, "a", 1, error=2) + simulate_runs(
        panorama, "a", 1, note="a branch"
    )
    tables = ReportTables(store_records(tmp_path, runs))
    assert list(tables.read_csv("leaderboard").live_overlap) == [0]
    assert "Not ranked: 1 interactive run" in tables.notes


@pytest.mark.parametrize("role", ["tracker", "controller"])
def test_a_changed_input_file_is_another_version_but_a_moved_one_is_not(panorama, tmp_path, role):
    records = []
    for seed, files in enumerate([{"/a/w.pt": "1"}, {"C:\\b\\w.pt": "1"}, {"/a/w.pt": "2"}]):
        record = simulate_run(panorama, panorama.sequences[0], seed=seed)
        spec = record.metadata.spec
        spec = replace(spec, **{role: replace(getattr(spec, role), input_files=files)})
        records.append(replace(record, metadata=replace(record.metadata, spec=spec)))
    ranking = ReportTables(store_records(tmp_path, records)).read_csv("leaderboard")
    assert dict(zip(ranking.tracker_version, ranking.runs, strict=True)) == {1: 2, 2: 1}
