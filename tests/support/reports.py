"""Helpers that parse the outputs of a report."""

import io
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pandas as pd

from vptz.app.report.exports import to_csv
from vptz.app.report.sections import build_sections, generate_report_notes
from vptz.core.analysis.runs import load_runs
from vptz.core.progress import ignore_progress


class ReportTables:
    """The tables and notes of a report, without the slow plots and page."""

    def __init__(self, *directories, scoring="standard", rank_by=None):
        self.errors = []
        self.runs = load_runs(directories, scoring, self.errors, ignore_progress)
        self.sections = build_sections(self.runs, scoring, rank_by)
        self.notes = " ".join(generate_report_notes(self.runs, self.sections, scoring))
        self.by_name = {table.name: table for section in self.sections for table in section.tables}

    def read_csv(self, name):
        return pd.read_csv(io.BytesIO(to_csv(self.by_name[name])))


def read_steps(directory):
    """Return the steps.csv of each run, by run ID."""
    return {file.parent.name: pd.read_csv(file) for file in directory.glob("runs/*/steps.csv")}


class _TreeParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()
        self.builder.start("root", {})

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, {name: value or "" for name, value in attributes})
        if tag in ("meta", "img", "input", "br"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse_html(html):
    parser = _TreeParser()
    parser.feed(html)
    return parser.builder.end("root")


def get_text(element):
    return " ".join("".join(element.itertext()).split())
