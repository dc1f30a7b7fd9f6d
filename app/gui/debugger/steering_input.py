"""Read the keyboard and the gamepad during manual control."""

import time

from imgui_bundle import imgui

# imgui_bundle is imported first, so that glfw loads the same shared library.
# isort: split
import glfw

from vptz.app.gui.model.manual_control import NEUTRAL_STEERING, Steering, convert_gamepad_axes
from vptz.app.gui.shell.bindings import is_keyboard_captured
from vptz.app.gui.shell.context import GuiContext

KEY_DEFLECTION = 0.5  # of a gamepad stick; 1 with Shift
MAX_POLL_INTERVAL = 0.1  # seconds of steering that one poll may apply
# The (negative, positive) keys of pan, tilt and zoom.
AXIS_KEYS = (
    (imgui.Key.left_arrow, imgui.Key.right_arrow),
    (imgui.Key.down_arrow, imgui.Key.up_arrow),
    (imgui.Key.minus, imgui.Key.equal),
)


def register_steering_input(app: GuiContext) -> None:
    session, last_poll_time = app.session, time.monotonic()

    def poll_steering() -> bool:
        nonlocal last_poll_time
        previous_time, last_poll_time = last_poll_time, time.monotonic()
        if session.player.manual_run:
            # On a stop-and-go camera, the keys are shortcuts that send pose commands.
            steering = _read_keys() if session.player.has_velocity_control else NEUTRAL_STEERING
            steering = steering if any(steering) else _read_gamepad()
            session.steer_camera(steering, min(last_poll_time - previous_time, MAX_POLL_INTERVAL))
        return False

    app.update_callbacks.append(poll_steering)


def _read_keys() -> Steering:
    io = imgui.get_io()
    if is_keyboard_captured() or io.key_ctrl or io.key_alt:
        return NEUTRAL_STEERING
    deflection = 1.0 if io.key_shift else KEY_DEFLECTION
    signs = (imgui.is_key_down(high) - imgui.is_key_down(low) for low, high in AXIS_KEYS)
    return Steering(*(deflection * sign for sign in signs))


def _read_gamepad() -> Steering:
    """Return the input of the first gamepad that is outside its dead zones."""
    states = map(glfw.get_gamepad_state, range(glfw.JOYSTICK_LAST + 1))
    inputs = (convert_gamepad_axes(state.axes) for state in states if state)
    return next(filter(any, inputs), NEUTRAL_STEERING)
