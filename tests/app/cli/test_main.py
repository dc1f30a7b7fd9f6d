import os
from importlib.metadata import version
from pkgutil import iter_modules

from vptz.app.cli import commands
from vptz.core.rendering.renderer import Renderer


def test_help_lists_the_commands_without_heavy_imports(cli):
    result = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    for command in [module.name.replace("_", "-") for module in iter_modules(commands.__path__)]:
        assert f"\n  {command} " in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "cv2", "av", "moderngl", "pydantic", "imgui_bundle"}


def test_doctor_names_the_renderer(cli):
    result = cli("doctor")
    with Renderer() as renderer:
        assert result.returncode == 0 and renderer.name in result.stdout


def test_version_option_prints_the_version(cli):
    assert cli("--version").stdout == f"vptz {version('vptz')}\n"
