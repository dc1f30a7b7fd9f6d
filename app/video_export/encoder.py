"""Rendering and encoding of a clip.

A clip has one image per source frame, so it plays in real time.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from vptz.app.video_export.overlays import OverlayRenderer
from vptz.app.video_export.views import iter_clip_views
from vptz.core.errors import FrameError
from vptz.core.rendering.view_source import open_view_source
from vptz.core.results.network_run import attach_commands
from vptz.core.results.record import RunRecord
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode

TICKS_PER_SECOND = 90_000  # the MPEG time base
MAX_NOMINAL_FPS = 240  # for the encoder's header only
MIN_DEFAULT_SIDE = 480  # a smaller view is enlarged, to leave room for the captions
ENCODER_OPTIONS = {"crf": "21", "preset": "superfast", "bf": "0"}


@dataclass(frozen=True)
class Clip:
    record: RunRecord
    scenario: Scenario
    episode: Episode
    size: tuple[int, int] | None = None  # None for the run's view size
    has_overlays: bool = True

    @property
    def frames(self) -> range:
        metadata = self.record.metadata
        last_frame = min(metadata.spec.last_frame, self.episode.last_frame)
        if metadata.failed_at is not None:
            last_frame = min(last_frame, metadata.failed_at)
        return range(metadata.first_frame, last_frame + 1)

    @property
    def duration(self) -> float:
        return self.episode.get_frame_time(self.frames.stop) - self.episode.get_frame_time(
            self.frames.start
        )

    def render_images(self) -> Iterator[np.ndarray]:
        """Yield one BGR image for each of `frames`."""
        episode, frames = attach_commands(self.episode, self.record), self.frames
        width, height = self.size or (episode.settings.width, episode.settings.height)
        is_enlarged = self.has_overlays and self.size is None
        scale = math.ceil(MIN_DEFAULT_SIDE / max(width, height)) if is_enlarged else 1
        overlays = OverlayRenderer(self.record.metadata, episode, (width, height), scale)
        views = iter_clip_views(episode, self.record.steps, frames, (width, height))
        with open_view_source(self.scenario) as view_source:
            view = next(views)
            image = _resize_view(view_source.render_view(view.request), scale)
            for frame, next_view in zip(frames, chain([view], views), strict=True):
                with suppress(FrameError):  # an undecodable frame that the run skipped
                    if next_view is not view:
                        image = _resize_view(view_source.render_view(next_view.request), scale)
                        view = next_view
                    if self.has_overlays:
                        overlays.set_source_frame(view_source.read_frame(frame))
                if self.has_overlays:
                    yield overlays.render_image(image, view, frame, is_last=frame == frames[-1])
                else:
                    yield image


def _resize_view(image: np.ndarray, scale: int) -> np.ndarray:
    """Enlarge `image` by `scale`, and pad it to the even dimensions that video players require."""
    if scale > 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    height, width = image.shape[:2]
    if height % 2 or width % 2:
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return image


def encode_clip(job: tuple[Clip, Path]) -> Iterator[float]:
    """Encode the clip into an existing file, yielding the fraction completed."""
    clip, path = job
    cv2.setNumThreads(0)  # the images are small, and the codecs and the renderer fill the cores
    frames, get_time = clip.frames, clip.episode.get_frame_time
    fps = min(len(frames) / clip.duration, MAX_NOMINAL_FPS) if clip.duration else 1
    with path.open("r+b") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), ENCODER_OPTIONS
        )
        codec, start_tick = stream.codec_context, 0
        codec.time_base = stream.time_base = Fraction(1, TICKS_PER_SECOND)
        codec.colorspace, codec.color_range = Colorspace.ITU601, ColorRange.MPEG
        codec.thread_type = "FRAME"  # encodes while the next image is rendered
        durations: dict[int | None, int] = {}

        def encode_frame(video_frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(video_frame):
                packet.duration = durations.pop(packet.pts)
                container.mux(packet)

        for index, (frame, image) in enumerate(zip(frames, clip.render_images(), strict=True)):
            if not index:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            end_time = get_time(frame + 1) - get_time(frames.start)
            end_tick = max(round(end_time * TICKS_PER_SECOND), start_tick + 1)
            durations[start_tick] = end_tick - start_tick
            video_frame = av.VideoFrame.from_numpy_buffer(image, "bgr24")
            video_frame.pts, video_frame.time_base = start_tick, codec.time_base
            encode_frame(video_frame)
            start_tick = end_tick
            yield (index + 1) / len(frames)
        encode_frame(None)
