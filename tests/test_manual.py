"""Tests of the manual: its Python examples, its links and its generated reference."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

from support.small_demo import create_demo_runner

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
# A page's ```python blocks run in order, as one script. ```py marks a fragment.
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
CODE_BLOCK = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
SCRIPTS = {
    page: "\n".join(map(textwrap.dedent, blocks))
    for page, text in PAGES.items()
    if (blocks := PYTHON_BLOCK.findall(text))
}


def list_relative_links(text):
    prose = re.sub(r"`[^`]*`", "", CODE_BLOCK.sub("", text))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in target]


def list_anchors(text):
    """Return the anchor of each heading, as GitHub derives it."""
    headings = re.findall(r"^#+ (.+)$", CODE_BLOCK.sub("", text), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_broken_links(page_path):
    broken_links = []
    for link in list_relative_links(page_path.read_text(encoding="utf-8")):
        file_name, _, anchor = link.partition("#")
        target = page_path.parent / file_name if file_name else page_path
        if not target.exists() or (
            anchor and anchor not in list_anchors(target.read_text("utf-8"))
        ):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", SCRIPTS)
@pytest.mark.slow
def test_python_examples_run(page, tmp_path):
    (tmp_path / "snippets.py").write_text(SCRIPTS[page], encoding="utf-8")
    create_demo_runner(tmp_path)("snippets.py")


def test_pages_with_python_examples_are_found():
    assert {"README.md", "docs/python.md", "docs/writing-a-tracker.md"} <= SCRIPTS.keys()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    assert find_broken_links(ROOT / page) == []


def test_link_check_detects_missing_file_and_anchor(tmp_path):
    page_path = tmp_path / "page.md"
    page_path.write_text(
        "## One view (`views`)\n```sh\n# comment\n```\n"
        "[a](#one-view-views) [b](page.md#comment) [c](missing.md) `[d](code)`\n"
    )
    assert find_broken_links(page_path) == ["page.md#comment", "missing.md"]


def test_readme_lists_every_page():
    manual_section = PAGES["README.md"].partition("## Manual")[2]
    expected_pages = {page for page in PAGES if page.startswith("docs/")}
    assert expected_pages <= set(list_relative_links(manual_section))


def test_source_paths_exist():
    text = "\n".join(text for page, text in PAGES.items() if page != "CHANGELOG.md")
    directories = "api|app|benchmarks|core|scripts|tests|trackers"
    paths = re.findall(rf"(?<=[` ])(?:{directories})/[\w/.-]*\w", text)
    assert "benchmarks/run_all.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("terminal_width", [40, 200])
def test_generated_reference_is_current(terminal_width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(terminal_width))
    generate_pages = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["generate_pages"]
    for name, expected_text in generate_pages().items():
        assert PAGES[f"docs/reference/{name}"] == expected_text, "run scripts/generate_reference.py"
