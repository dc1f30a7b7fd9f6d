import subprocess
import sys
import warnings

import pytest
from numpy.exceptions import VisibleDeprecationWarning

from support.synthetic_video import write_scenario

CATEGORIES = DeprecationWarning, PendingDeprecationWarning, FutureWarning, VisibleDeprecationWarning


def emit_warning(category, module):
    warnings.warn_explicit("obsolete", category, "file.py", 1, module=module)


@pytest.mark.parametrize("category", CATEGORIES)
@pytest.mark.parametrize("module", ["vptz", "vptz.core.simulation.run", __name__])
def test_project_deprecation_is_an_error(category, module):
    with pytest.raises(category):
        emit_warning(category, module)


def test_other_warnings_are_not_errors():
    with warnings.catch_warnings(record=True) as recorded:
        emit_warning(DeprecationWarning, "distributed.core")
        emit_warning(UserWarning, "vptz.scenario")
    assert len(recorded) == 2


@pytest.mark.parametrize(
    ("module", "expected_status"), [("vptz.core.simulation.run", 1), ("pyrr", 0)]
)
def test_filter_applies_in_subprocesses(module, expected_status):
    code = f"import warnings; warnings.warn_explicit('old', FutureWarning, 'f.py', 1, {module!r})"
    assert subprocess.run([sys.executable, "-c", code]).returncode == expected_status


def test_filter_applies_in_tracker_processes(cli, tmp_path):
    write_scenario(tmp_path / "scene")
    (tmp_path / "tracker.py").write_text(
        "import warnings\n"
        "class Tracker:\n"
        "    def start(self, view, box):\n"
        "        warnings.warn('obsolete', DeprecationWarning, stacklevel=2)\n"
        "    def update(self, view): ...\n"
    )
    result = cli("evaluate", "scene", "--tracker", "tracker.py:Tracker")
    assert result.returncode != 0 and "obsolete" in result.stdout + result.stderr
