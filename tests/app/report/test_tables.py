"""Table values, compared with pandas computations on the result files."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from support.reports import ReportTables, read_steps
from support.simulated_runs import simulate_run, simulate_tracker_grid, store_records
from vptz.app.report.exports import to_latex, to_markdown
from vptz.app.terminal_tables import print_results
from vptz.core.errors import InputError
from vptz.core.metrics import METRICS
from vptz.core.results.store import ResultStore


@pytest.fixture(scope="module")
def sweep(panorama, tmp_path_factory):
    directory = store_records(
        tmp_path_factory.mktemp("sweep"), simulate_tracker_grid(panorama, 3, (0.0, 0.25))
    )
    ResultStore(directory).write_summary()
    return ReportTables(directory), pd.read_csv(directory / "summary.csv")


def test_the_leaderboard_ranks_by_live_overlap_with_intervals_over_sequences(sweep):
    tables, summary = sweep
    leaderboard = tables.read_csv("leaderboard").set_index("tracker")
    ranked = summary.groupby("tracker").live_overlap.mean().sort_values(ascending=False)
    assert list(leaderboard.index) == list(ranked.index)
    assert list(leaderboard["rank"]) == [1, 2, 3]
    for metric in ("live_overlap", "live_tf"):
        for tracker, values in summary.pivot_table(metric, "sequence", "tracker").items():
            assert leaderboard[metric][tracker] == pytest.approx(values.mean())
            assert_interval(leaderboard.loc[tracker], metric, values)


def test_differences_are_paired_by_sequence(sweep):
    tables, summary = sweep
    overlaps = summary.pivot_table("live_overlap", "sequence", "tracker")
    rows = tables.read_csv("differences")
    assert len({frozenset(pair) for pair in zip(rows.a, rows.b, strict=True)}) == 3
    for _, row in rows.iterrows():
        differences = overlaps[row.a] - overlaps[row.b]
        assert row.live_overlap == pytest.approx(differences.mean())
        assert (row.sequences_won, row.sequences_lost) == (
            (differences > 0).sum(),
            (differences < 0).sum(),
        )
        assert_interval(row, "live_overlap", differences)


def assert_interval(row, metric, values):
    resampled_means = stats.bootstrap(
        [values], np.mean, method="percentile", rng=1
    ).bootstrap_distribution
    assert (
        np.quantile(resampled_means, 0.015) - 1e-9
        <= row[f"{metric}_low"]
        <= np.quantile(resampled_means, 0.035)
    )
    assert (
        np.quantile(resampled_means, 0.965)
        <= row[f"{metric}_high"]
        <= np.quantile(resampled_means, 0.985) + 1e-9
    )


@pytest.mark.parametrize("metric", ["cle", "tce", "overlap", "tf", "live_overlap"])
def test_means_by_attribute_and_delay_match_pandas(sweep, metric):
    tables, summary = sweep
    keys = ["comm_delay", "tracker"]
    actual = tables.read_csv(f"attributes-{metric}").set_index(keys).sort_index()
    occluded = summary[summary.attributes.str.contains("OCC")]
    assert 0 < len(occluded) < len(summary)
    for column, runs in {"all": summary, "attribute:OCC": occluded}.items():
        groups = runs.groupby(keys)[metric]
        np.testing.assert_allclose(actual[column], groups.mean())
        assert list(actual[f"{column}_n"]) == list(groups.count())
    means = tables.read_csv("means").set_index(keys).sort_index()
    np.testing.assert_allclose(means[metric], summary.groupby(keys)[metric].mean())


def test_flat_sequences_have_otb_metrics_and_curves(flat, tmp_path):
    runs = (
        simulate_run(flat, sequence, controller="fixed", lose_at=5 + 7 * n, seconds=0.01 * (n + 1))
        for n, sequence in enumerate(flat.sequences)
    )
    tables = ReportTables(store_records(tmp_path, runs))
    steps = read_steps(tmp_path).values()
    success = np.mean([[(s.overlap > t / 20).mean() for t in range(21)] for s in steps], axis=0)
    precision = np.mean([[(s.cle <= t).mean() for t in range(51)] for s in steps], axis=0)
    expected = {
        "cle": np.mean([s.cle.mean() for s in steps]),
        "overlap": np.mean([s.overlap.mean() for s in steps]),
        "success": success[10],
        "precision": precision[20],
        "auc": success.mean(),
        "fps": np.mean([100, 50, 100 / 3]),
    }
    assert 0 < expected["success"] < expected["precision"] < 1
    assert dict(tables.read_csv("classic").loc[0, list(expected)]) == pytest.approx(expected)
    assert list(tables.read_csv("sequences-fps").good[:3]) == pytest.approx([100, 50, 100 / 3])
    leaderboard = tables.sections[0].leaderboard
    np.testing.assert_allclose(
        leaderboard.compute_mean_curve(leaderboard.pipelines[0], "success"), success
    )
    np.testing.assert_allclose(
        leaderboard.compute_mean_curve(leaderboard.pipelines[0], "precision"), precision
    )


def test_a_crash_lowers_the_rank_and_is_marked_in_every_table(panorama, tmp_path):
    first, second = panorama.sequences[:2]
    runs = [simulate_run(panorama, sequence, "steady", error=0.2) for sequence in (first, second)]
    runs += [simulate_run(panorama, first, "fragile", error=0.0, crash_at=4)]
    runs += [simulate_run(panorama, second, "fragile", error=0.0, crash_at=1)]
    tables = ReportTables(store_records(tmp_path, runs))
    leaderboard = tables.read_csv("leaderboard")
    assert (list(leaderboard.tracker), list(leaderboard.runs_failed)) == (
        ["steady", "fragile"],
        [0, 2],
    )
    assert leaderboard.live_overlap[1] == pytest.approx(3 / 23 / 2)
    for table in tables.by_name.values():
        assert "†" in to_markdown(table, "")
        assert r"\dagger" in to_latex(table, "")
        assert "includes failed runs" in table.full_caption
    # Its perfect overlap, on three frames of one run, must not be bold.
    overlaps = to_markdown(tables.by_name["attributes-overlap"], "")
    assert "| fragile | 2† (2 failed) | 1.000† (n=1) | 1.000† (n=1) | –† |" in overlaps


def test_ranking_follows_the_direction_of_the_rank_metric(panorama, tmp_path):
    errors = {"offset": 0.2, "precise": 0.1}
    runs = (simulate_run(panorama, s, *item) for item in errors.items() for s in panorama.sequences)
    tables = ReportTables(store_records(tmp_path, runs), rank_by="cle")
    assert list(tables.read_csv("leaderboard").tracker) == ["precise", "offset"]
    row = tables.read_csv("differences").loc[0]
    assert row.cle < 0 and (row.sequences_won, row.lead) == (6, "significant")
    assert "lower is better" in tables.by_name["leaderboard"].caption
    assert {"sequences-cle", "attributes-cle"} <= tables.by_name.keys()
    with pytest.raises(InputError, match="cannot rank by target_px"):
        ReportTables(tmp_path, rank_by="target_px")
    with pytest.raises(InputError, match=r"unknown metric 'jerk'; use one of cle, .*rms_jerk"):
        ReportTables(tmp_path, rank_by="jerk")


@pytest.mark.parametrize("metric", ["cle", "overlap", "framing_error_deg", "rms_acceleration"])
def test_a_failed_run_has_no_rank_by_a_metric_that_it_improves(panorama, tmp_path, metric):
    sequence = panorama.sequences[0]
    runs = [simulate_run(panorama, sequence, name, 0.9) for name in ("stable", "stable-too")]
    runs.append(simulate_run(panorama, sequence, "fragile", 0.0, crash_at=23))
    tables = ReportTables(store_records(tmp_path, runs), rank_by=metric)
    leaderboard = tables.read_csv("leaderboard")
    assert (METRICS[metric].direction * leaderboard[metric]).idxmax() == 2
    assert leaderboard.tracker[2] == "fragile" and list(leaderboard["rank"].fillna(0)) == [1, 1, 0]
    assert not tables.by_name["leaderboard"].rows[2][2].bold
    assert "because of failed runs" in tables.by_name["leaderboard"].caption
    assert len(tables.read_csv("differences")) == 1


def test_a_mean_over_fewer_sequences_has_no_rank(panorama, tmp_path):
    errors = {"complete": 0.3, "partial": 0.1}
    sequences = panorama.sequences[:2]
    runs = [simulate_run(panorama, s, *item) for item in errors.items() for s in sequences]
    runs[-1].metadata.metrics["cle"] = None
    leaderboard = ReportTables(store_records(tmp_path, runs), rank_by="cle").read_csv("leaderboard")
    assert list(leaderboard.tracker) == ["complete", "partial"]
    assert list(leaderboard["rank"].isna()) == [False, True]


def test_attribute_codes_are_spelled_out(sweep):
    assert "FM: fast motion. OCC: occlusion." in sweep[0].by_name["attributes-tf"].caption


def test_the_terminal_table_gives_repeats_one_weight(panorama, capsys):
    first, second = panorama.sequences[:2]
    records = [simulate_run(panorama, first, error=0.0, seed=seed) for seed in range(3)]
    records.append(simulate_run(panorama, second, error=2))
    print_results([record.metadata for record in records])
    assert capsys.readouterr().out.splitlines()[-1].split()[6] == "0.500"
