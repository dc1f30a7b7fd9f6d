"""User-defined names are escaped, as verified by a parser of each output format."""

import base64
import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.reports import get_text, parse_html
from support.results import read_rows
from support.simulated_runs import simulate_run, store_records
from vptz.app.report.build import write_report
from vptz.app.report.exports import print_section, to_latex

NAMES = [
    "</script><img src=x onerror=alert(1)>",
    "=1+1|**a**`b`[c](http://d.e)&lt;",
    r"_$\frac{$ \input{no}%#~^&",
    "[bold]--'é\"",
]
COMBINED_NAME = " ".join(NAMES)


def require_programs(*programs):
    return pytest.mark.skipif(
        not all(map(shutil.which, programs)), reason=f"requires {', '.join(programs)}"
    )


@pytest.fixture(scope="module")
def report(panorama, tmp_path_factory):
    sequence = replace(panorama.sequences[0], name=COMBINED_NAME, attributes=(NAMES[2],))
    scenario = replace(panorama, name=f"@\x1b[2J\n{COMBINED_NAME}", sequences=(sequence,))
    runs = [
        simulate_run(scenario, sequence, name, controller=COMBINED_NAME[38:], crash_at=9)
        for name in NAMES
    ]
    directory = store_records(tmp_path_factory.mktemp("names") / "it's $(here)", runs)
    return write_report([directory])


@pytest.fixture
def exports(report):
    return report.page.with_name("report")


def extract_pdf_text(pdf):
    return subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8")


def test_html_escapes_names_and_has_no_external_references(report):
    page = parse_html(report.page.read_text("utf-8"))
    cells = page.findall(".//*[@id='leaderboard']//tbody/tr/td[2]")
    assert sorted(map(get_text, cells)) == sorted(NAMES)
    assert len(page.findall(".//script")) == 1
    links = [e.get(key) for e in page.iter() for key in ("src", "href") if key in e.attrib]
    assert all(link.startswith(("data:image/", "#")) for link in links)
    assert not any(key.startswith("on") for element in page.iter() for key in element.attrib)


@require_programs("chromium")
def test_a_browser_executes_only_the_filter_script(report, tmp_path):
    flags = ["headless", "dump-dom", f"user-data-dir={tmp_path}", "no-first-run", "disable-gpu"]
    flags += ["disable-background-networking", "disable-component-update", "disable-sync"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), report.page.as_uri()]
    page = parse_html(subprocess.check_output(command, encoding="utf-8", timeout=120))
    assert get_text(page.find(".//output")) == "4 of 4"
    assert all(image.get("src").startswith("data:") for image in page.iter("img"))


@pytest.mark.skipif(os.name == "nt", reason="PowerShell has its own quoting")
def test_the_view_command_quotes_the_run_directory(report):
    page = parse_html(report.page.read_text("utf-8"))
    commands = [shlex.split(code.text) for code in page.iter("code")]
    assert commands == [["vptz", "view", str(run.directory)] for run in report.runs]


def test_csv_preserves_names_and_escapes_formulas(exports):
    trackers = {row["tracker"].removeprefix("'") for row in read_rows(exports / "leaderboard.csv")}
    assert trackers == {*NAMES}
    for file in exports.glob("*.csv"):
        cells = [cell for row in read_rows(file) for pair in row.items() for cell in pair]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_markdown_renders_names_as_plain_text(exports):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    pages = {
        f.stem: parse_html(markdown.render(f.read_text("utf-8"))) for f in exports.glob("*.md")
    }
    assert sorted(map(get_text, pages["leaderboard"].findall(".//td[2]"))) == sorted(NAMES)
    assert get_text(pages["sequences-live_overlap"].find(".//td")).endswith(COMBINED_NAME)
    tags = {element.tag for page in pages.values() for element in page.iter()}
    assert tags <= {"root", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


@require_programs("pdflatex", "pdftotext")
def test_latex_compiles_and_preserves_names(report, exports, tmp_path):
    tables = "".join(file.read_text("utf-8") + r"\clearpage" for file in exports.glob("*.tex"))
    table = report.sections[0].ranking_tables[0]
    tables += to_latex(replace(table, name="long", row_groups=table.row_groups * 25), "")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + tables + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=batchmode", "-no-shell-escape", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    text = extract_pdf_text(tmp_path / "paper.pdf").replace(" ", "")
    for part in ("</script><imgsrc=xonerror=alert(1)>", "=1+1|**a**", r"\input{no}%#", "[bold]--"):
        assert part in text
    assert "Leaderboard,continued" in text
    assert text.count("[bold]--") >= 25
    assert "too large" not in (tmp_path / "paper.log").read_text("latin-1")


def test_svg_plot_labels_preserve_names(report):
    image = parse_html(report.page.read_text("utf-8")).find(".//figure/img")
    labels = get_text(ElementTree.fromstring(base64.b64decode(image.get("src").partition(",")[2])))
    assert all(name in labels for name in NAMES)
    assert "includes failed runs" in labels


@require_programs("pdftotext")
def test_pdf_plot_preserves_names_and_has_no_type3_fonts(exports):
    text = extract_pdf_text(exports / "speed.pdf")
    assert all(name in text for name in NAMES)
    assert b"/Type3" not in (exports / "speed.pdf").read_bytes()


def test_terminal_output_preserves_names_and_has_no_escape_sequences(report, capsys):
    print_section(report.sections[0])
    output = capsys.readouterr().out
    assert all(name in output for name in NAMES)
    assert "\x1b" not in output
