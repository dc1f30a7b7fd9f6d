"""The Results panel: one row per run."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from imgui_bundle import imgui

from vptz.app.gui.results.browser import ResultBrowser, ResultRow
from vptz.app.gui.shell.context import Action, GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons
from vptz.core.metrics import Metric, list_metrics
from vptz.core.text_format import format_count


class Column(NamedTuple):
    title: str
    number_format: str = ""
    is_visible: bool = True  # by default
    description: str = ""


def _create_metric_column(metric: Metric, is_visible: bool) -> Column:
    title = controls.format_metric_title(metric)
    return Column(title, metric.number_format, is_visible, metric.description)


# By the column name in summary.csv. The custom metrics follow them.
COLUMNS = {
    **{name: Column(name) for name in ("tracker", "controller", "scenario", "sequence")},
    "comm_delay": Column("communication delay (s)", "g"),
    **{metric.name: _create_metric_column(metric, metric.is_primary) for metric in list_metrics()},
    "status": Column("status"),
    "unranked_reason": Column("unranked", is_visible=False),
    "processing_delay": Column("processing delay (s)", "g", is_visible=False),
    "fov": Column("fov (°)", "g", is_visible=False),
    **{
        name: Column(name, is_visible=False)
        for name in ("steps", "camera", "seed", "attributes", "note", "run")
    },
}
HEADER_TOOLTIP = "Click: sort. Shift+click: add a sort key. Right-click: select columns."
MAX_CUSTOM_COLUMNS = 100  # imgui limits the columns of a table
MAX_CELL_LENGTH = 40
STATUS_HINT = "Click: replay a run. Ctrl+T: show this table. Alt+Down: replay the next run."


def register_results_panel(app: GuiContext) -> None:
    browser = ResultBrowser(app.debugger)
    table = ResultsPanel(app, browser)
    panel = Panel("Results", "centre", table.draw_panel, visible=False, requires_scenario=False)
    panel.is_maximised = True
    app.panels.append(panel)
    app.open_handlers.append(browser.open_source)
    app.hint_providers.append(lambda: STATUS_HINT if panel.is_in_front else "")
    app.update_callbacks.append(table.update)
    action = partial(Action, "Debug", is_enabled=lambda: browser.visible_runs)
    app.actions += [
        action(
            "Show results table",
            "Ctrl+T",
            partial(app.session.show_panel, "Results"),
            starts_group=True,
        ),
        action("Replay next result", "Alt+Down", partial(browser.replay_next, 1)),
        action("Replay previous result", "Alt+Up", partial(browser.replay_next, -1)),
    ]


class ResultsPanel:
    def __init__(self, app: GuiContext, browser: ResultBrowser) -> None:
        self.app, self.browser = app, browser
        self._frame_cache: object = None
        self._selected_run: object = None
        self._is_in_front = False
        self._columns = COLUMNS

    def update(self) -> bool:
        """Show the View panel, which shares the dock, when a source or a run is opened."""
        frame_cache, run = self.app.session.player.frame_cache, self.app.session.runs.selected
        if frame_cache is not self._frame_cache or (
            self._is_in_front and run is not self._selected_run
        ):
            self.app.session.show_panel("View")
        self._frame_cache, self._selected_run, self._is_in_front = frame_cache, run, False
        return False

    def draw_panel(self) -> None:
        browser, self._is_in_front = self.browser, True
        if browser.directory is None:
            controls.draw_hint("Open or drop a result directory written by `vptz evaluate`.")
            return
        self._draw_toolbar(browser.directory)
        custom_metrics = browser.custom_metrics[:MAX_CUSTOM_COLUMNS]
        self._columns = COLUMNS | {m.name: _create_metric_column(m, True) for m in custom_metrics}
        flags = imgui.TableFlags_
        style = flags.sortable | flags.sort_multi | flags.sort_tristate | flags.hideable
        style |= flags.scroll_x | flags.scroll_y | flags.row_bg | flags.sizing_fixed_fit
        imgui.push_style_var(imgui.StyleVar_.cell_padding, (em(0.45), em(0.2)))
        if imgui.begin_table("result table", len(self._columns), style | flags.reorderable):
            self._draw_header()
            clipper = imgui.ListClipper()
            clipper.begin(len(runs := browser.visible_runs))
            while clipper.step():
                for index in range(clipper.display_start, clipper.display_end):
                    self._draw_row(index, runs[index], browser.rows[runs[index]])
            imgui.end_table()
        imgui.pop_style_var()

    def _draw_toolbar(self, directory: Path) -> None:
        browser = self.browser
        if controls.draw_icon_button(icons.ICON_FA_ARROWS_ROTATE, "Reload"):
            browser.load_directory(directory)
        imgui.same_line()
        imgui.set_next_item_width(em(12))
        changed, search = imgui.input_text_with_hint("##search", "search", browser.search)
        if changed:
            browser.set_filter(search)
        imgui.same_line()
        count_prefix = f"{len(browser.visible_runs):,} of " * (
            len(browser.visible_runs) < len(browser.rows)
        )
        imgui.text(count_prefix + format_count(len(browser.rows), "run"))
        controls.set_tooltip(str(directory))
        imgui.same_line()
        imgui.text_disabled("Click to replay, Shift+click to compare.")
        if run := browser.unresolved_run:
            for label, is_directory in (("Locate file...", False), ("Locate directory...", True)):
                if controls.draw_primary_button(label):
                    replay = partial(browser.replay_run, run, False)
                    self.app.path_dialog.show_dialog(
                        "Locate the scenario", replay, "", is_directory
                    )
                imgui.same_line()
            controls.draw_text(theme.WARNING, "The scenario has moved or changed since the run.")
        for reason in browser.unranked_reasons:
            controls.draw_text(
                theme.WARNING, f"Highlighted runs are not ranked: {reason}.", wrap=True
            )
        if problems := browser.problems:
            controls.draw_text(
                theme.WARNING, f"{len(problems):,} unreadable. {problems[0]}", wrap=True
            )

    def _draw_header(self) -> None:
        flags = imgui.TableColumnFlags_
        for index, column in enumerate(self._columns.values()):
            options = flags.none if column.is_visible else flags.default_hide
            imgui.table_setup_column(column.title, options if index else flags.no_hide)
        imgui.table_setup_scroll_freeze(1, 1)
        imgui.table_next_row(imgui.TableRowFlags_.headers)
        for column in self._columns.values():
            if imgui.table_next_column():
                imgui.table_header(controls.escape_label(column.title))
                controls.set_tooltip(f"{column.description}\n{HEADER_TOOLTIP}".strip())
        if (sort_specs := imgui.table_get_sort_specs()) and sort_specs.specs_dirty:
            names, descending = list(self._columns), imgui.SortDirection.descending
            specs = map(sort_specs.get_specs, range(sort_specs.specs_count))
            self.browser.sort_rows(
                [(names[spec.column_index], spec.sort_direction == descending) for spec in specs]
            )
            sort_specs.specs_dirty = False

    def _draw_row(self, index: int, run: Path, row: ResultRow) -> None:
        imgui.table_next_row()
        imgui.table_next_column()
        selectable_flags = imgui.SelectableFlags_.span_all_columns
        if imgui.selectable(
            f"##result {index}", run == self.browser.selected_run, selectable_flags
        )[0]:
            self.browser.replay_run(run, compare=imgui.get_io().key_shift)
        description = (
            f"{row['tracker']} + {row['controller']} on {row['scenario']} / {row['sequence']}"
        )
        unranked = row["unranked_reason"] and f"Unranked: {row['unranked_reason']}"
        controls.set_tooltip(
            "\n".join(filter(None, (description, unranked, row["note"], row["error"])))
        )
        imgui.same_line(spacing=0)
        colour = (
            theme.ERROR if row["status"] == "failed" else theme.WARNING if unranked else theme.TEXT
        )
        for column_index, (name, column) in enumerate(self._columns.items()):
            if not column_index or imgui.table_next_column():
                controls.draw_text(colour, _format_cell(row[name], column.number_format))


def _format_cell(value: object, number_format: str) -> str:
    if not isinstance(value, str):
        return "–" if value is None else format(value, number_format)
    text = " ".join(value.split())
    return text if len(text) <= MAX_CELL_LENGTH else f"...{text[3 - MAX_CELL_LENGTH :]}"
