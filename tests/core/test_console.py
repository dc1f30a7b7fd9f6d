import sys

from rich.progress import Progress

from vptz.core.console import show_progress


def test_each_stage_has_its_own_time_remaining(monkeypatch):
    bars = []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(Progress, "start", lambda bar: bars.append(bar))
    with show_progress() as report_progress:
        for text, fraction in ("generating", 1), ("0 of 9 runs", 0.1), ("1 of 9 runs", 0.2):
            report_progress(text, fraction)
        assert not bars[0].tasks[0].finished
