"""Which scenarios and components share a name in a result directory."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from vptz.components import create_component_specs
from vptz.core.results.naming import NameRegistry, ScenarioIdentity
from vptz.core.results.record import ComponentRecord
from vptz.core.scenario import SourceSpec
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs


@pytest.fixture
def assign_name(tmp_path):
    """Return a function that names the scenario in a directory, from its sequences' digests."""
    names = NameRegistry()

    def assign_scenario_name(directory, **fingerprints):
        (tmp_path / directory).mkdir(exist_ok=True)
        source_spec = SourceSpec(str(tmp_path / directory))
        identity = ScenarioIdentity(source_spec, "clip", "video digest", fingerprints)
        return names.assign_scenario_name("clip", identity)

    return assign_scenario_name


def test_disjoint_sequences_of_one_video_do_not_imply_one_scenario(assign_name):
    assert assign_name("first", a="1") == "clip"
    assert assign_name("second", b="2") == "clip (2)"
    assert assign_name("second", a="2", b="2") == "clip (2)"
    assert assign_name("first", a="1", b="1") == "clip"


def test_scenario_edited_to_equal_another_keeps_its_name(assign_name):
    assert [assign_name("first", a="1"), assign_name("second", a="2")] == ["clip", "clip (2)"]
    assert assign_name("second", a="1") == "clip (2)"


def test_moved_scenario_keeps_its_name_and_can_be_edited(assign_name, tmp_path):
    assign_name("first", a="1")
    (tmp_path / "first").rmdir()
    assert [assign_name("second", b="1"), assign_name("second", a="2")] == ["clip", "clip"]


def test_copy_shares_a_name_until_it_diverges(assign_name):
    assert [assign_name("first", a="1"), assign_name("second", a="1")] == ["clip", "clip"]
    assert assign_name("first", b="1") == "clip"
    assert assign_name("second", b="2") == "clip (2)"


class Shifted:
    def __init__(self, config=None):
        self._config = config

    def start(self, view, box): ...

    def update(self, view): ...


def make_factory(offset):
    def create_tracker():
        return Shifted(offset)

    return create_tracker


def make_class(offset):
    class Local(Shifted):
        def update(self, view):
            return offset

    return Local


def assign_labels(components, in_process=False):
    """Return the label of each component, as consecutive calls of `evaluate` would assign it."""
    names, labels = NameRegistry(), []
    for component in components:
        with create_component_specs(component, parse_tracker_specs, in_process) as [spec]:
            labels.append(names.assign_label("tracker", ComponentRecord.from_spec(spec)).label)
    return labels


@pytest.mark.parametrize("in_process", [False, True])
@pytest.mark.parametrize(
    "make_component",
    [
        lambda offset: {"mine": Shifted(offset)},
        lambda offset: Shifted({"offset": offset}),
        lambda offset: Shifted(np.full(5000, offset)),
        lambda offset: functools.partial(Shifted, offset),
        lambda offset: functools.partial(Shifted, config={"offset": offset}),
        lambda offset: lambda: Shifted(offset),
        lambda offset: (lambda: Shifted(8)) if offset else (lambda: Shifted(0)),
        lambda offset: eval("lambda: Shifted(offset)", {**globals(), "offset": offset}),
        make_factory,
        make_class,
    ],
)
def test_objects_with_different_state_get_different_labels(make_component, in_process):
    labels = assign_labels(map(make_component, [0, 8, 8, 0]), in_process)
    assert labels == [labels[0] + suffix for suffix in ("", " (2)", " (2)", "")]


def test_cyclic_and_unpicklable_state_is_supported():
    trackers = [Shifted([threading.Lock(), offset]) for offset in (0, 8, 0)]
    for tracker in trackers:
        tracker.parent = tracker
    assert assign_labels(trackers, in_process=True) == ["Shifted", "Shifted (2)", "Shifted"]


@pytest.mark.parametrize("is_instance", [False, True])
def test_edited_class_keeps_its_label(is_instance):
    components = []
    for constructor_body, box in ("pass", 1), ("pass", 2), ("self.count = 0", 2):
        namespace = {"__name__": __name__}
        source = f"class Mine:\n def __init__(self): {constructor_body}\n"
        exec(f"{source} def update(self, view): return {box}", namespace)
        components.append(namespace["Mine"]() if is_instance else namespace["Mine"])
    assert assign_labels(components) == ["Mine"] * 3


def test_state_digest_is_equal_in_another_process():
    program = (
        "from vptz.core.runtime.object_state import StateHasher\n"
        "print(StateHasher().hash_value([set('abcdef'), object(), lambda x: x in {'a', 'b', 'c'}]))"
    )
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Flow=flow.py:FlowTracker", [("Flow", "flow.py:FlowTracker")]),
        ("My flow = flow.py:Flow(k=2)", [("My flow", "flow.py:Flow(k=2)")]),
        ("stc(rho=0.1)", [("stc(rho=0.1)", "stc(rho=0.1)")]),
        ("S=stc(rho=[0.1,0.2])", [(f"S: stc(rho={v})", f"stc(rho={v})") for v in (0.1, 0.2)]),
        ("lr=3/flow.py:Flow", [("lr=3/flow.py:Flow", "lr=3/flow.py:Flow")]),
        ("Flow=lr=3/flow.py:Flow", [("Flow", "lr=3/flow.py:Flow")]),
        ("M=opencv:MIL", [("M", "opencv:MIL")]),
        ('trax:"run --k=1"', [('trax:"run --k=1"', 'trax:"run --k=1"')]),
    ],
)
def test_display_label_is_split_from_the_name(text, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=3").mkdir()
    (tmp_path / "lr=3/flow.py").touch()
    assert [(spec.label, spec.name) for spec in parse_tracker_specs(text)] == expected


def test_controller_takes_a_display_label():
    [spec] = parse_controller_specs("Static=fixed")
    assert (spec.label, spec.registry_name) == ("Static", "fixed")
