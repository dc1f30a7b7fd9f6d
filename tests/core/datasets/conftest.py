import pytest

from support.synthetic_video import make_numbered_images, write_video
from vptz.core.datasets.loader import open_scenarios
from vptz.core.scenario import SourceSpec


@pytest.fixture
def open_source():
    def open_collection(source, ground_truth=None, **options):
        return open_scenarios(SourceSpec(str(source), ground_truth, **options))

    return open_collection


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """20 frames of 96x48."""
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", make_numbered_images(20))


@pytest.fixture
def parse_ground_truth(clip, tmp_path, open_source):
    """A function that writes `content` as the clip's ground truth, and returns its sequences."""

    def read_sequences(content, name="gt.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return (
            open_source(clip, ground_truth=str(tmp_path / name), **options)
            .select_scenario()
            .sequences
        )

    return read_sequences
