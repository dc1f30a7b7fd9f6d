"""Planning, rendering and writing of a training set."""

from collections import Counter, deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np

from vptz.core.datasets.loader import BUILT_IN_SOURCES
from vptz.core.errors import InputError
from vptz.core.evaluation.selection import select_sequences
from vptz.core.processes.system_limits import get_usable_core_count
from vptz.core.progress import ProgressCallback, ignore_progress
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.scenario import Scenario
from vptz.core.synthetic.staging import create_staging_directory
from vptz.core.video.frame_reader import FrameReader
from vptz.core.view_export import contact_sheet, label_writers, pose_files
from vptz.core.view_export.labelled_frames import TRAIN, VALIDATION, LabelledFrames, PlannedView
from vptz.core.view_export.random_views import iter_random_views
from vptz.core.view_export.settings import ExportSettings

BATCH_PIXELS = 2**22
JPEG_QUALITY = 95
SHEET_NAME, TABLE_NAME = "contact-sheet.jpg", "views.csv"


@dataclass(frozen=True)
class ExportSummary:
    """What `export_views` wrote.

    Attributes:
        directory: The output directory.
        image_counts: The number of images of each split, "train" and "val".
        positive_count: The number of images that have a box.
        box_count: The number of boxes.
        classes: The class names, in the order of their IDs.
        notes: Messages on what was skipped or assumed.
    """

    directory: Path
    image_counts: dict[str, int]
    positive_count: int
    box_count: int
    classes: list[str]
    notes: list[str]


def export_views(
    scenarios: list[Scenario],
    directory: Path,
    settings: ExportSettings,
    progress: ProgressCallback = ignore_progress,
) -> ExportSummary:
    """Write a training set to the new or empty `directory`. A failure leaves no file."""
    notes: list[str] = []
    with create_staging_directory(directory) as staging_directory:
        sources = _select_sources(scenarios, settings, notes, progress)
        views = _plan_views(sources, settings, notes, progress)
        image_counts = Counter(view.split for view in views.values())
        for split in image_counts:
            (staging_directory / "images" / split).mkdir(parents=True)
        _write_images(staging_directory, sources, views, settings.antialias, progress)
        classes = label_writers.ClassList.from_sources(sources, settings.class_per_target)
        is_coco = settings.format == "coco"
        write_labels = label_writers.write_coco if is_coco else label_writers.write_yolo
        write_labels(staging_directory, views, classes)
        table = pose_files.format_view_table(views, sources)
        (staging_directory / TABLE_NAME).write_bytes(table.encode("utf-8-sig", "replace"))
    if settings.get_validation_share() and not image_counts[VALIDATION]:
        notes.append("there are too few frames or views for a validation set")
    return ExportSummary(
        directory,
        {split: image_counts[split] for split in (TRAIN, VALIDATION)},
        sum(bool(view.labels) for view in views.values()),
        sum(len(view.labels) for view in views.values()),
        list(classes.indices),
        notes,
    )


def _select_sources(
    scenarios: list[Scenario],
    settings: ExportSettings,
    notes: list[str],
    progress: ProgressCallback,
) -> list[LabelledFrames]:
    sources = [
        LabelledFrames(*pair) for pair in select_sequences(scenarios, settings.sequences, ())
    ]
    has_complete_frame = any(source.is_complete.any() for source in sources)
    is_usable = has_complete_frame or settings.allow_unannotated
    other_names = [
        item.name
        for item in scenarios
        if item.source_spec.source not in BUILT_IN_SOURCES or item.source_spec.ground_truth
    ]
    if settings.people and other_names:
        raise InputError(f"`people` applies to demo and suite, not to {other_names[0]}; remove it")
    needs_people = not (is_usable or settings.sequences or other_names)
    if needs_people and not settings.people:
        notes.append("no frame has all sequences, so every person is labelled, as by `people`")
    if settings.people or needs_people:
        from vptz.core.view_export.people import label_people  # imports the scene generator

        return [LabelledFrames(item, label_people(item, progress)) for item in scenarios]
    if not is_usable:
        raise InputError(
            f"{scenarios[0].source_spec.source} has no frame in which each target has a box or is "
            "absent; select targets with `sequence`, or treat unannotated ones as background with "
            "`allow_unannotated`"
        )
    incomplete_count = sum(int((~source.is_complete).sum()) for source in sources)
    if incomplete_count and not (settings.poses or settings.allow_unannotated):
        total_count = sum(len(source.is_complete) for source in sources)
        notes.append(
            f"{incomplete_count:,} of {total_count:,} frames are skipped, because a target is "
            "unannotated in them"
        )
    return sources


