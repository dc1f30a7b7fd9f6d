import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.command import run_command
from support.startup import sitecustomize

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does; idle threads spin
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Makes the project's deprecation warnings errors, here and in every Python subprocess."""
    category = f"{sitecustomize.__name__}.{sitecustomize.AnyDeprecationWarning.__name__}"
    config.addinivalue_line("filterwarnings", f"error::{category}:{sitecustomize.PROJECT_MODULES}")
    paths = [str(Path(__file__).parent / "support" / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.fixture(scope="session")
def real_data():
    """The directory of third-party footage, which is next to the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real datasets are not installed")
    return directory


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a temporary directory."""
    return lambda *arguments, **options: run_command(arguments, tmp_path, **options)
