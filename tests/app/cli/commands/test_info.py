import json
import os

import pytest

from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario


def test_info_as_text_and_as_json(cli, tmp_path):
    directory = write_scenario(tmp_path / "hall", frames=8)
    write_ground_truth(directory / "red.csv", make_walk_records(8), frames=[1, 2, 5])
    text = cli("info", directory)
    assert text.returncode == 0
    assert "512x256 equirectangular, 8 frames at 16 fps, 0.5 s" in text.stdout
    assert text.stdout.splitlines()[-1].split() == ["red", "1-5", "3", "1", "FM"]

    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "scenario.toml").write_text("video = ")
    result = cli("info", ".", "--json")
    description = json.loads(result.stdout)
    (hall,) = description["scenarios"]
    assert (hall["name"], hall["frames"], hall["fps"]) == ("hall", 8, pytest.approx(16))
    assert hall["sequences"][0]["annotated_frames"] == 3
    assert result.returncode == 1 and "not TOML" in description["problems"][0]


def test_invalid_source_gives_one_error_line(cli, tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    result = cli("info", "a.mp4")
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1 and "a.mp4 is not a video" in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such name")
def test_control_characters_in_names_are_replaced(cli, tmp_path):
    write_scenario(tmp_path / "hall\x1b[2J", frames=2)
    (tmp_path / "bad\x1b[2J").mkdir()
    (tmp_path / "bad\x1b[2J" / "scenario.toml").write_text("video = ")
    output = cli("info", ".").stdout + cli("info", "bad\x1b[2J").stderr
    assert "hall?[2J" in output and output.count("bad?[2J") == 2 and "\x1b" not in output
