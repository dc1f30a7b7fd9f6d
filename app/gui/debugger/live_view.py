"""The view of a streaming camera at the clock's time, before the video latency."""

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.view_canvas import ViewCanvas, format_pose, handle_camera_input
from vptz.core.geometry import Box
from vptz.core.interfaces import ViewRequest
from vptz.core.metrics import METRICS

# (metric, label, unit symbol)
MOTION_METRICS = (
    (METRICS["framing_error_deg"], "framing error", "°"),
    (METRICS["rms_acceleration"], "RMS accel.", "°/s²"),
)


def draw_live_view(app: GuiContext, run: DebugRun, render_target: RenderTarget, rect: Box) -> None:
    session, player = app.session, app.session.player
    request = run.get_live_request(player.clock.time)
    if render_target.content_key != request:
        with session.notifier.report_errors():
            if (rgba := player.scheduler.render_view(player.renderer, run, request)) is not None:
                app.texture_renderer.upload_pixels(render_target, rgba)
                render_target.content_key = request
    displayed: ViewRequest = render_target.content_key or request  # overlays must match the image
    canvas = ViewCanvas(f"live {run.letter}", rect, displayed.camera, displayed.frame)
    with canvas.clip_drawing():
        canvas.draw_image(render_target)
        target = run.episode.sequence.get_target(canvas.frame)
        if box := session.show_ground_truth and target and target.project_box(canvas.camera):
            canvas.draw_box(box, theme.GROUND_TRUTH)
        canvas.draw_crosshair(canvas.camera.centre, theme.apply_alpha(theme.WHITE, 0.7))
        _draw_captions(canvas, run)
    if run is player.manual_run:
        handle_camera_input(session, canvas)
    elif canvas.is_pressed and run is not session.runs.selected:
        app.debugger.select_run(run)


def _draw_captions(canvas: ViewCanvas, run: DebugRun) -> None:
    assert run.motion
    canvas.draw_caption((0, 0), f"{run.letter}  camera now", theme.get_run_colour(run.slot))
    canvas.draw_caption((1, 0), f"frame {canvas.frame}")
    values = run.motion.compute_metrics(run.episode.get_frame_time(canvas.frame))
    cells = (
        f"{label} {controls.format_metric(metric, value)}{unit}"
        for metric, label, unit in MOTION_METRICS
        if (value := values[metric.name]) is not None
    )
    canvas.draw_caption((0, 1), format_pose(canvas.camera), row=1)
    if text := "  ".join(cells):
        canvas.draw_caption((0, 1), f"mean: {text}")
