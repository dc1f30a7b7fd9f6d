"""Small files whose parsing would need a large amount of memory."""

import pytest

from support.datasets import write_360vot
from support.synthetic_video import make_walk_records
from vptz.core.errors import InputError
from vptz.core.text_files import read_toml


@pytest.mark.parametrize(
    "template",
    [
        "{} = 1",
        "[{}]",
        "[[{}]]",
        "x = {{ {} = 1 }}",
        "x = '''#\"'''\n{} = 1",
        'x = """a""""\n{} = 1',
    ],
)
@pytest.mark.parametrize("part", ["a", ' "=,#" ', "'\\'"])
def test_a_long_dotted_toml_key_is_rejected(tmp_path, template, part):
    (tmp_path / "a.toml").write_text(template.format(".".join([part] * 33)))
    with pytest.raises(InputError, match="dotted key of over 32 parts"):
        read_toml(tmp_path / "a.toml")


def test_dots_in_toml_values_and_comments_are_not_key_parts(tmp_path):
    dots = "." * 100
    (tmp_path / "a.toml").write_text(
        f'a = "\\"{dots}" # {dots}\nb = {[1.5] * 100}\nc = """\n{dots}"""'
    )
    assert read_toml(tmp_path / "a.toml") == {"a": f'"{dots}', "b": [1.5] * 100, "c": dots}


def test_too_many_toml_tables_are_rejected(tmp_path):
    (tmp_path / "a.toml").write_text("".join(f"[t{index}.a.b]\n" for index in range(100_001)))
    with pytest.raises(InputError, match="over 300,000 keys and values"):
        read_toml(tmp_path / "a.toml")


def test_a_long_csv_line_is_rejected(parse_ground_truth):
    with pytest.raises(InputError, match="line of over 1,048,576 characters"):
        parse_ground_truth("1," * 2**20)


def test_too_many_yaml_keys_are_rejected(parse_ground_truth):
    with pytest.raises(InputError, match="over 1,000 keys"):
        parse_ground_truth("".join(f"key{index}: 1\n" for index in range(1001)), "gt.yml")


def test_too_many_json_values_are_rejected(tmp_path, open_source):
    (write_360vot(tmp_path, make_walk_records(2)) / "label.json").write_text(str([[]] * 1001))
    with pytest.raises(InputError, match="over 1,000 values for each of 2 frames"):
        open_source(tmp_path)
