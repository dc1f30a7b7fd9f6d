"""Redaction of absolute paths and user names."""

import pytest

from vptz.core.analysis.redaction import redact_labels, redact_message, redact_paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/kim/a.py:A", "a.py:A"),
        ("got10k:/srv/kim/my code (old)/a.py:A(k=1)", "got10k:a.py:A(k=1)"),
        ("/home/o'kim/a.py:A", "a.py:A"),
        ("~/a.py:A(w=~kim/runs/best.pt, x=b/c.pt)", "a.py:A(w=best.pt, x=b/c.pt)"),
        ("../../kim/a.py:A", "a.py:A"),
        (r"C:\Users\Kim Lee\a.py:A", "a.py:A"),
        ('A(w="D:/kim/best.pt", d="/scratch/kim")', 'A(w="best.pt", d="<path>")'),
        (r"no file: 'C:\\Users\\kim\\w.pt'", "no file: 'w.pt'"),
        (r"no directory 'C:\Users\Kim Lee'", "no directory '<path>'"),
        (r"\\server\kim\w.pt and \\?\C:\kim\v.pt", "w.pt and v.pt"),
        ('trax:"/opt/kim/bin/python /srv/kim/t.py -I/srv/kim"', 'trax:"<path> t.py -I<path>"'),
        ('trax:"/opt/kim/run --fast"', 'trax:"<path> --fast"'),
        ("/home/kim.lee: denied", "<path>: denied"),
        ("file:///srv/kim/w.pt, sqlite:////srv/kim/w.db", "w.pt, w.db"),
        ("['/srv/kim/a.pt', '/srv/kim/b.pt']", "['a.pt', 'b.pt']"),
        (r"'line\n/srv/kim/a.pt'", r"'line\na.pt'"),
        ("/srv/kim/a.py:3: got 3/4", "a.py:3: got 3/4"),
        ("[ WARN ] (/srv/kim/a.cpp:12)", "[ WARN ] (a.cpp:12)"),
        ("mnt/home/kim/a.py:A", "a.py:A"),
    ],
)
def test_a_path_is_reduced_to_its_file_name(text, expected):
    assert redact_paths(text) == expected


@pytest.mark.parametrize(
    "text",
    ["a/still.py:Still", "stc(rho=0.05)", "operand for /: 'a' / 2", "https://a.org/b", "~3 px/s"],
)
def test_other_text_is_unchanged(text):
    assert redact_paths(text) == text


def test_user_names_are_redacted(monkeypatch):
    monkeypatch.setenv("LOGNAME", "kim")
    message = redact_message("kim and lee cannot skim lee_2.pt", ["/home/lee/clip.mp4"])
    assert message == "<user> and <user> cannot skim <user>_2.pt"
    assert redact_paths("work/kim/a.py:A") == "work/<user>/a.py:A"


def test_distinct_labels_stay_distinct():
    labels = ["a.py:A", "/x/a.py:A", "/y/a.py:A", "a.py:A (path 1)", "/x/b.py:B"]
    expected = ["a.py:A", "a.py:A (path 2)", "a.py:A (path 3)", "a.py:A (path 1)", "b.py:B"]
    assert redact_labels(labels) == dict(zip(labels, expected, strict=True))
