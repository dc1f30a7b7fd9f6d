import json


def test_json_lists_trackers_and_controllers_with_parameters(cli):
    listing = json.loads(cli("trackers", "--json").stdout)
    trackers = {entry["name"]: entry for entry in listing["trackers"]}
    assert trackers.keys() >= {"camshift", "stc", "au-stc", "ct", "mil", "opencv:Vit"}
    rho = trackers["au-stc"]["parameters"][0]
    assert (rho["name"], rho["kind"], rho["default"], rho["range"]) == (
        "rho",
        "float",
        0.075,
        [0, 1],
    )
    assert [entry["name"] for entry in trackers["opencv:Vit"]["parameters"]] == [
        "stabilise",
        "models",
    ]
    assert "recenter" in [entry["name"] for entry in listing["controllers"]]


def test_user_class_is_described(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        'class Mine:\n  """Stays."""\n  def __init__(self, gain: float = 0.5, on=True): ...\n'
    )
    expected = ["mine.py:Mine", "Stays.", "gain=0.5", "float", "on=true"]
    assert cli("trackers", "mine.py:Mine").stdout.split() == expected


def test_unknown_name_is_rejected_with_suggestion(cli):
    result = cli("trackers", "austc")
    assert result.returncode == 2
    assert "did you mean au-stc" in result.stderr
