"""An event loop on a thread for the RTSP and VISCA servers, and a device that records commands."""

import asyncio
import threading
import time
from contextlib import contextmanager

from vptz.core.camera.device import DeviceStatus
from vptz.core.camera.profile import load_profile

TIMEOUT = 30  # seconds; generous, for a loaded machine


class RecordingDevice:
    """A CameraDevice whose status the test sets."""

    def __init__(self, profile=None):
        self.profile = profile or load_profile("ip-dome")
        self.status = DeviceStatus(0.0, 0.0, 0.0, 0.0, False, False)
        self.commands = []

    def get_status(self):
        return self.status

    def set_status(self, **fields):
        self.status = self.status._replace(**fields)

    def move_absolute(self, target, speed=None):
        self.commands.append(("absolute", target, speed))

    def move_continuous(self, rates, timeout=None):
        self.commands.append(("continuous", rates))

    def stop(self, pan_tilt=True, zoom=True):
        self.commands.append(("stop", pan_tilt, zoom))

    def close(self):
        pass


@contextmanager
def run_event_loop():
    """Yield a function that runs a coroutine on a new loop. Fails on any unhandled exception."""
    loop, errors = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(TIMEOUT)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert not errors


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
