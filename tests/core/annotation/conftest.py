import pytest


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    directory = tmp_path / "state"
    monkeypatch.setattr("vptz.core.annotation.autosave.user_state_path", lambda *_, **__: directory)
    return directory / "unsaved"
