"""Frame prefetching on worker threads, with a bounded LRU cache."""

import atexit
import copy
import os
import threading
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import closing
from typing import Self

from vptz.core.errors import FrameError
from vptz.core.video.frame_source import Frame, FrameDecoder, FrameSource

DEFAULT_BUDGET_BYTES = 256 * 2**20
MIN_CACHED_FRAMES, MAX_CACHED_FRAMES = 4, 128  # regardless of budget_bytes
MAX_PREFETCHED_FRAMES = 8


class FrameReader:
    """Reads the frames of one source. Call `close`, or use it as a context manager.

    `budget_bytes` limits the cache size. `threads` is the decoding thread count; 0 is automatic.
    """

    def __init__(
        self, frame_source: FrameSource, budget_bytes: int = DEFAULT_BUDGET_BYTES, threads: int = 0
    ) -> None:
        self.frame_source = frame_source
        self._frame_count = len(frame_source.timestamps)
        self._budget_bytes = budget_bytes
        self._capacity = MIN_CACHED_FRAMES  # until the frame size is known
        self._cache: dict[int, Frame | Exception] = {}  # the least recently used first
        self._condition = threading.Condition()
        self._blocking_indices: list[int] = []
        self._last_requested: int | None = None
        self._prefetch_indices: list[int] | None = None
        self._in_progress: set[int] = set()
        self._closed = False
        worker_count = (
            1
            if frame_source.is_video
            else threads or min(os.cpu_count() or 1, MAX_PREFETCHED_FRAMES)
        )
        self._workers = [
            threading.Thread(
                target=self._run_worker, args=[frame_source.create_decoder(threads)], daemon=True
            )
            for _ in range(worker_count)
        ]
        for worker in self._workers:
            worker.start()
        atexit.register(self.close)  # stop the decoders before interpreter shutdown

    def read_frame(self, frame_index: int) -> Frame:
        """Block until the frame is decoded. A FrameError affects only this frame."""
        with self._condition:
            self._request_frame(frame_index)
            self._blocking_indices.append(frame_index)
            try:
                self._condition.wait_for(lambda: frame_index in self._cache or self._closed)
            finally:
                self._blocking_indices.remove(frame_index)
            if self._closed:
                raise ValueError("the reader is closed")
            return self._get_cached_frame(frame_index)

    def poll(self, frame_index: int) -> Frame | None:
        """Return the frame, or None if it is not yet decoded. Supersedes earlier polls."""
        with self._condition:
            self._request_frame(frame_index)
            return self._get_cached_frame(frame_index) if frame_index in self._cache else None

    def prefetch_frames(self, frame_indices: Iterable[int] | None) -> None:
        """Prefetch only `frame_indices`, in ascending order. None restores sequential prefetch."""
        if frame_indices is not None:
            frame_indices = sorted(
                {index for index in frame_indices if 0 <= index < self._frame_count}
            )
        with self._condition:
            self._prefetch_indices, self._last_requested = frame_indices, None
            self._condition.notify_all()

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._condition:
            self._closed = True
            self._condition.notify_all()
        for worker in self._workers:
            worker.join()
        self._cache.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request_frame(self, frame_index: int) -> None:
        if not 0 <= frame_index < self._frame_count:
            last_index = self._frame_count - 1
            raise FrameError(
                f"{self.frame_source.path} has no frame {frame_index}; the range is 0 to "
                f"{last_index}"
            )
        if frame_index != self._last_requested or frame_index not in self._cache:
            self._last_requested = frame_index
            self._condition.notify_all()

    def _get_cached_frame(self, frame_index: int) -> Frame:
        result = self._cache[frame_index] = self._cache.pop(frame_index)
        if isinstance(result, Exception):
            raise copy.copy(result) from result.__cause__  # a copy, or its traceback would grow
        return result

    def _list_required_frames(self) -> list[int]:
        """Return the indices of the frames to keep decoded, in descending priority."""
        prefetch_count = min(MAX_PREFETCHED_FRAMES, self._capacity // 2)
        requested = [] if self._last_requested is None else [self._last_requested]
        if self._prefetch_indices is not None:
            start = bisect_right(self._prefetch_indices, requested[0]) if requested else 0
            prefetched: Iterable[int] = self._prefetch_indices[start : start + prefetch_count]
        else:
            prefetched = (
                range(requested[0] + 1, self._frame_count)[:prefetch_count] if requested else ()
            )
        return [*self._blocking_indices, *requested, *prefetched]

    def _acquire_task(self) -> int | None:
        """Block until a frame needs decoding and return its index, or None after `close`."""
        with self._condition:
            while not self._closed:
                for frame_index in self._list_required_frames():
                    if frame_index not in self._cache and frame_index not in self._in_progress:
                        self._in_progress.add(frame_index)
                        return frame_index
                self._condition.wait()
        return None

    def _run_worker(self, decoder: FrameDecoder) -> None:
        # Decode one frame per iteration, so that a newer request can preempt a long seek.
        with closing(decoder):
            while (target_index := self._acquire_task()) is not None:
                result: tuple[int, Frame | Exception]
                try:
                    result = next(decoder.advance_to(target_index))
                except Exception as error:
                    result = target_index, error
                with self._condition:
                    self._in_progress.remove(target_index)
                    self._store_result(*result)
                    self._condition.notify_all()

    def _store_result(self, frame_index: int, result: Frame | Exception) -> None:
        if isinstance(result, Frame):
            self._capacity = min(
                max(self._budget_bytes // result.nbytes, MIN_CACHED_FRAMES), MAX_CACHED_FRAMES
            )
        self._cache[frame_index] = self._cache.pop(frame_index, result)
        if (excess := len(self._cache) - self._capacity) > 0:
            required = self._list_required_frames()
            for evicted in [index for index in self._cache if index not in required][:excess]:
                del self._cache[evicted]
