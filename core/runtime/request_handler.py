"""Executes requests on one run's tracker and controller, in the runtime's process."""

import bdb
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from vptz.core.errors import InputError
from vptz.core.interfaces import DebugLayers, TrackerOutput, View
from vptz.core.runtime import inference, module_digests
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.runtime.interpreter_state import ImportScope
from vptz.core.runtime.messages import (
    LoadRequest,
    OracleRequest,
    PipelineDescription,
    Reply,
    Request,
    RunFailure,
    StartRequest,
    UpdateRequest,
)
from vptz.core.runtime.output_validation import (
    InvalidOutputError,
    validate_box,
    validate_command,
    validate_confidence,
)
from vptz.core.runtime.parameters import Parameter, inspect_parameters
from vptz.core.runtime.seeding import call_factory, clear_run_seed, set_run_seed
from vptz.core.runtime.stopwatch import Stopwatch


class RequestHandler:
    def __init__(self, memory: Any) -> None:
        """`memory` is the buffer that holds each view's RGBA pixels, at offset 0."""
        self.memory = memory
        self._factories: dict[tuple[str, bytes | None], Callable[..., Any]] = {}
        self._reported_file_count = 0
        self._has_updated = False
        self._tracker: Any = None
        self._controller: Any = None
        self._controller_scope = ImportScope([])
        self._closeables: dict[int, Any] = {}  # by id, because one object may have both roles

    def import_pipeline(self, pipeline: PipelineSpec) -> None:
        set_run_seed(0)
        tracker, controller = pipeline.tracker, pipeline.controller
        if (key := (tracker.target, tracker.pickled)) not in self._factories:
            self._factories[key] = tracker.load_factory()
            if tracker.adapter_target:  # which may import a deep-learning library
                getattr(self._factories[key], "preload", lambda _: None)(tracker.adapter_target)
        if controller and (key := (controller.target, controller.pickled)) not in self._factories:
            self._controller_scope = ImportScope(controller.list_import_directories())
            with self._controller_scope:
                self._factories[key] = controller.load_factory()
        module_digests.get_source_digests()

    def preload_pipeline(self, pipeline: PipelineSpec) -> None:
        """Import the components and load the tracker's model, to share them between forks."""
        self.import_pipeline(pipeline)
        tracker = pipeline.tracker
        inference.preload_model(self._factories[tracker.target, tracker.pickled], tracker)
        module_digests.get_source_digests()

    def handle_request(self, request: Request) -> Reply:
        debug = DebugLayers(not isinstance(request, LoadRequest) and request.debug_enabled)
        result: PipelineDescription | TrackerOutput | RunFailure | None = None
        try:
            if isinstance(request, LoadRequest):
                result = self._load_pipeline(request)
            elif isinstance(request, StartRequest):
                self._start_components(request, debug)
            else:
                result = self._update_components(request, debug)
        except (KeyboardInterrupt, bdb.BdbQuit):
            raise
        except BaseException as error:  # a tracker may call exit()
            result = describe_exception(error)
        files = module_digests.get_source_digests()
        has_new_files = len(files) > self._reported_file_count
        self._reported_file_count = len(files)
        on_gpu = not self._has_updated and _has_opened_gpu()
        self._has_updated = isinstance(request, UpdateRequest)
        return Reply(result, debug or None, dict(files) if has_new_files else {}, on_gpu)

    def close(self) -> None:
        """Call each component's optional `close`. An error in it does not fail the run."""
        while self._closeables:
            component = self._closeables.popitem()[1]
            if callable(close := getattr(component, "close", None)):
                try:
                    with ImportScope([]) if component is self._tracker else self._controller_scope:
                        close()
                except Exception:
                    traceback.print_exc()
        self._tracker = self._controller = None
        clear_run_seed()

    def _load_pipeline(self, request: LoadRequest) -> PipelineDescription:
        self.close()  # the components of this process's previous run, if any
        self._reported_file_count = 0
        pipeline = request.pipeline
        self.import_pipeline(pipeline)
        set_run_seed(request.seed)
        self._tracker, parameters = self._build_component(pipeline.tracker, "update")
        can_steer = callable(getattr(self._tracker, "steer", None))
        if pipeline.controller is None and not can_steer:
            raise InputError(f"{pipeline.tracker.label} has no steer method; choose a controller")
        if pipeline.controller is None or (pipeline.prefer_own_controller and can_steer):
            self._controller = self._tracker
            self._controller_needs_copy = False
            self._controller_scope = ImportScope([])
            controller_spec = None
            controller_parameters: list[Parameter] = []
        else:
            controller_spec = pipeline.controller
            with self._controller_scope:
                self._controller, controller_parameters = self._build_component(
                    controller_spec, "steer"
                )
            self._controller_needs_copy = not controller_spec.target.startswith("vptz.")
        resolved = PipelineSpec(pipeline.tracker, controller_spec)
        rss = psutil.Process().memory_info().rss
        versions = {} if pipeline.has_known_inputs else inference.get_versions(self._tracker)
        is_reusable = getattr(self._tracker, "reuses_process", False) is True and (
            controller_spec is None or controller_spec.has_known_inputs
        )
        return PipelineDescription(
            resolved,
            parameters,
            controller_parameters,
            rss,
            _has_opened_gpu(),
            versions,
            is_reusable,
        )

    def _build_component(self, spec: ComponentSpec, method: str) -> tuple[Any, list[Parameter]]:
        factory = self._factories[spec.target, spec.pickled]
        if not callable(factory):
            raise InputError(f"{spec.label} is not a class; name one with start and {method}")
        parameters = inspect_parameters(factory)
        component = call_factory(spec.label, factory, spec.arguments)
        # An adapter may already own a process. Other components are closed only after `start`.
        if spec.adapter_target:
            self._closeables[id(component)] = component
        for name in ("start", method):
            if not callable(getattr(component, name, None)):
                raise InputError(f"{spec.label} has no {name} method; it needs start and {method}")
        return component, parameters

    def _start_components(self, request: StartRequest, debug: DebugLayers) -> None:
        view, controller_view = self._create_views(request, debug, request.mask)
        self._closeables |= {
            id(component): component for component in (self._tracker, self._controller)
        }
        self._tracker.start(view, request.box)
        if self._controller is not self._tracker:
            with self._controller_scope:
                self._controller.start(controller_view, request.box)
        inference.synchronize_gpu()

    def _update_components(self, request: UpdateRequest, debug: DebugLayers) -> TrackerOutput:
        view, controller_view = self._create_views(request, debug)
        box = request.correction
        if box:
            self._start_components(
                StartRequest(request.time, request.camera, False, box, None), debug
            )
        with Stopwatch() as stopwatch:
            if isinstance(request, OracleRequest):
                box = box or self._tracker.perturb_box(view, request.true_box)
            else:
                box = box or validate_box(self._tracker.update(view))
            confidence = validate_confidence(getattr(self._tracker, "confidence", None))
            with self._controller_scope:
                if request.restarts_controller and box and self._controller is not self._tracker:
                    self._controller.start(controller_view, box)
                command = self._controller.steer(controller_view, box, confidence)
            inference.synchronize_gpu()
        return TrackerOutput(box, validate_command(command), stopwatch.elapsed_time, confidence)

    def _create_views(
        self,
        request: StartRequest | UpdateRequest,
        debug: DebugLayers,
        mask: np.ndarray | None = None,
    ) -> tuple[View, View]:
        """A tracker may draw on its image, so a user's controller receives a copy."""
        camera = request.camera
        rgba = np.ndarray((camera.height, camera.width, 4), np.uint8, self.memory)
        view = View(cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR), request.time, camera, mask, debug)
        return view, replace(view, image=view.image.copy()) if self._controller_needs_copy else view


def describe_exception(error: BaseException) -> RunFailure:
    if isinstance(error, InputError | InvalidOutputError):
        return RunFailure(str(error), is_input_error=isinstance(error, InputError))
    exception = traceback.TracebackException.from_exception(error)
    runtime_directory = Path(__file__).parent
    exception.stack[:] = [
        frame for frame in exception.stack if Path(frame.filename).parent != runtime_directory
    ]
    summary = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".removesuffix(": ")
    return RunFailure(summary, "".join(exception.format()))


def _has_opened_gpu() -> bool:
    """Whether CUDA or ROCm has mapped a device into this process, or PyTorch uses a GPU."""
    maps_file = Path("/proc/self/maps")  # Linux only; WSL has neither device
    mappings = maps_file.read_bytes() if maps_file.exists() else b""
    return b"/dev/nvidia" in mappings or b"/dev/kfd" in mappings or _is_torch_on_gpu()


def _is_torch_on_gpu() -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "mps"):
        return False
    if torch.cuda.is_initialized():
        return True
    return torch.backends.mps.is_available() and torch.mps.current_allocated_memory() > 0
