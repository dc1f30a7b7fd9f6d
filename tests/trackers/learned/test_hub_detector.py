import json
import sys

import cv2
import numpy as np
import pytest

from support.synthetic_views import create_tracker
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.trackers.learned import hub
from vptz.trackers.learned.hub_detector import HubDetector


@pytest.fixture
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.mark.parametrize("name", ["sam2", "detect"])
def test_missing_extra_is_named(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"torch is not installed.*\.\[learned\]"):
        create_tracker(name)


@pytest.mark.slow
@pytest.mark.usefixtures("transformers")
def test_detr_finds_an_annotated_person(real_data):
    image = cv2.VideoCapture(str(real_data / "pets" / "pets.avi")).read()[1]
    _, *values = np.loadtxt(real_data / "pets" / "person-15.csv", delimiter=",", skiprows=1)[0]
    detections = HubDetector(hub.DETR_MODEL, input_size=480).detect(image)
    best = max(detections, key=lambda item: item.box.compute_overlap(Box(*values)))
    assert (best.label, best.score > 0.9) == ("person", True)
    assert best.box.compute_overlap(Box(*values)) > 0.6


@pytest.mark.slow
def test_saved_model_gives_the_result_of_the_transformers_pipeline(transformers, tmp_path):
    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=[64, 96],
        num_detection_tokens=5,
        initializer_range=0.3,
    )
    transformers.set_seed(0)
    network = transformers.YolosForObjectDetection(config).eval()
    processor = transformers.YolosImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 96})
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    rgb = np.random.default_rng(0).integers(0, (255, 120, 40), (200, 300, 3), np.uint8)
    pipeline = transformers.pipeline("object-detection", network, image_processor=processor)
    expected = pipeline(pytest.importorskip("PIL.Image").fromarray(rgb), threshold=0.1)
    detections = HubDetector(str(tmp_path), device="cpu").detect(rgb[..., ::-1])
    assert expected
    for (box, score, label, _), item in zip(detections, expected, strict=True):
        assert (score, label) == (pytest.approx(item["score"], abs=1e-3), item["label"])
        corners = *box.corners[0], *box.corners[2]
        assert corners == pytest.approx(tuple(item["box"].values()), abs=1.1)


@pytest.mark.slow
@pytest.mark.usefixtures("transformers")
def test_code_of_a_model_is_never_run(tmp_path):
    for file in hub.MODEL_FILES:
        (tmp_path / file).write_text("{}")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    with pytest.raises(InputError, match="never runs a model's own code"):
        HubDetector(str(tmp_path))
    assert not (tmp_path / "executed").exists()
