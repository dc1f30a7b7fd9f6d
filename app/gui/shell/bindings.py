"""Bind actions to keyboard shortcuts and to buttons."""

from collections.abc import Callable
from functools import cache, partial

from imgui_bundle import imgui

from vptz.app.gui.shell.context import Action, GuiContext
from vptz.app.gui.widgets import controls
from vptz.app.gui.widgets.theme import em

_IMGUI_KEY_NAMES = {
    "Ctrl": "mod_ctrl",  # imgui makes this Cmd on macOS
    "Shift": "mod_shift",
    "Alt": "mod_alt",
    "Left": "left_arrow",
    "Right": "right_arrow",
    "Up": "up_arrow",
    "Down": "down_arrow",
    "PageUp": "page_up",
    "PageDown": "page_down",
    "Esc": "escape",
    "=": "equal",
    "-": "minus",
    ".": "period",
    ",": "comma",
    "/": "slash",
    "[": "left_bracket",
    "]": "right_bracket",
} | {digit: f"_{digit}" for digit in "0123456789"}
_MODIFIERS = imgui.Key.mod_ctrl, imgui.Key.mod_shift, imgui.Key.mod_alt


@cache
def parse_shortcut(keys: str) -> tuple[imgui.Key, int]:
    """Return the imgui key and the modifier mask of a shortcut such as "Ctrl+S"."""
    *modifiers, key = (
        imgui.Key[_IMGUI_KEY_NAMES.get(name, name.lower())] for name in keys.split("+")
    )
    return key, sum(modifier.value for modifier in modifiers)


def format_shortcut(keys: str) -> str:
    return keys.replace("Ctrl", "Cmd") if imgui.get_io().config_mac_osx_behaviors else keys


def is_keyboard_captured() -> bool:
    """Return whether a text field, a menu or a dialog has the keyboard."""
    return imgui.get_io().want_text_input or imgui.is_popup_open("", imgui.PopupFlags_.any_popup)


def dispatch_shortcuts(app: GuiContext) -> None:
    """Perform the first enabled action whose shortcut was pressed."""
    if is_keyboard_captured():
        if imgui.is_key_pressed(imgui.Key.escape):
            imgui.internal.close_popups_except_modals()
        return
    imgui.shortcut(imgui.Key.tab, imgui.InputFlags_.route_global)  # else Tab focuses a field
    # In a slow frame, a modifier can be released before its key press is processed.
    released_modifiers = sum(key.value for key in _MODIFIERS if imgui.is_key_released(key))
    held_modifiers = imgui.get_io().key_mods | released_modifiers
    for action in app.actions:
        if action.keys:
            key, modifiers = parse_shortcut(action.keys)
            is_pressed = held_modifiers == modifiers and imgui.is_key_pressed(
                key, action.is_repeatable
            )
            if is_pressed and action.is_enabled():
                app.run_action(action)
                return


def dispatch_mouse_button(_window: object, button: int, is_down: int, _modifiers: int) -> None:
    """Forward a GLFW button event to imgui, delaying a press by one frame.

    imgui misses a press in the frame in which the pointer arrives. It processes one transition
    per key and frame, so queueing a press and release of an unused key delays the button.
    """
    io = imgui.get_io()
    if is_down and has_pending_input():
        io.add_key_event(imgui.Key.f24, True)
        io.add_key_event(imgui.Key.f24, False)
    if button < imgui.MouseButton_.count:
        io.add_mouse_button_event(button, bool(is_down))


def has_pending_input() -> bool:
    context = imgui.get_current_context()
    return context is not None and context.input_events_queue.size() > 0


def is_repeating_key_down(app: GuiContext) -> bool:
    """imgui generates key repeats only while frames are drawn."""
    return any(
        imgui.is_key_down(parse_shortcut(a.keys)[0])
        for a in app.actions
        if a.is_repeatable and a.keys
    )


def draw_icon_buttons(app: GuiContext, actions: dict[str, str], primary: str = "") -> None:
    """`actions` maps action labels to icons. The cursor stays on the same line."""
    for label, icon in actions.items():
        action = app.get_action(label)
        is_highlighted = bool(action.is_enabled()) and (action.is_checked() or label == primary)
        button = controls.draw_primary_button if is_highlighted else controls.draw_button
        _draw_action_widget(
            app, action, partial(button, f"{icon}###{label}", em(controls.ICON_WIDTH))
        )
        imgui.same_line(spacing=em(0.2))


def draw_button_row(app: GuiContext, actions: dict[str, str], primary: str = "") -> None:
    """`actions` maps action labels to button texts. The buttons share the panel's width."""
    spacing = imgui.get_style().item_spacing.x
    width = (imgui.get_content_region_avail().x + spacing) / len(actions) - spacing
    for index, (label, text) in enumerate(actions.items()):
        action = app.get_action(label)
        if index:
            imgui.same_line()
        button = (
            controls.draw_primary_button
            if label == primary and action.is_enabled()
            else controls.draw_button
        )
        _draw_action_widget(app, action, partial(button, text, width))


def draw_action_checkbox(app: GuiContext, label: str) -> None:
    action = app.get_action(label)
    _draw_action_widget(app, action, lambda: imgui.checkbox(label, action.is_checked())[0])


def _draw_action_widget(app: GuiContext, action: Action, widget: Callable[[], bool]) -> None:
    imgui.begin_disabled(not action.is_enabled())
    clicked = widget()
    imgui.end_disabled()
    controls.set_tooltip(
        f"{action.label}  ({format_shortcut(action.keys)})\n{action.tooltip_text}".strip()
    )
    if clicked:
        app.run_action(action)
