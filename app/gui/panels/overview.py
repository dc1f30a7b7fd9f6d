"""The Map and Sphere panels: the whole source frame, with camera footprints and targets."""

import math
from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.session import Session
from vptz.app.gui.model.view_geometry import get_zoomed_fov
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.draw_area import DrawArea, fit_rect, get_available_rect
from vptz.app.gui.widgets.textures import RenderTarget, to_device_pixels
from vptz.app.gui.widgets.theme import Colour
from vptz.app.minimap import (
    MAX_PATH_POINTS,
    create_map_image,
    get_footprint,
    get_target_path,
    map_to_direction,
    project_polylines,
    project_to_map,
    sample_polygon,
)
from vptz.core.geometry import Box, Camera, Target, compute_unit_vector
from vptz.core.video.frame_source import Frame

SLOW_FRAME_TIME, SLOW_REDRAW_PERIOD = 1 / 45, 4  # slower playback redraws every 4th frame
MAX_THUMBNAIL_WIDTH = 2048  # pixels

OBSERVER_DISTANCE = 3.2  # in sphere radii
WHOLE_SPHERE_FOV = 2.08 * math.degrees(math.asin(1 / OBSERVER_DISTANCE))
DEGREES_PER_DRAG = 180  # across the whole panel
SPHERE_TEXTURE_SCALE = 2.2  # thumbnail width in sphere widths; keeps the far side sharp
EQUATOR = np.array([compute_unit_vector(pan, 0) for pan in range(0, 361, 5)])


class OverviewTexture:
    def __init__(self, app: GuiContext, shader: str, phase: int) -> None:
        """`phase` staggers the redraws of several overviews during slow playback."""
        self._app, self._shader, self._phase = app, shader, phase
        self._thumbnail, self._render_target = RenderTarget(), RenderTarget()

    def draw_texture(self, area: DrawArea, texture_scale: float, **uniforms: np.ndarray) -> int:
        """Draw, and return the displayed frame index, which lags while a seek decodes.

        `texture_scale` is the width of the whole source frame, in widths of `area`.
        """
        session, render_target = self._app.session, self._render_target
        frame_index, frame = session.player.get_displayed_frame()
        if frame is None:
            return frame_index
        camera, size = _get_visible_cameras(session)[-1][0], to_device_pixels(*area.rect[2:])
        values = [value.tolist() for value in uniforms.values()]
        content_key = frame, session.projection, camera, size, values
        is_slow = session.player.is_running and imgui.get_io().delta_time > SLOW_FRAME_TIME
        skips_redraw = (
            is_slow
            and render_target.content_key
            and (imgui.get_frame_count() + self._phase) % SLOW_REDRAW_PERIOD
        )
        if not skips_redraw and render_target.content_key != content_key:
            self._update_thumbnail(frame, round(texture_scale * size[0]))
            common_uniforms = {
                "camera": _get_normalised_projection(camera),
                "is_flat": session.projection.is_flat,
            }
            self._app.texture_renderer.run_shader(
                render_target, size, self._shader, self._thumbnail, **uniforms | common_uniforms
            )
            render_target.content_key = content_key
        area.draw_image(render_target)
        return frame_index

    def _update_thumbnail(self, frame: Frame, width: int) -> None:
        projection, width = self._app.session.projection, min(width, MAX_THUMBNAIL_WIDTH)
        if projection.get_parameters():
            # Few distinct sizes, because each needs new remapping coordinates.
            height = 64 * max(round(width / 128), 1)
            size = 2 * height, height
        else:
            fraction = min(width / frame.size[0], 1)
            size = max(round(fraction * frame.size[0]), 1), max(round(fraction * frame.size[1]), 1)
        if self._thumbnail.content_key != (frame, projection, size):
            rgba = cv2.cvtColor(create_map_image(frame, projection, size), cv2.COLOR_RGB2RGBA)
            self._app.texture_renderer.upload_pixels(self._thumbnail, rgba)
            self._thumbnail.content_key = frame, projection, size


def _get_normalised_projection(camera: Camera) -> np.ndarray:
    """Return the matrix from world directions to view coordinates in [0, 1]."""
    return np.diag([1 / camera.width, 1 / camera.height, 1]) @ camera.matrix


