"""The default docking layout, and panel visibility."""

from functools import partial

from imgui_bundle import hello_imgui, imgui

from vptz.app.gui.shell.context import GuiContext, Panel, handle_draw_errors

CENTRE_DOCK = "MainDockSpace"
LAYOUT_SETUP_FRAMES = 3  # GUI frames until the docks exist
# (parent dock, new dock, side, fraction of the parent)
DOCK_SPLITS = [
    (CENTRE_DOCK, "left", imgui.Dir.left, 0.21),
    ("left", "top left", imgui.Dir.up, 0.29),
    (CENTRE_DOCK, "right", imgui.Dir.right, 0.36),
    ("right", "top right", imgui.Dir.up, 0.31),
    ("right", "bottom right", imgui.Dir.down, 0.48),
    (CENTRE_DOCK, "bottom", imgui.Dir.down, 0.28),
]


def create_docking_params(app: GuiContext) -> hello_imgui.DockingParams:
    params = hello_imgui.DockingParams()
    params.main_dock_space_node_flags = imgui.DockNodeFlags_.none
    params.docking_splits = [hello_imgui.DockingSplit(*split) for split in DOCK_SPLITS]
    params.dockable_windows = [_create_panel_window(app, panel) for panel in app.panels]
    return params


def get_panel_window(title: str) -> hello_imgui.DockableWindow:
    return hello_imgui.get_runner_params().docking_params.dockable_window_of_name(title)


def show_pending_panel(app: GuiContext) -> None:
    """Show one panel per GUI frame, because only one window can take the focus."""
    if app.session.pending_panels and imgui.get_frame_count() > LAYOUT_SETUP_FRAMES:
        window = get_panel_window(app.session.pending_panels.pop(0))
        window.is_visible = window.focus_window_at_next_frame = True


def scale_docks(app: GuiContext, x_scale: float, y_scale: float) -> None:
    """Scale all docks with the window. By default imgui resizes only the central one."""
    nodes = {}
    for panel in app.panels:
        window = imgui.internal.find_window_by_name(panel.title)
        node = window.dock_node if window else None
        while node and node.parent_node:
            nodes[node.id_], node = node, node.parent_node
    for node in nodes.values():
        node.size_ref = imgui.ImVec2(node.size_ref.x * x_scale, node.size_ref.y * y_scale)


def restore_layout(app: GuiContext) -> None:
    hello_imgui.get_runner_params().docking_params.layout_reset = True
    for panel in app.panels:
        get_panel_window(panel.title).is_visible = panel.visible
        panel.is_in_front = False
    show_first_tabs(app)


def show_first_tabs(app: GuiContext) -> None:
    first_titles = {panel.dock: panel.title for panel in reversed(app.panels) if panel.visible}
    app.session.pending_panels[:0] = first_titles.values()


def _create_panel_window(app: GuiContext, panel: Panel) -> hello_imgui.DockableWindow:
    window = hello_imgui.DockableWindow()
    window.label = panel.title
    window.dock_space_name = CENTRE_DOCK if panel.dock == "centre" else panel.dock
    window.gui_function = partial(_draw_panel, app, panel)
    window.is_visible = panel.visible
    window.imgui_window_flags = imgui.WindowFlags_.no_focus_on_appearing
    window.call_begin_end = False
    return window


def _draw_panel(app: GuiContext, panel: Panel) -> None:
    """Tabs omit the close button to stay narrow. The View menu hides panels."""
    centre_panels = [other for other in app.panels if other.dock == "centre" and other.is_in_front]
    is_covered = centre_panels and all(other.is_maximised for other in centre_panels)
    if is_covered and panel.dock != "centre":
        return  # imgui collapses a dock whose windows are not submitted
    window = get_panel_window(panel.title)
    if window.focus_window_at_next_frame:
        window.focus_window_at_next_frame = False
        imgui.set_next_window_focus()
    if panel.dock == "centre":
        window_class = imgui.WindowClass()
        window_class.dock_node_flags_override_set = imgui.DockNodeFlags_.auto_hide_tab_bar
        imgui.set_next_window_class(window_class)
    panel.is_in_front = imgui.begin(panel.title, None, window.imgui_window_flags)[0]
    if panel.is_in_front:
        with handle_draw_errors(app):
            if app.session.scenario or not panel.requires_scenario:
                panel.draw_panel()
    # The window is cleared to the panel colour. A second fill halves software OpenGL's frame rate.
    is_floating = imgui.internal.get_current_window_read().root_window_dock_tree.name != CENTRE_DOCK
    flags = imgui.WindowFlags_
    window.imgui_window_flags = flags.no_focus_on_appearing | (
        0 if is_floating else flags.no_background
    )
    imgui.end()
