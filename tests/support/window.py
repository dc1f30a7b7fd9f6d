"""Run `vptz view` on a private Xvfb server, and drive it with xdotool."""

import ctypes
import json
import os
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

TIMEOUT = 60  # seconds; only a failing test waits this long

needs_display = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


class Window:
    """A context manager. `directory` is the working directory and holds the user configuration.

    Widgets are found by label: "Save", "##frame" or "frame". Images are "view", "map", "sphere".
    """

    def __init__(self, directory, *arguments, size=(1280, 720), scale=1, env=None):
        self.directory = Path(directory)
        self.server, self.display = start_x_server(size[0] * scale, size[1] * scale)
        if scale != 1:
            set_desktop_dpi(self.display, 96 * scale)
        read_fd, write_fd = os.pipe()
        self.env = os.environ | {
            "DISPLAY": self.display,
            "XDG_CONFIG_HOME": str(self.directory / "config"),
            "XDG_STATE_HOME": str(self.directory / "state"),
            "XDG_DATA_HOME": str(self.directory / "data"),
            "VPTZ_TEST_REPLY_FD": str(write_fd),
            "VPTZ_TEST_SIZE": json.dumps(size),
            **(env or {}),
        }
        self.env.pop("WAYLAND_DISPLAY", None)
        driver = Path(__file__).with_name("window_driver.py")
        command = [sys.executable, "-P", driver, "view", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, cwd=directory, env=self.env, stdin=subprocess.PIPE, pass_fds=[write_fd]
        )
        os.close(write_fd)
        self.replies = os.fdopen(read_fd)

    def __enter__(self):
        try:
            self.evaluate("1")
            self.run_xdotool(
                "search", "--onlyvisible", "--name", "vptz", "windowmove", 0, 0, "windowfocus"
            )
            self.run_xdotool("mousemove", 700, 8)
            self.wait_until("not session.jobs and not session.pending_panels")
            self.wait_for_frames(5)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, error, *_):
        if error and self.server.poll() is None:
            self.take_screenshot(self.directory / "failure.png")
        status = self.close()
        assert error or status in (0, -9), f"the window ended with status {status}"

    def close(self):
        try:
            if self.process.poll() is None:
                self.process.stdin.close()
            return self.process.wait(20)
        finally:
            self.process.kill()
            self.server.terminate()
            self.server.wait()
            self.replies.close()

    def evaluate(self, code):
        """Evaluate `code` in the GUI process, with `app` and `session` in scope."""
        self.process.stdin.write(json.dumps(code).encode() + b"\n")
        self.process.stdin.flush()
        assert select.select([self.replies], [], [], TIMEOUT)[0], f"no reply in {TIMEOUT} s"
        line = self.replies.readline()
        assert line, "the GUI process has exited"
        reply = json.loads(line)
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def wait_until(self, condition, timeout=TIMEOUT):
        deadline = time.monotonic() + timeout
        while not self.evaluate(f"bool({condition})"):
            assert time.monotonic() < deadline, f"timed out waiting for {condition}"
            time.sleep(0.05)

    def wait_for_frames(self, frames=3):
        """Wait for `frames` consecutive GUI frames without pending input or decoding."""
        self.evaluate(f"driver.delay_reply({frames})")

    def read_text(self):
        """Return all plain text on screen."""
        return "\n".join(self.evaluate("driver.texts"))

    def get_rect(self, label):
        """Return (left, top, right, bottom) of the last widget drawn with `label`."""
        try:
            self.wait_until(f"{label!r} in driver.widget_rects", 10)
        except AssertionError:
            raise AssertionError(
                f"no {label!r} among {self.evaluate('list(driver.widget_rects)')}"
            ) from None
        return self.evaluate(f"driver.widget_rects[{label!r}]")

    def get_point(self, label, position=(0.5, 0.5)):
        left, top, right, bottom = self.get_rect(label)
        return round(left + position[0] * (right - left)), round(top + position[1] * (bottom - top))

    def move_pointer(self, label, position=(0.5, 0.5)):
        """`position` is in normalised widget coordinates."""
        self.send_input("mousemove", *self.get_point(label, position))

    def click_widget(self, label, position=(0.5, 0.5)):
        self.send_input("mousemove", *self.get_point(label, position), "click", 1)

    def drag_pointer(self, label, start, end):
        end_point = self.get_point(label, end)
        self.send_input("mousemove", *self.get_point(label, start), "mousedown", 1)
        self.send_input("mousemove", *end_point)
        self.send_input("mouseup", 1)

    def scroll_wheel(self, label, step_count, position=(0.5, 0.5)):
        self.move_pointer(label, position)
        self.send_input(
            "click", "--repeat", abs(step_count), "--delay", 5, 4 if step_count > 0 else 5
        )

    def press_keys(self, *keys):
        """`keys` are xdotool names: "space", "ctrl+o", "Left", "period"."""
        for *modifiers, key in (chord.split("+") for chord in keys):
            down, up = (
                [arg for name in modifiers for arg in (event, name)]
                for event in ("keydown", "keyup")
            )
            self.send_input(*down, "key", key, *up)

    def fill_field(self, label, text):
        """Replace the field's text, and press Enter."""
        self.click_widget(label)
        self.press_keys("ctrl+a")
        self.evaluate(f"imgui.get_io().add_input_characters_utf8({str(text)!r})")
        self.wait_for_frames()
        self.press_keys("Return")

    def select_menu_item(self, menu, entry):
        self.click_widget(menu)
        self.click_widget(entry)

    def show_panel(self, panel):
        self.evaluate(f"session.show_panel({panel!r})")
        self.wait_until("not session.pending_panels")
        self.wait_for_frames()

    def take_screenshot(self, path=None):
        """Return the screen as RGB."""
        image = ImageGrab.grab(xdisplay=self.display)
        if path:
            image.save(path)
        return np.asarray(image)

    def read_pixels(self, label):
        left, top, right, bottom = map(round, self.get_rect(label))
        return self.take_screenshot()[top:bottom, left:right]

    def send_input(self, *arguments):
        self.run_xdotool(*arguments)
        self.wait_for_frames(2)

    def run_xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.env, check=True, timeout=20)


def start_x_server(width, height):
    """Return the process and its DISPLAY."""
    read_fd, write_fd = os.pipe()
    command = ["Xvfb", "-displayfd", str(write_fd), "-screen", "0", f"{width}x{height}x24"]
    command += ["-nolisten", "tcp", "-noreset"]
    server = subprocess.Popen(command, pass_fds=[write_fd], stderr=subprocess.DEVNULL)
    os.close(write_fd)
    with os.fdopen(read_fd) as pipe:
        return server, f":{pipe.readline().strip()}"


def set_desktop_dpi(display, dpi):
    """Set Xft.dpi in the root window's resources, as a HiDPI desktop does."""
    x11, text = ctypes.CDLL("libX11.so.6"), f"Xft.dpi:\t{dpi}\n".encode()
    x11.XOpenDisplay.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(x11.XOpenDisplay(display.encode()))
    resource_manager, string = 23, 31  # predefined atoms
    ids = map(ctypes.c_ulong, (x11.XDefaultRootWindow(connection), resource_manager, string))
    x11.XChangeProperty(connection, *ids, 8, 0, text, len(text))
    x11.XCloseDisplay(connection)
