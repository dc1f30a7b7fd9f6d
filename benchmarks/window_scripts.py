"""The scripts of benchmarks/window.py. They run in the GUI and yield once per GUI frame."""

import os
import sys
import threading
import time
from dataclasses import replace
from itertools import pairwise

import psutil
from imgui_bundle import imgui

PLAY_SECONDS, PAUSE_SECONDS = 4.5, 4


def report_value(label, value, unit):
    print(label, value, unit, sep="|", flush=True)


def get_cpu_time():
    """Include the tracker processes."""
    process = psutil.Process()
    return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children(True)))


def measure_frames_until(is_done, moves_mouse=False):
    """Draw frames and return their times. `moves_mouse` sends a mouse event after each."""
    times = [time.perf_counter()]
    while not is_done(times[-1] - times[0]):
        if moves_mouse:
            imgui.get_io().add_mouse_pos_event(700 + len(times) % 2, 8)
        yield
        times.append(time.perf_counter())
    return times


def report_input_latency(*intervals):
    """Report the longest time from a mouse event to the frame that processes it."""
    max_interval = max(b - a for times in intervals for a, b in pairwise(times))
    report_value("max input latency", 1000 * max_interval, "ms")


def wait_until_idle(app):
    while app.session.is_busy or app.session.pending_panels or app.debugger.selection.is_loading:
        yield


def measure_launch(app):
    times = yield from measure_frames_until(
        lambda _: app.session.player.get_displayed_frame()[1] is not None, True
    )
    for _ in range(2):  # drawn, and swapped
        yield
        times.append(time.perf_counter())
    report_value("time to first frame", time.time() - float(os.environ["LAUNCHED"]), "s")
    report_value("CPU", time.process_time(), "s")
    report_input_latency(times)


def measure_playback(app, tracker):
    session = app.session
    yield from wait_until_idle(app)
    app.debugger.selection.select_by_name("tracker", tracker)
    app.debugger.start_run()
    run = session.runs.selected
    yield from measure_frames_until(lambda _: run.steps)
    for moves_mouse in (False, True):
        start_time, steps, cpu = session.player.clock.time, len(run.steps), get_cpu_time()
        times = yield from measure_frames_until(lambda elapsed: elapsed > PLAY_SECONDS, moves_mouse)
        elapsed, suffix = times[-1] - times[0], ", mouse moving" * moves_mouse
        report_value(f"window frames{suffix}", (len(times) - 1) / elapsed, "/s")
        report_value(
            f"playback speed{suffix}", (session.player.clock.time - start_time) / elapsed, "x"
        )
        report_value(f"steps{suffix}", (len(run.steps) - steps) / elapsed, "/s")
        report_value(f"cores in use{suffix}", (get_cpu_time() - cpu) / elapsed, "")
    report_input_latency(times)


def measure_seeking(app):
    session, intervals = app.session, []
    yield from wait_until_idle(app)
    for frame in (290, 29, 179, 59):  # each far from its key frame
        session.player.seek_to_frame(frame)
        intervals.append(
            (
                yield from measure_frames_until(
                    lambda _, f=frame: session.player.get_displayed_frame()[0] == f, True
                )
            )
        )
    report_value("longest seek", max(times[-1] - times[0] for times in intervals), "s")
    report_input_latency(*intervals)


def measure_source_switch(app, *sources):
    from vptz.core.scenario import SourceSpec

    session, intervals = app.session, []
    yield from wait_until_idle(app)
    yield from measure_frames_until(lambda elapsed: elapsed > 1)
    for source in sources:
        app.open_source(SourceSpec(source))
        intervals.append(
            (yield from measure_frames_until(lambda s: s > 1 and not session.is_busy, True))
        )
    report_input_latency(*intervals)


def measure_idling(app):
    app.debugger.start_run()
    yield from measure_frames_until(lambda _: len(app.session.runs.selected.steps) > 30)
    app.session.player.pause_playback()

    def measure_idle_cpu():
        time.sleep(2)
        before = get_cpu_time()
        time.sleep(PAUSE_SECONDS)
        report_value("share of a core", 100 * (get_cpu_time() - before) / PAUSE_SECONDS, "%")

    sampler = threading.Thread(target=measure_idle_cpu)
    sampler.start()
    app.update_callbacks.append(lambda: not sampler.is_alive())
    yield from measure_frames_until(lambda _: not sampler.is_alive())


def measure_memory(app):
    """camshift publishes a heat map at each step: 770 MB in all, if they were kept."""
    session = app.session
    session.set_run_options(replace(session.run_options, size=(320, 240), processing_delay=0.0))
    app.debugger.selection.select_by_name("controller", "fixed")
    app.debugger.start_run()
    session.player.clock.adjust_speed(99)
    for count in (5_000, 10_000):
        yield from measure_frames_until(
            lambda _, count=count: len(session.runs.selected.steps) >= count
        )
        report_value(f"after {count:,} steps", psutil.Process().memory_info().rss / 1e6, "MB")


def main(script, source, *arguments):
    from vptz.app.cli.main import main as run_command
    from vptz.app.gui.shell import main_loop

    def run_window(app, original_run_window=main_loop.run_window):
        def run_script():
            while not app.session.scenario:
                yield
            yield from globals()[script](app, *arguments)
            main_loop.hello_imgui.get_runner_params().app_shall_exit = True

        frames = run_script()
        app.popups.append(lambda: next(frames, None))
        app.update_callbacks.append(lambda: script != "measure_idling")
        original_run_window(app, (1600, 900))

    main_loop.run_window, sys.argv = run_window, ["vptz", "view", source]
    run_command()


if __name__ == "__main__":
    main(*sys.argv[1:])
