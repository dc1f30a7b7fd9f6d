"""Take the manual's screenshots. Each `prepare_*` function yields a prepared window."""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from support.window import Window

IMAGES = Path(__file__).parents[1] / "docs" / "images"
DELAYS = "--processing-delay", "0.02", "--comm-delay", "0.05"  # fixed, so that runs repeat


def compute_runs_until(window, seconds, final_time=None):
    """Compute the runs up to `seconds`, and leave the clock there or at `final_time`."""
    for time in (seconds, final_time or seconds):
        window.evaluate(f"session.player.pause_playback(), session.player.seek_to_time({time})")
        window.wait_until("not session.is_busy", 600)


def prepare_app(directory):
    with Window(directory, "demo", "--tracker", "pursuit", *DELAYS, size=(1360, 780)) as window:
        compute_runs_until(window, 9.9, final_time=2.2)
        window.evaluate("app.debugger.hidden_layers |= set(session.runs.selected.layers.names)")
        yield window


def prepare_explore(directory):
    with Window(directory, "demo") as window:
        window.show_panel("Camera")
        window.press_keys("p", "f")
        window.fill_field("Field of view value", 60)
        window.fill_field("frame", 106)
        window.press_keys("p")
        yield window


def prepare_debug(directory):
    trackers = [argument for name in ("stc", "pursuit") for argument in ("--tracker", name)]
    with Window(directory, "demo", *trackers, "--sequence", "anna-torso", *DELAYS) as window:
        compute_runs_until(window, 6)
        window.click_widget("run A", (0.1, 0.5))
        window.press_keys("j")
        window.wait_until("not session.is_busy", 600)
        window.scroll_wheel("run A", 4)
        window.show_panel("Runs")
        yield window


def prepare_streaming(directory):
    options = "--tracker", "oracle", "--controller", "pid(kp=4)", "--camera", "ip-dome"
    with Window(
        directory, "demo", *options, "--processing-delay", "0.02", size=(1500, 860)
    ) as window:
        window.fill_field("Controller", "smooth")
        window.click_widget("Compare")
        compute_runs_until(window, 11, final_time=7.3)
        window.show_panel("Step")
        window.show_panel("Runs")
        yield window


def prepare_annotate(directory):
    with Window(directory, "demo") as window:
        window.click_widget("emma-body")
        window.press_keys("a", "equal", "equal", "equal")
        for _ in range(8):  # keeps one key frame per second
            window.press_keys("period", "x", "n", "comma", "comma", "Delete", "period")
        window.press_keys("period", "x", "End", "comma", "Delete", *["Prior"] * 7)
        for _ in range(2):
            window.press_keys("t")
            window.wait_until("not session.jobs", 600)
            window.press_keys("Next")
        window.press_keys("n", "n", "period", "x", "shift+period", "x", *["Prior"] * 4)
        yield window


def prepare_results(directory):
    command = [sys.executable, "-m", "vptz", "evaluate", "demo", "--jobs", "1", *DELAYS]
    subprocess.run(
        [*command, "--tracker", "camshift", "--tracker", "stc"], cwd=directory, check=True
    )
    with Window(directory, "results", size=(1280, 420)) as window:
        for _ in range(2):  # descending
            window.click_widget("live overlap")
        yield window


SCREENSHOTS = {
    "app.png": prepare_app,
    "explore.webp": prepare_explore,
    "debug.webp": prepare_debug,
    "streaming.webp": prepare_streaming,
    "annotate.webp": prepare_annotate,
    "results.webp": prepare_results,
}


def take_screenshot(name, prepare_window):
    with tempfile.TemporaryDirectory() as directory:
        for window in prepare_window(directory):
            window.send_input("mousemove", 700, 8)
            window.wait_for_frames(10)
            image = Image.fromarray(window.take_screenshot())
    if name.endswith(".png"):
        palette = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        image = image.quantize(palette=palette)  # the second pass dithers
    image.save(IMAGES / name, optimize=True, quality=82, method=6)
    print(f"{name}: {(IMAGES / name).stat().st_size // 1000} kB")


if __name__ == "__main__":
    for name, prepare_window in SCREENSHOTS.items():
        if Path(name).stem in sys.argv[1:] or not sys.argv[1:]:
            take_screenshot(name, prepare_window)
