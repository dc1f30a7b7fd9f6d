"""User preferences that persist between launches."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_config_path
from pydantic import BaseModel, Field, FiniteFloat, field_validator

from vptz.core.files import write_atomically
from vptz.core.scenario import SourceSpec

PREFERENCES_FILE_NAME = "window.json"
MAX_RECENT_SOURCES = 10
TEXT_SCALE_RANGE = 0.7, 2.5


def get_config_directory() -> Path:
    return user_config_path("vptz", appauthor=False)


class Preferences(BaseModel):
    """The field names are the keys of the preferences file."""

    recent: list[SourceSpec] = []
    # Video path -> preset name -> (pan, tilt, fov).
    presets: dict[str, dict[str, tuple[FiniteFloat, FiniteFloat, FiniteFloat]]] = {}
    trackers: list[str] = []  # recently used trackers given as file.py:Class
    text_scale: Annotated[float, Field(ge=TEXT_SCALE_RANGE[0], le=TEXT_SCALE_RANGE[1])] = 1.0

    @field_validator("recent", mode="before")
    @classmethod
    def _rename_truth_key(cls, entries: Any) -> Any:
        """Version 0.4.0 stored `ground_truth` as `truth`."""
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and "truth" in entry:
                entry["ground_truth"] = entry.pop("truth")
        return entries

    @classmethod
    def load_file(cls) -> "Preferences":
        """Return the defaults if the file is missing or invalid."""
        path = get_config_directory() / PREFERENCES_FILE_NAME
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError:
            return cls()
        except ValueError:
            with suppress(OSError):
                path.replace(path.with_suffix(".damaged.json"))  # its presets may be recoverable
            return cls()

    def save_file(self) -> None:
        directory = get_config_directory()
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(directory / PREFERENCES_FILE_NAME, self.model_dump_json(indent=1).encode())

    def add_recent(self, source_spec: SourceSpec) -> None:
        others = [other for other in self.recent if other.source != source_spec.source]
        self.recent = [source_spec, *others][:MAX_RECENT_SOURCES]
