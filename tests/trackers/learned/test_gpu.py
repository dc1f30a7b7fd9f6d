"""The learned trackers on a CUDA device. The weights are random, so nothing is downloaded."""

from contextlib import closing

import numpy as np
import pytest

from support.synthetic_views import REFERENCE_CAMERA, draw_target
from vptz.core.geometry import Box
from vptz.core.interfaces import TrackerOutput
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.messages import PipelineDescription, StartRequest, UpdateRequest
from vptz.core.runtime.tracker_runtime import load_pipeline, wait_for_replies
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs


def save_random_model(transformers, name, directory):
    if name == "sam2":
        network = transformers.Sam2VideoModel(transformers.Sam2VideoConfig())
    else:
        network = transformers.YolosForObjectDetection(
            transformers.YolosConfig(num_hidden_layers=1)
        )
    network.save_pretrained(directory)
    transformers.YolosImageProcessorPil().save_pretrained(directory)  # sam2 does not read it


def run_pipeline(runtime_factory, pipeline):
    """Return the runtime's process, its description and the output of each update."""
    box, camera, results = Box(100, 80, 50, 70), REFERENCE_CAMERA, []
    with closing(runtime_factory.create_runtime(pipeline, 320, 240)) as runtime:
        description = load_pipeline(runtime, pipeline).result
        assert isinstance(description, PipelineDescription), description
        runtime.view_buffer[..., :3] = draw_target(box)[..., ::-1]
        updates = [UpdateRequest(step / 10, camera, False) for step in range(1, 21)]
        for request in StartRequest(0, camera, False, box, None), *updates:
            runtime.submit_request(request)
            while (reply := runtime.poll()) is None:
                wait_for_replies([runtime])
            assert isinstance(reply.result, TrackerOutput | None), reply.result
            results.append(reply.result)
    return runtime.child, description, results[1:]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sam2", "detect"])
def test_runs_share_one_gpu_process_and_give_equal_results(name, tmp_path):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    save_random_model(pytest.importorskip("transformers"), name, tmp_path)
    [tracker] = parse_tracker_specs(f'{name}(model="{tmp_path}")')
    pipeline = PipelineSpec(tracker, *parse_controller_specs("fixed"))
    with RuntimeFactory() as runtime_factory:
        first_process, description, first_outputs = run_pipeline(runtime_factory, pipeline)
        second_process, _, second_outputs = run_pipeline(runtime_factory, pipeline)
    assert first_process is second_process
    assert description.on_gpu
    assert description.versions["device"] == torch.cuda.get_device_name()
    np.testing.assert_allclose(
        [output.confidence for output in first_outputs],
        [output.confidence for output in second_outputs],
        atol=1e-4,
    )
