"""The File, View, Camera and Play actions. Menus, shortcuts and help are built from them."""

from functools import partial
from pathlib import Path

import numpy as np

from vptz.app.gui.model.preferences import TEXT_SCALE_RANGE
from vptz.app.gui.model.view_geometry import get_offset_command, get_zoomed_fov
from vptz.app.gui.shell.context import Action, GuiContext, MenuName
from vptz.app.gui.shell.layout import restore_layout
from vptz.core.errors import InputError
from vptz.core.files import write_atomically
from vptz.core.scenario import SourceSpec

ARROW_KEY_STEP = 0.04  # fraction of the fov, per press or repeat of an arrow key


def register_common_actions(app: GuiContext) -> None:
    app.update_callbacks.append(app.path_dialog.has_native_result)
    app.close_callbacks.append(app.path_dialog.close)
    app.actions += [
        *_create_file_actions(app),
        *_create_view_actions(app),
        *_create_camera_actions(app),
        *_create_play_actions(app),
    ]


def _create_file_actions(app: GuiContext) -> list[Action]:
    def open_path(path: Path) -> None:
        app.open_source(SourceSpec(str(path)))

    show_dialog = partial(app.path_dialog.show_dialog, on_accept=open_path)
    open_file = partial(show_dialog, "Open a video or a scenario file")
    open_directory = partial(show_dialog, "Open a data set or results", is_directory=True)
    return [
        Action("File", "Open file...", "Ctrl+O", open_file),
        Action("File", "Open directory...", "Ctrl+Shift+O", open_directory),
        Action("File", "Open demo", "", lambda: app.open_source(SourceSpec("demo"))),
        Action("File", "Open suite", "", lambda: app.open_source(SourceSpec("suite"))),
        Action("File", "Save screenshot...", "F12", partial(request_screenshot, app)),
    ]


def _create_view_actions(app: GuiContext) -> list[Action]:
    def scale_text(increment: float) -> None:
        preferences, (min_scale, max_scale) = app.session.preferences, TEXT_SCALE_RANGE
        preferences.text_scale = min(
            max(round(preferences.text_scale + increment, 1), min_scale), max_scale
        )
        preferences.save_file()

    def toggle_ground_truth() -> None:
        app.session.show_ground_truth ^= True

    return [
        Action(
            "View",
            "Ground truth",
            "G",
            toggle_ground_truth,
            is_checked=lambda: app.session.show_ground_truth,
        ),
        Action("View", "Larger text", "Ctrl+=", partial(scale_text, 0.1)),
        Action("View", "Smaller text", "Ctrl+-", partial(scale_text, -0.1)),
        Action("View", "Reset layout", "", partial(restore_layout, app)),
    ]


def _create_camera_actions(app: GuiContext) -> list[Action]:
    session, action = app.session, _create_action_factory(app, "Camera")

    def shift_camera(right: int, up: int) -> None:
        session.move_camera(
            get_offset_command(session.camera, right * ARROW_KEY_STEP, up * ARROW_KEY_STEP)
        )

    def zoom_camera(steps: int) -> None:
        camera = session.camera
        session.move_camera((camera.pan, camera.tilt, get_zoomed_fov(camera.fov, steps)))

    def toggle_following() -> None:
        session.is_following_target = not session.is_following_target
        session.player.is_free_view |= session.is_following_target and not session.player.manual_run

    def move_to_target() -> None:
        session.player.is_free_view |= not session.player.manual_run
        session.move_to_target()

    # Under velocity control, steering_input.py reads these keys while they are held.
    step_action = partial(
        action,
        is_enabled=lambda: session.scenario and not session.player.has_velocity_control,
        is_repeatable=True,
    )
    target_action = partial(action, is_enabled=lambda: session.sequence)
    return [
        step_action("Pan left", "Left", partial(shift_camera, -1, 0)),
        step_action("Pan right", "Right", partial(shift_camera, 1, 0)),
        step_action("Tilt up", "Up", partial(shift_camera, 0, 1)),
        step_action("Tilt down", "Down", partial(shift_camera, 0, -1)),
        step_action("Zoom in", "=", partial(zoom_camera, 1)),
        step_action("Zoom out", "-", partial(zoom_camera, -1)),
        action("Reset camera", "0", session.reset_camera, starts_group=True),
        target_action("Centre on target", "C", move_to_target),
        target_action(
            "Follow target", "F", toggle_following, is_checked=lambda: session.is_following_target
        ),
    ]


def _create_play_actions(app: GuiContext) -> list[Action]:
    session, action = app.session, _create_action_factory(app, "Play")

    def toggle_looping() -> None:
        session.player.clock.is_looping = not session.player.clock.is_looping

    return [
        action("Play or pause", "Space", session.player.toggle_playback),
        action("Step forward", ".", partial(session.player.step, 1), is_repeatable=True),
        action("Step back", ",", partial(session.player.step, -1), is_repeatable=True),
        action("10 steps forward", "Shift+.", partial(session.player.step, 10), is_repeatable=True),
        action("10 steps back", "Shift+,", partial(session.player.step, -10), is_repeatable=True),
        action("Go to start", "Home", partial(session.player.step, -(10**9))),
        action("Go to end", "End", partial(session.player.step, 10**9)),
        action("Faster", "]", lambda: session.player.clock.adjust_speed(1), starts_group=True),
        action("Slower", "[", lambda: session.player.clock.adjust_speed(-1)),
        action("Loop", "L", toggle_looping, is_checked=lambda: session.player.clock.is_looping),
    ]


def _create_action_factory(app: GuiContext, menu: MenuName) -> partial[Action]:
    return partial(Action, menu, is_enabled=lambda: app.session.scenario)


def request_screenshot(app: GuiContext) -> None:
    """Capture the window after the menu has closed and before the dialog opens."""

    def capture_window() -> None:
        rgb = app.texture_renderer.read_window()
        app.path_dialog.show_dialog(
            "Save screenshot", lambda path: save_image(path, rgb), "screenshot.png"
        )

    def save_image(path: Path, rgb: np.ndarray) -> None:
        app.session.start_job(
            f"Saving {path}", lambda _: _write_screenshot(path, rgb), app.session.notifier.show_info
        )

    app.post_draw_callbacks.append(lambda: app.post_draw_callbacks.append(capture_window))


def _write_screenshot(path: Path, rgb: np.ndarray) -> str:
    import cv2

    if not cv2.haveImageWriter(f"view{path.suffix}"):
        raise InputError(f"{path} has an unsupported image extension; use .png or .jpg")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())
    return f"Saved {path}"
