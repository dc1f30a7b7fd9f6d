import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vptz.core.errors import InputError
from vptz.trackers import registry
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs, replace_arguments


def parse_single_spec(text):
    (spec,) = parse_tracker_specs(text)
    assert parse_tracker_specs(spec.label) == [spec]
    return spec


@pytest.mark.parametrize(
    ("text", "label", "arguments"),
    [
        (" stc ( ) ", "stc", {}),
        ("stc(rho = .05,)", "stc(rho=0.05)", {"rho": 0.05}),
        ("au-stc(b=True, a=false)", "au-stc(a=false, b=true)", {"a": False, "b": True}),
        (
            "a.b:C(x=fast, y='1', z=-2)",
            'a.b:C(x=fast, y="1", z=-2)',
            {"x": "fast", "y": "1", "z": -2},
        ),
        ("a:C(x=(1,2), y=[[3]])", "a:C(x=(1, 2), y=[[3]])", {"x": (1, 2), "y": [3]}),
        (r'a:C(x="C:\new, b")', r'a:C(x="C:\new, b")', {"x": r"C:\new, b"}),
        ("a:C(x=b (1)/c.py:D)", 'a:C(x="b (1)/c.py:D")', {"x": "b (1)/c.py:D"}),
        ("a:C(x=ann's)", 'a:C(x="ann\'s")', {"x": "ann's"}),
        ("opencv:Vit(models=~/m)", "opencv:Vit(models=~/m)", {"target": "Vit", "models": "~/m"}),
        ("got10k:a.b:C", "got10k:a.b:C", {"target": "a.b:C"}),
        ("trax:python t.py -v", 'trax:"python t.py -v"', {"target": "python t.py -v"}),
        ('trax:"run (a=1)"', 'trax:"run (a=1)"', {"target": "run (a=1)"}),
        ('trax:"a b" "c"', 'trax:\'"a b" "c"\'', {"target": '"a b" "c"'}),
        ("trax:./t(x=true)", 'trax:"./t"(x=true)', {"target": "./t", "x": True}),
    ],
)
def test_label_is_canonical_and_round_trips(text, label, arguments):
    spec = parse_single_spec(text)
    assert (spec.label, spec.arguments) == (label, arguments)


@pytest.mark.parametrize(
    "path", ["t.py", "my work (old)/t.py", r"C:\Program Files (x86)\t.py", "run(lr=1)/t.py"]
)
@pytest.mark.parametrize("arguments", ["", "(x=1)", '(x="a.py:B")'])
def test_file_path_is_made_absolute_and_label_is_unchanged(path, arguments):
    text, target = f"{path}:Mine{arguments}", f"{Path(path).absolute()}:Mine"
    assert (parse_single_spec(text).label, parse_single_spec(text).target) == (text, target)
    assert parse_single_spec(f"got10k:{text}").arguments["target"] == target


def test_grid_yields_each_combination_once():
    labels = [spec.label for spec in parse_tracker_specs("stc(b=[1, 2, 1], a=[x, true])")]
    assert labels == ["stc(a=x, b=1)", "stc(a=true, b=1)", "stc(a=x, b=2)", "stc(a=true, b=2)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("camshfit", "did you mean camshift.*au-stc"),
        ("recenter", "unknown tracker"),
        ("mine.py", "class name is missing"),
        ("stc(0.05)", "not name=value"),
        ("stc(rho=1", "brackets"),
        ("stc(rho=[1)", "brackets"),
        ("stc(a='b)", "quote"),
        ("stc(rho=[])", "empty"),
        ("stc(rho=1, rho=2)", "twice"),
        ("stc(rho=1e999)", "finite"),
        ("opencv:", "opencv:MIL"),
        ("opencv:MIL(target=KCF)", "remove that argument"),
        ("got10k:Mine", "module:Class"),
        (f"stc(a={list(range(200))}, b={list(range(200))})", "40,000 combinations"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_name_reports_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_tracker_specs(text)


def test_argument_values_are_never_executed(tmp_path):
    code = f"open('{tmp_path}/made', 'w')"
    assert parse_single_spec(f"stc(rho={code})").arguments == {"rho": code}
    assert not (tmp_path / "made").exists()


TOKENS = st.sampled_from([*"()[]{},='\"\\ :~-\0\n", "a", "1", "1e9", "true", ".py:A", "a=", "é"])
NOISE = st.lists(TOKENS | st.characters(), max_size=8).map("".join)
PREFIXES = st.sampled_from(["", "stc", "a.py:B", "trax:", "got10k:", "opencv:", "a:B"])


@settings(max_examples=300)
@given(PREFIXES, NOISE, st.sampled_from(["{}{}", "{}(a={})", "{}{}(a=1)", "{}{}.py:A"]))
def test_arbitrary_text_is_rejected_or_round_trips(prefix, noise, template):
    try:
        specs = parse_tracker_specs(template.format(prefix, noise))
    except InputError:
        return
    for spec in specs:
        text = spec.name if spec.label == spec.name else f"{spec.label}={spec.name}"
        assert parse_tracker_specs(text) == [spec]


LONG_NAMES = r"""
import contextlib, random
from vptz.trackers.registry import MAX_NAME_LENGTH, InputError, parse_tracker_specs
rng, tokens = random.Random(0), [*"()[]{},='\"\\ :.", "a", "1", ".py:A", "(a="]
for prefix in ["", "stc(", "stc(a=", "stc(a=[", "a.py:B", "trax:", "got10k:", "opencv:"] * 10:
    unit = "".join(rng.choices(tokens, k=rng.randint(1, 3)))
    with contextlib.suppress(InputError):
        body = unit * (MAX_NAME_LENGTH // 4 // len(unit))
        parse_tracker_specs(prefix + body + rng.choice(["", ")", "])"]))
"""


def test_long_repetitive_text_does_not_hang_the_parser():
    subprocess.run([sys.executable, "-c", LONG_NAMES], check=True, timeout=60)


def test_replacing_arguments_preserves_the_adapter_target():
    edited = replace_arguments(parse_single_spec("opencv:Vit(models=m)"), {"stabilise": True})
    assert edited == parse_single_spec("opencv:Vit(stabilise=true)")
    assert replace_arguments(edited, {}) == parse_single_spec("opencv:Vit")


def test_entry_points_add_names_but_cannot_override_built_ins(tmp_path, monkeypatch):
    info = tmp_path / "extra-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[vptz.trackers]\nfancy = extra.a:A\nstc = extra.a:A\n[vptz.controllers]\ncalm = extra:B\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert parse_single_spec("fancy(x=1)").target == "extra.a:A"
    assert parse_single_spec("stc").target.startswith("vptz.")
    assert parse_controller_specs("calm")[0].target == "extra:B"
    assert registry.list_tracker_names().count("stc") == 1
    assert "calm" in registry.list_controller_names()


def test_lookup_does_not_import_numpy():
    code = (
        "import sys, vptz.trackers.registry as r; r.parse_tracker_specs('stc');"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
