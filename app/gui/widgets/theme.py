"""Colours, fonts and sizes."""

from imgui_bundle import hello_imgui, imgui, implot
from imgui_bundle import icons_fontawesome_6 as icons

__all__ = ["icons"]

Colour = tuple[float, float, float, float]


def _parse_rgb(rgb: int) -> Colour:
    return (rgb >> 16) / 255, (rgb >> 8 & 255) / 255, (rgb & 255) / 255, 1.0


BACKGROUND, PANEL, FIELD, HOVERED = map(_parse_rgb, (0x101216, 0x1A1D23, 0x2A2F38, 0x39404D))
TEXT, MUTED, WHITE, BLACK = map(_parse_rgb, (0xE4E7EC, 0x8F98A6, 0xFFFFFF, 0x000000))
ACCENT, ACCENT_HOVERED, ACCENT_TEXT = map(_parse_rgb, (0x2F6FDB, 0x4585F0, 0x7DB1FF))
GROUND_TRUTH, WARNING, ERROR = map(_parse_rgb, (0x3DDC84, 0xFFC145, 0xFF6B6B))
DELAY_COLOURS = {
    "processing": _parse_rgb(0xC4A7FF),
    **dict.fromkeys(("communication", "video"), _parse_rgb(0x7186AD)),
    **dict.fromkeys(("motion", "command"), _parse_rgb(0x5EEAD4)),
}
_RUN_COLOURS = [
    _parse_rgb(rgb)
    for rgb in (0xFF9F1C, 0x38BDF8, 0xFDE047, 0xF472D0, 0xA78BFA, 0xFB7185, 0x2DD4BF, 0xD6B58C)
]
# Distinct from each other, from the ground truth and from the first two runs.
LAYER_COLOURS = [
    _parse_rgb(rgb)
    for rgb in (0xE645F5, 0x7DFFF0, 0xFF3B3B, 0x5B5BFF, 0xFFFFFF, 0xFFF23D, 0xFFB3C7, 0x9BB81F)
]
FONT_SIZE = 14.5

_fonts: dict[str, imgui.ImFont] = {}


def em(count: float = 1.0) -> float:
    """Return `count` font heights in pixels, so that sizes scale with the display."""
    return imgui.get_font_size() * count


def get_run_colour(slot: int) -> Colour:
    return _RUN_COLOURS[slot % len(_RUN_COLOURS)]


def apply_alpha(colour: Colour, alpha: float) -> Colour:
    return *colour[:3], alpha


def pack_colour(colour: Colour, alpha: float = 1.0) -> int:
    """Return the 32-bit colour that imgui draw lists take."""
    return imgui.color_convert_float4_to_u32((*colour[:3], colour[3] * alpha))


def get_code_font() -> imgui.ImFont:
    return _fonts["code"]


def load_fonts() -> None:
    hello_imgui.load_font("fonts/Roboto/Roboto-Regular.ttf", FONT_SIZE)
    merge_params = hello_imgui.FontLoadingParams(merge_to_last_font=True)
    hello_imgui.load_font("fonts/Font_Awesome_6_Free-Solid-900.otf", FONT_SIZE * 0.85, merge_params)
    _fonts["code"] = hello_imgui.load_font("fonts/Inconsolata-Medium.ttf", FONT_SIZE)


def apply_style() -> None:
    style, dpi_scale = imgui.get_style(), hello_imgui.dpi_window_size_factor()
    style.window_padding = imgui.ImVec2(8 * dpi_scale, 6 * dpi_scale)
    style.frame_padding = imgui.ImVec2(6 * dpi_scale, 3 * dpi_scale)
    style.item_spacing = imgui.ImVec2(6 * dpi_scale, 4 * dpi_scale)
    style.frame_rounding = style.grab_rounding = style.tab_rounding = 3 * dpi_scale
    style.window_rounding = style.popup_rounding = style.child_rounding = 4 * dpi_scale
    style.scrollbar_size, style.docking_separator_size = 10 * dpi_scale, 3 * dpi_scale
    style.frame_border_size = style.window_border_size = 0
    style.separator_text_border_size = 1
    style.separator_text_padding = imgui.ImVec2(0, 3 * dpi_scale)
    style.window_menu_button_position = imgui.Dir.none
    style.docking_node_has_close_button = False
    style.tab_close_button_min_width_selected = 0  # show it only on hover
    style_names_by_colour = {
        TEXT: "text",
        MUTED: "text_disabled",
        PANEL: "window_bg tab_selected tab_dimmed_selected",
        _parse_rgb(0x22262E): "popup_bg",
        BACKGROUND: "title_bg title_bg_active menu_bar_bg tab tab_dimmed border",
        FIELD: "frame_bg button table_header_bg table_border_light table_border_strong",
        HOVERED: "frame_bg_hovered frame_bg_active button_hovered header_hovered tab_hovered "
        "scrollbar_grab separator",
        _parse_rgb(0x27436F): "header header_active",
        ACCENT: "button_active slider_grab plot_histogram tab_selected_overline separator_hovered",
        ACCENT_TEXT: "check_mark slider_grab_active",
        apply_alpha(
            BLACK, 0.0
        ): "child_bg docking_empty_bg scrollbar_bg tab_dimmed_selected_overline",
        apply_alpha(BLACK, 0.55): "modal_window_dim_bg",
    }
    for colour, names in style_names_by_colour.items():
        for name in names.split():
            style.set_color_(imgui.Col_[name], colour)
    plot_style = implot.get_style()
    plot_style.plot_padding = imgui.ImVec2(2 * dpi_scale, 4 * dpi_scale)
    for element in (implot.Col_.frame_bg, implot.Col_.plot_bg, implot.Col_.plot_border):
        plot_style.set_color_(element, apply_alpha(BLACK, 0.0))
    plot_style.set_color_(implot.Col_.axis_text, MUTED)
