import re
from pathlib import Path

import pytest

from vptz.core.errors import InputError
from vptz.core.synthetic.props import PROP_TYPES
from vptz.core.synthetic.schema import (
    LightPoolSpec,
    LightSpec,
    PersonSpec,
    PropSpec,
    SceneSpec,
    SequenceSpec,
    load_scene,
)
from vptz.core.synthetic.solids import PRIMITIVES
from vptz.core.synthetic.textures import MATERIALS

LAB = 'base = "lab"\n'
MANUAL = Path(__file__).parents[3] / "docs" / "suite.md"


@pytest.fixture
def load_scene_text(tmp_path):
    def load_scene_text(text, encoding="utf-8"):
        (tmp_path / "scene.toml").write_text(text, encoding)
        return load_scene(str(tmp_path / "scene.toml"))

    return load_scene_text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "props: required value is missing"),
        ("seconds = ", "not TOML"),
        pytest.param("a = " + "[" * 5000, "not TOML", id="deep"),
        pytest.param("#" * 2**21, "over the limit", id="huge"),
        ('video = "a.mp4"', "is a scenario"),
        ('base = "moon"', "base: expected one of atrium"),
        ("base = [1]", "base: expected one of atrium"),
        (LAB + "secnds = 3", "secnds: unknown key"),
        (LAB + "seconds = nan", "seconds"),
        (LAB + "seconds = 1e6", "seconds: .* 600"),
        (LAB + "width = 1001", "multiple of 32"),
        (LAB + "light = 3", "light"),
        (LAB + "people = []", "people"),
        (LAB + 'people = [{ name = "../a" }]', r"people\[0\].name: expected .* got '../a'"),
        (LAB + 'people = [{ name = "a", top = "red" }]', r"people\[0\].top: expected .* got 'red'"),
        (LAB + 'people = [{ name = "a" }, { name = "a" }]', "duplicate name 'a'"),
        (LAB + 'people = [{ name = "a", dressed_like = "a" }]', "a person listed earlier"),
        (LAB + 'props = [{ kind = "ufo", at = [0, 3] }]', "kind: expected one of .* got 'ufo'"),
        (LAB + 'props = [{ kind = "tree", at = [0, 3], count = 2001 }]', "count"),
        (LAB + 'sequences = [{ person = "zed" }]', "person: expected one of .* got 'zed'"),
        (LAB + 'sequences = [{ person = "jon", part = "item" }]', "no item"),
        (LAB + 'sequences = [{ person = "jon", start = 64 }]', "start: expected at least 2 frames"),
        (LAB + 'sequences = [{ person = "jon" }, { person = "jon" }]', "duplicate of jon-body"),
    ],
)
def test_invalid_scene_error_names_file_and_cause_in_one_line(
    load_scene_text, text, expected_message
):
    with pytest.raises(InputError, match=f"scene.toml.*{expected_message}") as error:
        load_scene_text(text)
    assert "\n" not in str(error.value)


def test_unknown_scene_error_lists_builtin_scenes():
    with pytest.raises(InputError, match=r"scene not found.*atrium, demo, lab, square"):
        load_scene("atrim")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_with_byte_order_mark_are_accepted(load_scene_text, encoding):
    assert load_scene_text(LAB, encoding) == load_scene("lab")


def test_overriding_duration_replaces_base_sequences_with_defaults(load_scene_text):
    scene = load_scene_text(LAB + "seconds = 5")
    assert [scene.get_sequence_name(sequence) for sequence in scene.effective_sequences] == [
        f"{person.name}-body" for person in scene.people
    ]
    assert {scene.get_frame_range(sequence) for sequence in scene.effective_sequences} == {
        range(80)
    }


def test_sequences_of_one_target_have_unique_names(load_scene_text):
    scene = load_scene_text(LAB + 'sequences = [{ person = "jon" }, { person = "jon", start = 9 }]')
    assert [scene.get_sequence_name(sequence) for sequence in scene.effective_sequences] == [
        "jon-body",
        "jon-body-2",
    ]


def test_light_is_merged_with_base(load_scene_text):
    light = load_scene_text(LAB + "light.sun_pan = 5").light
    assert light == load_scene("lab").light.model_copy(update={"sun_pan": 5})


def test_manual_documents_every_key_and_its_examples_load(load_scene_text):
    text = MANUAL.read_text("utf-8")
    models = SceneSpec, PropSpec, LightSpec, LightPoolSpec, PersonSpec, SequenceSpec
    names = {name for model in models for name in model.model_fields}
    assert {*names, *PROP_TYPES, *PRIMITIVES, *MATERIALS} <= set(re.findall(r"`(\w+)`", text))
    examples = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert examples and all(load_scene_text(example).effective_sequences for example in examples)
