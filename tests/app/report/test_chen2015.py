"""The experiment of Chen et al. (2015), and their evaluator's scoring."""

import re

import numpy as np
import pytest

from support.reports import ReportTables, read_steps
from support.simulated_runs import simulate_run, store_records

DELAYS = 0.0, 0.125, 0.25, 0.5


def store_experiment(directory, scenario, **settings):
    runs = (simulate_run(scenario, scenario.sequences[0], comm_delay=d, **settings) for d in DELAYS)
    return store_records(directory, runs)


def test_published_rows_match_the_paper(panorama, tmp_path, real_data):
    text = (real_data.parent / "papers" / "chen2015-virtual-ptz.txt").read_text("utf-8")
    rows = re.findall(r"^([A-Z]+|full dataset)((?:\t[\d.]+){4})$", text, re.MULTILINE)
    assert len(rows) == 4 * 8
    tables = ReportTables(store_experiment(tmp_path, panorama))
    for number, metric in enumerate(("cle", "tce", "overlap", "tf")):
        table = tables.read_csv(f"attributes-{metric}")
        published = table[table.tracker.str.contains("Chen")]
        assert tuple(published.comm_delay) == DELAYS
        for name, values in rows[8 * number : 8 * number + 8]:
            column = "all" if name == "full dataset" else f"attribute:{name}"
            assert list(published[column]) == [float(value) for value in values.split()]
        assert "dataset differs" in tables.by_name[f"attributes-{metric}"].caption


@pytest.mark.parametrize("change", [{"fov": 60}, {"size": (320, 240)}, {"processing_delay": 0.01}])
def test_other_settings_have_no_published_rows(panorama, tmp_path, change):
    tables = ReportTables(store_experiment(tmp_path, panorama, **change))
    assert set(tables.read_csv("attributes-cle").tracker) == {"good"}


def test_litiv_scoring_rescores_and_labels_the_tables(panorama, tmp_path):
    store_records(tmp_path, [simulate_run(panorama, panorama.sequences[0], lose_at=4)])
    (steps,) = read_steps(tmp_path).values()
    visible = steps[(steps.in_view == 1) & (steps.true_cx < 480)]
    assert 0 < len(visible) < steps.in_view.sum() < len(steps)
    standard, litiv = ReportTables(tmp_path), ReportTables(tmp_path, scoring="litiv")
    row = litiv.read_csv("means").loc[0]
    overlap, tf = steps.overlap.sum() / len(visible), 1 - len(visible) / len(steps)
    np.testing.assert_allclose(
        [row.cle, row.tce, row.overlap, row.tf],
        [visible.cle.mean(), visible.tce.mean(), overlap, tf],
    )
    assert row.scoring == "litiv"
    assert "LITIV" in litiv.by_name["attributes-tf"].title
    assert litiv.read_csv("leaderboard").equals(standard.read_csv("leaderboard"))
