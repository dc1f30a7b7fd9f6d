"""Small imgui controls shared by all panels."""

import math
from collections.abc import Sequence

from imgui_bundle import imgui

from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.theme import Colour, em
from vptz.core.metrics import Metric

LABEL_WIDTH, ICON_WIDTH = 7.4, 1.9  # em


def escape_label(text: str) -> str:
    """Escape user text for use as a label: imgui hides everything after ##."""
    return text.replace("#", "#\N{ZERO WIDTH SPACE}")


def draw_text(colour: Colour, text: str, wrap: bool = False) -> None:
    imgui.push_style_color(imgui.Col_.text, colour)
    (imgui.text_wrapped if wrap else imgui.text)(text)
    imgui.pop_style_color()


def draw_hint(text: str) -> None:
    draw_text(theme.MUTED, text, wrap=True)


def draw_heading(text: str) -> None:
    imgui.push_style_color(imgui.Col_.text, theme.MUTED)
    imgui.separator_text(text)
    imgui.pop_style_color()


def set_tooltip(text: str) -> None:
    """Attach a tooltip to the previous item."""
    if text and imgui.begin_item_tooltip():
        imgui.push_text_wrap_pos(em(28))
        imgui.text(text)
        imgui.pop_text_wrap_pos()
        imgui.end_tooltip()


def draw_field_label(label: str, tooltip_text: str = "") -> str:
    """Draw a label to the left of the next widget, and return that widget's ID."""
    imgui.align_text_to_frame_padding()
    left = imgui.get_cursor_pos_x()
    imgui.text(label)
    set_tooltip(tooltip_text)
    imgui.same_line()
    imgui.set_cursor_pos_x(max(imgui.get_cursor_pos_x(), left + em(LABEL_WIDTH)))
    imgui.set_next_item_width(-1)
    return f"##{label}"


def draw_combo(label: str, current: str, options: Sequence[str]) -> str | None:
    """Draw a drop-down list. Return the option selected in this frame, if any."""
    selected = None
    if imgui.begin_combo(label, current, imgui.ComboFlags_.height_large):
        for option in options:
            if imgui.selectable(escape_label(option), option == current)[0]:
                selected = option
        imgui.end_combo()
    return selected


def draw_number_input(label: str, value: float, number_format: str) -> float | None:
    """Draw a number field. Return its value when editing ends, otherwise None."""
    flags = imgui.InputTextFlags_.auto_select_all
    _, entered_value = imgui.input_double(label, value, format=number_format, flags=flags)
    return (
        entered_value
        if imgui.is_item_deactivated_after_edit() and math.isfinite(entered_value)
        else None
    )


def draw_button(label: str, width: float) -> bool:
    return imgui.button(label, (width, 0))


def draw_primary_button(label: str, width: float = 0.0) -> bool:
    imgui.push_style_color(imgui.Col_.button, theme.ACCENT)
    imgui.push_style_color(imgui.Col_.button_hovered, theme.ACCENT_HOVERED)
    clicked = draw_button(label, width)
    imgui.pop_style_color(2)
    return clicked


def draw_icon_button(icon: str, name: str) -> bool:
    clicked = draw_button(f"{icon}###{name}", em(ICON_WIDTH))
    set_tooltip(name)
    return clicked


def draw_toggle_chip(label: str, is_on: bool, colour: Colour) -> bool:
    """Draw a toggle button with a colour dot. Return whether it was clicked."""
    imgui.push_style_color(imgui.Col_.text, theme.TEXT if is_on else theme.MUTED)
    imgui.push_style_color(imgui.Col_.button, theme.apply_alpha(theme.FIELD, float(is_on)))
    imgui.push_style_var(imgui.StyleVar_.button_text_align, (1, 0.5))
    clicked = imgui.button(
        f"{escape_label(label)}##chip", (imgui.calc_text_size(label).x + em(1.8), 0)
    )
    imgui.pop_style_var()
    imgui.pop_style_color(2)
    dot_centre = imgui.get_item_rect_min() + imgui.ImVec2(em(0.7), imgui.get_frame_height() / 2)
    draw_list = imgui.get_window_draw_list()
    (draw_list.add_circle_filled if is_on else draw_list.add_circle)(
        dot_centre, em(0.28), theme.pack_colour(colour)
    )
    return clicked


def begin_dialog(title: str, closable: bool = True) -> bool:
    """Begin a centred modal popup. If this returns True, call `imgui.end_popup`."""
    imgui.set_next_window_pos(
        imgui.get_main_viewport().get_center(), imgui.Cond_.always, (0.5, 0.5)
    )
    flags = imgui.WindowFlags_.always_auto_resize | imgui.WindowFlags_.no_saved_settings
    return imgui.begin_popup_modal(title, closable or None, flags)[0]


def format_metric(metric: Metric, value: float | None) -> str:
    """Format a missing value as a dash, never as 0."""
    return "–" if value is None else format(value, metric.number_format)


def format_metric_title(metric: Metric) -> str:
    return f"{metric.short_label} ({metric.unit})" if metric.unit else metric.short_label
