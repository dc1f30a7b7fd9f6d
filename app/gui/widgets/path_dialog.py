"""A file and directory chooser: the system's dialog if there is one, otherwise a built-in one."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from imgui_bundle import imgui
from imgui_bundle import portable_file_dialogs as pfd

from vptz.app.gui.model.jobs import Notifier
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons

MAX_LISTED_ENTRIES = 2000
LINUX_DIALOG_PROGRAMS = "zenity", "matedialog", "qarma", "kdialog"  # those that pfd can run


class PathDialog:
    def __init__(self) -> None:
        self.directory = Path.cwd()
        self.use_native = sys.platform in ("win32", "darwin") or any(
            map(shutil.which, LINUX_DIALOG_PROGRAMS)
        )
        self._native_dialog: pfd.open_file | pfd.save_file | pfd.select_folder | None = None
        self._title = self._text = ""
        self._on_accept: Callable[[Path], object] = print
        self._is_save_dialog = self._is_open_requested = self._is_overwrite_warning_shown = False
        self._listed_directory: Path | None = None
        self._directory_entries: list[tuple[bool, str]] = []  # (is_file, name)

    def show_dialog(
        self,
        title: str,
        on_accept: Callable[[Path], object],
        default_name: str = "",
        is_directory: bool = False,
    ) -> None:
        """A `default_name` makes it a save dialog, which confirms before overwriting a file."""
        self.close()
        self._title, self._on_accept = title, on_accept
        self._text = f"{self.directory}{os.sep}{default_name}"
        self._is_save_dialog, self._is_open_requested = bool(default_name), True
        self._is_overwrite_warning_shown, self._listed_directory = False, None
        if not self.use_native:
            return
        location = f"{self.directory}{os.sep}"
        if is_directory:
            self._native_dialog = pfd.select_folder(title, location)
        elif default_name:  # on macOS, the default location must exist
            self._native_dialog = pfd.save_file(
                title, location if sys.platform == "darwin" else self._text
            )
        else:
            self._native_dialog = pfd.open_file(title, location)

    def has_native_result(self) -> bool:
        return self._native_dialog is not None and self._native_dialog.ready(0)

    def close(self) -> None:
        """Kill the native dialog, whose destructor would block until the user closes it."""
        if self._native_dialog and not self.has_native_result():
            self._native_dialog.kill()
        self._native_dialog = None

    def draw_dialog(self, notifier: Notifier) -> None:
        """The popup is modal, so it also blocks the window while the native dialog is open."""
        title = f"{self._title}###path"
        if self._is_open_requested:
            imgui.open_popup(title)
        if not controls.begin_dialog(title):
            self.close()
            return
        with notifier.report_errors():
            if self._native_dialog:
                self._poll_native_dialog()
            else:
                self._draw_browser()
        imgui.same_line()
        if imgui.button("Cancel") or imgui.is_key_pressed(imgui.Key.escape):
            imgui.close_current_popup()
        if self._is_overwrite_warning_shown:
            controls.draw_text(theme.WARNING, f"{self._path.name} already exists.")
        imgui.end_popup()

    def _poll_native_dialog(self) -> None:
        assert self._native_dialog
        self._is_open_requested = False
        imgui.text("Waiting for the system's file dialog.")
        if imgui.button("Type a path"):
            self.close()
            self._is_open_requested = True
        elif self.has_native_result():
            result = self._native_dialog.result()  # empty if cancelled
            imgui.close_current_popup()
            if result:
                self._accept_path(Path(result if isinstance(result, str) else result[0]))

    def _draw_browser(self) -> None:
        if self._is_open_requested:
            imgui.set_keyboard_focus_here()
        previous_text, self._is_open_requested = self._text, False
        imgui.set_next_item_width(em(40))
        flags = imgui.InputTextFlags_.enter_returns_true
        is_accepted, self._text = imgui.input_text("##path", self._text, flags)
        is_accepted |= self._draw_entries()
        self._is_overwrite_warning_shown &= self._text == previous_text
        label = "Save" if self._is_save_dialog else "Open"
        is_accepted |= controls.draw_primary_button(
            "Replace" if self._is_overwrite_warning_shown else label
        )
        if not is_accepted:
            return
        if self._is_save_dialog and not self._is_overwrite_warning_shown and self._path.is_file():
            self._is_overwrite_warning_shown = True
        else:
            imgui.close_current_popup()
            self._accept_path(self._path)

    @property
    def _path(self) -> Path:
        """The entered path, without the quotes that file managers add when copying."""
        return self.directory / os.path.expanduser(self._text.strip().strip("\"'"))  # noqa: PTH111

    def _accept_path(self, path: Path) -> None:
        if path.parent.is_dir():
            self.directory = path.parent
        self._on_accept(path)

    def _draw_entries(self) -> bool:
        """List the entered directory. Return whether a file was double-clicked."""
        has_trailing_separator = self._text.endswith(("/", os.sep))
        directory = self._path if has_trailing_separator else self._path.parent
        if directory != self._listed_directory:
            self._listed_directory, self._directory_entries = directory, _list_directory(directory)
        is_accepted = False
        imgui.begin_child("entries", (em(40), em(18)), imgui.ChildFlags_.borders)
        for is_file, name in [(False, ".."), *self._directory_entries]:
            icon = icons.ICON_FA_FILE if is_file else icons.ICON_FA_FOLDER
            flags = imgui.SelectableFlags_.allow_double_click
            label = f"{icon}  {controls.escape_label(name)}"
            if not imgui.selectable(label, name == self._path.name, flags)[0]:
                continue
            if is_file:
                self._text, is_accepted = str(directory / name), imgui.is_mouse_double_clicked(0)
            elif not imgui.is_mouse_double_clicked(0):  # the first click already navigated
                file_name = (
                    self._path.name if self._is_save_dialog and not has_trailing_separator else ""
                )
                new_directory = directory.parent if name == ".." else directory / name
                self._text = f"{str(new_directory).rstrip(os.sep)}{os.sep}{file_name}"
        imgui.end_child()
        return is_accepted


def _list_directory(directory: Path) -> list[tuple[bool, str]]:
    try:
        with os.scandir(directory) as scanned:
            entries = [
                (not entry.is_dir(), entry.name) for entry in scanned if entry.name.isprintable()
            ]
    except (OSError, ValueError):  # the path is incomplete
        return []
    visible_entries = [entry for entry in entries if not entry[1].startswith(".")]
    return sorted(visible_entries, key=lambda entry: (entry[0], entry[1].casefold()))[
        :MAX_LISTED_ENTRIES
    ]