def _plan_views(
    sources: list[LabelledFrames],
    settings: ExportSettings,
    notes: list[str],
    progress: ProgressCallback,
) -> dict[str, PlannedView]:
    """Return the views by image path: given ones in their order, and random ones by frame."""
    if settings.poses:
        views = pose_files.read_pose_file(settings.poses, sources, settings, notes)
    else:
        views = []
        for view in iter_random_views(sources, settings):
            progress("Choosing views", len(views) / settings.count)
            views.append(view)
        views.sort(key=lambda view: (view.scenario_index, view.frame))
    return {
        f"images/{view.split}/{index:06d}.{settings.image_format}": view
        for index, view in enumerate(views)
    }


def _write_images(
    directory: Path,
    sources: list[LabelledFrames],
    views: dict[str, PlannedView],
    antialias: bool,
    progress: ProgressCallback,
) -> None:
    paths, tiles = list(views), {}
    indices = np.linspace(0, len(paths) - 1, contact_sheet.TILE_COUNT).round().astype(int)
    sheet_paths, thread_count = {paths[index] for index in indices}, get_usable_core_count()
    pending: deque[Future] = deque()
    with (
        ThreadPoolExecutor(thread_count) as encoders,
        closing(_iter_batches(sources, views, antialias)) as batches,
    ):
        rendered_count = 0
        for batch in batches:
            while len(pending) > thread_count:  # bounds the memory
                pending.popleft().result()
            for path, image in batch.items():
                pending.append(encoders.submit(_write_image, directory / path, image))
                if path in sheet_paths:
                    tiles[path] = contact_sheet.draw_tile(image, views[path], path)
            rendered_count += len(batch)
            progress("Rendering views", rendered_count / len(views))
        for future in pending:
            future.result()
    sheet = contact_sheet.assemble_sheet([tiles[path] for path in paths if path in tiles])
    _write_image(directory / SHEET_NAME, sheet)


def _iter_batches(
    sources: list[LabelledFrames], views: dict[str, PlannedView], antialias: bool
) -> Generator[dict[str, np.ndarray], None, None]:
    """Yield images by path, with one decoding pass over each scenario."""
    ordered_paths = sorted(views, key=lambda path: (views[path].scenario_index, views[path].frame))
    with Renderer() as renderer:
        for index, group in groupby(ordered_paths, lambda path: views[path].scenario_index):
            scenario, paths = sources[index].scenario, list(group)
            camera, remaining_paths = views[paths[0]].camera, iter(paths)
            batch_size = max(BATCH_PIXELS // (camera.width * camera.height), 1)
            with (
                FrameReader(scenario.frame_source) as reader,
                closing(ViewSource(reader.read_frame, scenario.projection, renderer)) as source,
            ):
                reader.prefetch_frames(views[path].frame for path in paths)
                while batch := list(islice(remaining_paths, batch_size)):
                    requests = [views[path].create_request(antialias) for path in batch]
                    yield dict(zip(batch, source.render_batch(requests), strict=True))


def _write_image(path: Path, image: np.ndarray) -> None:
    parameters = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if path.suffix == ".jpg" else []
    path.write_bytes(cv2.imencode(path.suffix, image, parameters)[1].data)
