"""The state of the Projection dialog: the options being edited, and their preview."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vptz.app.gui.model.jobs import BackgroundJob
from vptz.app.gui.model.session import Session
from vptz.core.annotation import save_paths
from vptz.core.annotation.saving import save_annotation
from vptz.core.datasets.loader import open_scenarios
from vptz.core.datasets.projection_builder import build_panorama, describe_options
from vptz.core.datasets.projection_options import (
    OPTION_NAMES,
    OPTIONS_BY_PROJECTION,
    validate_options,
)
from vptz.core.errors import InputError
from vptz.core.progress import ProgressCallback
from vptz.core.projections import Equirectangular, Panorama, Projection
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.text_format import format_as_options
from vptz.core.video.frame_source import Frame
from vptz.core.video.layout_validation import decode_sample_frame


class ProjectionEditor:
    """`projection` and `stereo` reopen the source in the background; the others apply at once."""

    def __init__(
        self,
        session: Session,
        source_spec: SourceSpec,
        name: str | None = None,
        on_open: Callable[[], object] = lambda: None,
    ) -> None:
        self.session, self.source_spec = session, source_spec
        self._name, self._on_open = name, on_open
        self.scenario: Scenario | None = None  # with the previewed projection
        self.frame: Frame | None = None
        self.error = ""
        self._job: BackgroundJob | None = None
        self._load_source()

    @property
    def is_ready(self) -> bool:
        return self._job is None and not self.error

    def set_layout(self, projection: str, stereo: str | None) -> None:
        """Change the options that need the source reopened. The lens circle is detected again."""
        kept_names = {"orientation", "lens_fov"}.intersection(OPTIONS_BY_PROJECTION[projection])
        options: dict[str, Any] = dict.fromkeys(set(OPTION_NAMES) - kept_names)
        options |= {"projection": projection, "stereo": stereo}
        self.source_spec = replace(self.source_spec, **options)
        self._load_source()

    def set_option(self, name: str, value: Any) -> None:
        assert self.scenario
        self.source_spec = replace(self.source_spec, **{name: value})
        try:
            options = validate_options(self.source_spec)
            projection = build_panorama(options, self.scenario.frame_source, [])
        except InputError as error:
            self.error = format_as_options(str(error))
        else:
            self.scenario, self.error = replace(self.scenario, projection=projection), ""

    def apply_options(self) -> None:
        self._open_in_session(self.source_spec)

    def save_options(self) -> None:
        """Write the options to the source's scenario file, and open the source through it."""
        assert self.scenario
        scenario = self.scenario
        path = (
            save_paths.find_scenario_file(scenario)
            or save_paths.find_existing_sidecar(scenario)
            or save_paths.choose_sidecar_path(scenario)
        )
        if path is None:
            raise InputError(f"{scenario.name} has no scenario file that can be written; use Apply")
        save_annotation(
            replace(scenario, source_spec=self.source_spec),
            [],
            path,
            updates_existing=path.exists(),
        )
        source_spec = self.source_spec
        if not source_spec.ground_truth:  # with `truth`, the scenario file is not read
            unset_options: dict[str, Any] = dict.fromkeys(OPTION_NAMES)
            source_spec = replace(source_spec, **unset_options)
        self._open_in_session(source_spec, path)

    def close(self) -> None:
        if self._job:
            self._job.request_cancel()

    def _open_in_session(self, source_spec: SourceSpec, saved_path: Path | None = None) -> None:
        session = self.session

        def restore_selection() -> None:
            with suppress(InputError):  # a new scenario file may have renamed the scenario
                session.select_scenario(session.collection.select_scenario(self._name))
            if saved_path:
                session.notifier.show_info(f"Saved the projection in {saved_path}")
            self._on_open()

        session.open_source(source_spec, restore_selection)

    def _load_source(self) -> None:
        self.close()
        task = partial(_open_preview, self.source_spec, self._name)
        self._job = self.session.start_job("Opening the preview", task, self._set_preview)

    def _set_preview(self, result: tuple[Scenario, Frame | None] | str) -> None:
        self._job = None
        if isinstance(result, str):
            self.error = format_as_options(result)
            return
        (self.scenario, self.frame), self.error = result, ""
        options = describe_options(self.scenario.projection, self.scenario.frame_source)
        options |= _get_required_options(self.scenario.projection)
        self.source_spec = replace(self.source_spec, **options)


def _get_required_options(projection: Projection) -> dict[str, Any]:
    """Return the options that are stated even at their defaults, to override a scenario file."""
    options: dict[str, Any] = {"projection": projection.name}
    if isinstance(projection, Panorama):
        options["orientation"] = projection.orientation
    if isinstance(projection, Equirectangular):
        options["coverage"] = projection.coverage
    return options


def _open_preview(
    source_spec: SourceSpec, name: str | None, progress: ProgressCallback
) -> tuple[Scenario, Frame | None] | str:
    """Return the scenario and one of its frames, or an error message."""
    try:
        scenario = open_scenarios(source_spec, progress).select_scenario(name)
        return scenario, decode_sample_frame(scenario.frame_source)
    except (InputError, OSError) as error:
        return str(error)
