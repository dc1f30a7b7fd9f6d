"""Run `vptz view`, and evaluate Python from stdin between GUI frames.

It also records the rectangle of each labelled widget, so that tests can click it.
"""

import json
import os
import queue
import threading
import time
import traceback

from imgui_bundle import hello_imgui, imgui

# isort: split
import glfw

from vptz.app.cli.main import main as run_command
from vptz.app.gui.shell import main_loop
from vptz.app.gui.shell.bindings import has_pending_input

WIDGETS = """button small_button invisible_button checkbox radio_button selectable menu_item
menu_item_simple begin_menu begin_combo collapsing_header input_text input_text_with_hint input_int
input_float input_double slider_float slider_int drag_float drag_int table_header"""
TEXTS = "text", "text_wrapped", "text_disabled", "text_unformatted"


def encode_value(value):
    return value.tolist() if hasattr(value, "tolist") else repr(value)


class Driver:
    def __init__(self):
        self.requests = queue.Queue()
        self.replies = os.fdopen(int(os.environ.pop("VPTZ_TEST_REPLY_FD")), "w")
        self.widget_rects, self.pending_rects = {}, {}
        self.texts, self.pending_texts = [], []
        self.frame_count = self.idle_frame_count = self.required_idle_frames = 0
        self.reply = None
        self.scope = {"driver": self, "imgui": imgui, "hello_imgui": hello_imgui, "time": time}
        for name in WIDGETS.split():
            setattr(imgui, name, self.wrap_widget(getattr(imgui, name), name.startswith("begin")))
        for name in TEXTS:
            setattr(imgui, name, self.wrap_text_function(getattr(imgui, name)))

    def wrap_widget(self, widget, opens_popup):
        def draw_widget(label, *arguments, **options):
            result = widget(label, *arguments, **options)
            if imgui.is_item_visible() and not (opens_popup and result):
                self.record_rect(label)
            return result

        return draw_widget

    def wrap_text_function(self, write):
        def draw_text(text):
            self.pending_texts.append(text)
            write(text)

        return draw_text

    def record_rect(self, label):
        rect = [*imgui.get_item_rect_min(), *imgui.get_item_rect_max()]
        visible_part, _, id_part = label.partition("##")
        text = "".join(c for c in visible_part if not "\ue000" <= c <= "\uf8ff").strip()  # no icons
        for name in (label, text or id_part.lstrip("#")):
            self.pending_rects[name] = rect

    def run_window(self, app):
        app.path_dialog.use_native = False
        self.scope |= {"app": app, "session": app.session}
        app.update_callbacks.append(self.process_request)
        app.popups.append(self.begin_frame)
        threading.Thread(target=self.read_requests, daemon=True).start()
        self.original_run_window(app, json.loads(os.environ["VPTZ_TEST_SIZE"]))

    def begin_frame(self):
        if imgui.get_frame_count() > 1:
            self.widget_rects, self.pending_rects = self.pending_rects, {}
            self.texts, self.pending_texts = self.pending_texts, []
        self.frame_count += 1
        frame_cache = self.scope["session"].player.frame_cache
        is_idle = not (has_pending_input() or (frame_cache and frame_cache.is_decoding))
        self.idle_frame_count = self.idle_frame_count + 1 if is_idle else 0

    def delay_reply(self, frames):
        """Delay the reply until the last input is processed and `frames` more are drawn."""
        glfw.poll_events()
        self.idle_frame_count, self.required_idle_frames = 0, frames + 1

    def read_requests(self):
        # Unbuffered, since a thread that holds stdin's lock would abort Python's exit.
        for line in os.fdopen(os.dup(0), "rb", buffering=0):
            self.requests.put(json.loads(line))
            if self.frame_count:
                glfw.post_empty_event()
        self.requests.put("hello_imgui.get_runner_params().app_shall_exit = True")

    def process_request(self):
        if self.reply is None and self.frame_count >= 3 and not self.requests.empty():
            self.required_idle_frames = 0
            self.reply = self.evaluate(self.requests.get())
        if self.reply is None or self.idle_frame_count < self.required_idle_frames:
            return self.frame_count < 3 or self.reply is not None
        if errors := self.scope["app"].internal_errors:
            self.reply = {"error": errors.popitem()[1]}
        print(json.dumps(self.reply, default=encode_value), file=self.replies, flush=True)
        self.reply = None
        return True

    def evaluate(self, code):
        try:
            try:
                compiled = compile(code, "<test>", "eval")
            except SyntaxError:
                compiled = compile(code, "<test>", "exec")
            return {"value": eval(compiled, self.scope)}
        except Exception:
            return {"error": traceback.format_exc()}


if __name__ == "__main__":
    driver = Driver()
    driver.original_run_window, main_loop.run_window = main_loop.run_window, driver.run_window
    run_command()
