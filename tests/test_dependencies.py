"""constraints.txt, and the script that decides whether .venv needs repair."""

import shutil
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
GROUPS = PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()
REQUIREMENTS = [Requirement(line) for group in GROUPS for line in group]
CONSTRAINTS = (ROOT / "constraints.txt").read_text(encoding="utf-8")
PINS = [Requirement(line) for line in CONSTRAINTS.splitlines() if not line.startswith("#")]


def select_requirements(requirements, name, environment):
    named = (item for item in requirements if item.name == name)
    return [item for item in named if not item.marker or item.marker.evaluate(environment)]


def test_constraints_are_exact_versions_without_urls():
    assert "://" not in CONSTRAINTS
    assert all([item.operator for item in pin.specifier] == ["=="] for pin in PINS)


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(
    ("platform", "machine"), [("linux", "x86_64"), ("darwin", "arm64"), ("win32", "AMD64")]
)
def test_each_requirement_has_one_pin_in_its_range(python, platform, machine):
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    environment |= {"sys_platform": platform, "platform_machine": machine}
    for requirement in REQUIREMENTS:
        if requirement.name != "vptz":
            pins = select_requirements(PINS, requirement.name, environment)
            versions = [item.version for pin in pins for item in pin.specifier]
            assert len(versions) == 1 and versions[0] in requirement.specifier, (
                f"{requirement} is pinned to {versions}; run scripts/update-constraints"
            )


def test_intel_macos_does_not_require_imgui_bundle():
    environment = {"sys_platform": "darwin", "platform_machine": "x86_64"}
    assert not select_requirements(REQUIREMENTS, "imgui-bundle", environment)


class Checkout:
    """A minimal checkout with av 19 in its .venv, and the state of that recorded."""

    def __init__(self, root):
        self.root = root
        (root / "scripts").mkdir(parents=True)
        shutil.copy(ROOT / "scripts" / "check_environment.py", root / "scripts")
        (root / "pyproject.toml").touch()
        (root / "constraints.txt").write_text("av==19\nopencv-python==5\n")
        venv.create(root / ".venv")
        self.install_package("av", "19")
        self.run_script("record", "state.json")

    def get_path(self, name):
        return Path(sysconfig.get_path(name, "venv", {"base": self.root / ".venv"}))

    def install_package(self, name, version):
        dist_info = self.get_path("purelib") / f"{name}-{version}.dist-info"
        dist_info.mkdir()
        (dist_info / "RECORD").write_text(f"{name}.py,,4\n")
        (dist_info.parent / f"{name}.py").write_text("pass")

    def remove_package(self, name):
        [dist_info] = self.get_path("purelib").glob(f"{name}-*.dist-info")
        shutil.rmtree(dist_info)

    def run_script(self, *arguments):
        command = [self.get_path("scripts") / "python", "scripts/check_environment.py", *arguments]
        result = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert not result.stderr
        return result

    def needs_repair(self):
        return self.run_script("verify", "state.json").returncode != 0


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


def test_added_package_needs_no_repair(checkout):
    checkout.install_package("torch", "2")
    assert not checkout.needs_repair()


def test_removed_or_downgraded_package_needs_repair(checkout):
    checkout.remove_package("av")
    assert checkout.needs_repair()
    checkout.install_package("av", "18")
    assert checkout.needs_repair()


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")])
def test_damaged_package_is_listed(checkout, damage):
    damage(checkout.get_path("purelib") / "av.py")
    assert checkout.needs_repair()
    assert checkout.run_script("list-damaged").stdout.split() == ["av"]


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt", "state.json"])
def test_changed_input_needs_repair(checkout, name):
    (checkout.root / name).write_text("av==20\n")
    assert checkout.needs_repair()


def test_moved_checkout_needs_repair(checkout, tmp_path):
    checkout.root = checkout.root.rename(tmp_path / "moved")
    assert checkout.needs_repair()


def test_opencv_contrib_may_replace_opencv(checkout):
    checkout.install_package("opencv_python", "5")
    checkout.run_script("record", "state.json")
    checkout.remove_package("opencv_python")
    checkout.install_package("opencv_contrib_python", "5")
    assert not checkout.needs_repair()