def _iter_curves(app: GuiContext, frame_index: int) -> Iterator[tuple[np.ndarray, Colour, float]]:
    """Yield (world vectors, colour, line weight) for each curve to draw."""
    session = app.session
    assert session.scenario
    if session.sequence and session.show_ground_truth:
        yield get_target_path(session.sequence), theme.apply_alpha(theme.GROUND_TRUTH, 0.6), 1.0
    for sequence in session.scenario.sequences if session.show_ground_truth else ():
        if target := sequence.get_target(frame_index):
            is_selected = sequence is session.sequence
            colour = theme.GROUND_TRUTH if is_selected else theme.apply_alpha(theme.WHITE, 0.6)
            yield sample_polygon(target.corners, 4), colour, 1.5 if is_selected else 1.0
    for run in session.runs.visible if session.player.is_showing_runs else ():
        colour, view = theme.get_run_colour(run.slot), run.get_view_at(session.player.clock.time)
        steps = run.steps[: view.step_index + 1 : len(run.steps) // MAX_PATH_POINTS + 1]
        cameras_on_path = [
            run.episode.initial_state.camera,
            *(step.camera for step in steps),
            run.get_true_camera(session.player.clock.time),
        ]
        path = np.array([camera.axes[2] for camera in cameras_on_path])
        yield path, theme.apply_alpha(colour, 0.7), 1.0
        if view.box:
            yield sample_polygon(Target.from_box(view.camera, view.box).corners, 4), colour, 1.0
    if len(session.camera_trail) > 1 and not session.player.is_showing_runs:
        yield np.array(session.camera_trail), theme.apply_alpha(theme.WHITE, 0.45), 1.0
    for camera, colour in _get_visible_cameras(session):
        yield get_footprint(camera), colour, 1.5


def _get_visible_cameras(session: Session) -> list[tuple[Camera, Colour]]:
    """Return the displayed cameras and their colours, with the selected one last."""
    if not session.player.is_showing_runs:
        return [(session.camera, theme.WHITE)]
    runs = sorted(session.runs.visible, key=lambda run: run is session.runs.selected)
    return [
        (run.get_true_camera(session.player.clock.time), theme.get_run_colour(run.slot))
        for run in runs
    ]


def register_map_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Map", "top right", MapPanel(app).draw_panel))


class MapPanel:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._overview = OverviewTexture(app, "map.frag", phase=0)

    def draw_panel(self) -> None:
        session, projection = self.session, self.session.projection
        area = DrawArea(
            "map",
            fit_rect(
                get_available_rect(),
                projection.default_camera.width / projection.default_camera.height
                if projection.is_flat
                else 2,
            ),
        )
        from_plane = np.linalg.inv(
            _get_normalised_projection(projection.flat_camera or session.camera)
        )
        with area.clip_drawing():
            frame_index = self._overview.draw_texture(area, 1, from_plane=from_plane)
            for vectors, colour, weight in _iter_curves(self.app, frame_index):
                for line in project_polylines(vectors, projection):
                    area.draw_polyline(line, colour, weight)
            camera = session.camera
            centre = project_to_map(np.array([camera.axes[2]]), projection)[0]
            if np.isfinite(centre).all() and (
                session.player.manual_run or not session.player.is_showing_runs
            ):
                area.draw_crosshair(tuple(centre), theme.WHITE, 0.4)
            if area.is_hovered:
                pan, tilt = map_to_direction(*area.mouse, projection)
                area.draw_caption((1, 1), f"{pan:z.0f}°, {tilt:z.0f}°")
        if area.is_held or area.is_pressed:
            session.move_camera(map_to_direction(*area.mouse, projection))
        elif area.wheel:
            session.move_camera((camera.pan, camera.tilt, get_zoomed_fov(camera.fov, area.wheel)))


def register_sphere_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Sphere", "right", SpherePanel(app).draw_panel))


class SpherePanel:
    """Draws only the far hemisphere, seen from inside as the camera sees it."""

    def __init__(self, app: GuiContext) -> None:
        self.app = app
        self._overview = OverviewTexture(app, "globe.frag", phase=2)
        self._frame_cache: object = None
        self.pan, self.tilt, self.zoom = 0.0, -22.0, 1.0

    def draw_panel(self) -> None:
        session, bounds = self.app.session, get_available_rect()
        if session.player.frame_cache is not self._frame_cache:
            self._frame_cache, self.pan = session.player.frame_cache, session.camera.pan + 35
        rect = fit_rect(bounds, min(max(bounds.w / bounds.h, 1 / self.zoom), self.zoom))
        area = DrawArea("sphere", rect, Box(0, 0, rect.w, rect.h))
        self._handle_orbit_input(area)
        half_height = (
            math.tan(math.radians(WHOLE_SPHERE_FOV) / 2) / self.zoom * rect.h / min(rect[2:])
        )
        fov = 2 * math.degrees(math.atan(half_height))
        self._observer = Camera(self.pan, self.tilt, fov, int(rect.w), int(rect.h))
        self._eye_position = -OBSERVER_DISTANCE * np.array(self._observer.axes[2])
        rays, projection = (
            np.linalg.inv(_get_normalised_projection(self._observer)),
            session.projection,
        )
        texture_scale = (
            SPHERE_TEXTURE_SCALE
            * self.zoom
            * (projection.default_camera.hfov / 180 if projection.is_flat else 1)
        )
        with area.clip_drawing():
            frame_index = self._overview.draw_texture(
                area,
                texture_scale,
                eye=self._eye_position,
                rays=rays,
                plane=_get_normalised_projection(projection.flat_camera or session.camera),
            )
            area.draw_polyline(self._project_points(EQUATOR), theme.apply_alpha(theme.WHITE, 0.25))
            for vectors, colour, weight in _iter_curves(self.app, frame_index):
                unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
                area.draw_polyline(self._project_points(unit_vectors), colour, weight)
            for camera, colour in _get_visible_cameras(session):
                self._draw_frustum(area, camera, colour)

    def _handle_orbit_input(self, area: DrawArea) -> None:
        if area.is_dragged:
            right, down = (
                np.subtract(area.mouse, area.previous_mouse) * DEGREES_PER_DRAG / area.rect.w
            )
            self.pan += right
            self.tilt = min(max(self.tilt - down, -89), 89)
        self.zoom = min(max(self.zoom * 1.1**area.wheel, 1), 4)

    def _draw_frustum(self, area: DrawArea, camera: Camera, colour: Colour) -> None:
        footprint = self._project_points(get_footprint(camera))
        apex = self._observer.centre
        corners = footprint[:: (len(footprint) - 1) // 4]
        for start, end in pairwise(corners):
            a, b, c = (area.to_screen(*point) for point in (apex, start, end))
            area.draw_list.add_triangle_filled(a, b, c, theme.pack_colour(colour, 0.09))
            area.draw_polyline([apex, start], theme.apply_alpha(colour, 0.9))
        area.draw_dot(apex, colour, 0.28)

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        pixels = (points - self._eye_position) @ self._observer.matrix.T
        return pixels[:, :2] / pixels[:, 2:]
