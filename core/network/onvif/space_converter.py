"""Converts between degrees and the spaces that a real camera advertises."""

import math
from xml.etree.ElementTree import Element

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError, validate_finite
from vptz.core.camera.profile import CameraProfile
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.network.onvif import spaces
from vptz.core.network.onvif.camera_description import CameraDescription
from vptz.core.network.onvif.soap import (
    Xml,
    find_element,
    format_element,
    format_fields,
    join_xml,
    parse_number,
)
from vptz.core.network.onvif.spaces import UNSIGNED_RANGE, Space, clamp_value, map_range


class SpaceConverter:
    """A generic space's range corresponds to the profile's limits or maximum speed.

    Zoom is omitted for a camera that has no zoom space.
    """

    def __init__(
        self, description: CameraDescription, profile: CameraProfile, address: str
    ) -> None:
        self._description, self._profile, self._address = description, profile, address

    def _require_space(self, generic: Space) -> Space:
        if space := self._description.select_space(generic):
            return space
        raise DeviceError(f"{self._address}: the camera has no {generic.element}")

    def parse_position(self, status: Element | None) -> tuple[float, float, float]:
        pan_tilt, zoom = (find_element(status, f"Position/{name}") for name in ("PanTilt", "Zoom"))
        attributes = {} if pan_tilt is None else pan_tilt.attrib
        x, y = parse_number(attributes.get("x")), parse_number(attributes.get("y"))
        if x is None or y is None:
            raise DeviceError(f"{self._address}: GetStatus reports no pan and tilt position")
        space = self._find_reported_space(attributes, spaces.PAN_TILT_POSITION)
        if not _is_in_degrees(space):
            x = map_range(x, space.ranges[0], spaces.get_pan_limits(self._profile))
            y = map_range(y, space.ranges[1], self._profile.tilt_limits)
        attributes = {} if zoom is None else zoom.attrib
        zoom_range = self._find_reported_space(attributes, spaces.ZOOM_POSITION).ranges[0]
        z = parse_number(attributes.get("x"))
        pan = self._profile.to_axis_angle(wrap_pan(x))
        return pan, y, 0.0 if z is None else map_range(z, zoom_range, UNSIGNED_RANGE)

    def _find_reported_space(self, attributes: dict[str, str], generic: Space) -> Space:
        for space in self._description.advertised_spaces:
            if (space.element, space.uri) == (generic.element, attributes.get("space")):
                return space
        return self._description.select_space(generic) or generic

    def format_move(self, target: AxisPositions, speed: AxisRates) -> Xml | None:
        validate_finite(*target, *speed)
        profile, position, speeds = self._profile, [], []
        if target.pan is not None and target.tilt is not None:
            space = self._require_space(spaces.PAN_TILT_POSITION)
            camera = profile.clamp_pose(Camera(), (target.pan, target.tilt))
            x, y = profile.to_axis_angle(camera.pan), camera.tilt
            if not _is_in_degrees(space):
                x = map_range(x, spaces.get_pan_limits(profile), space.ranges[0])
                y = map_range(y, profile.tilt_limits, space.ranges[1])
            elif x < space.ranges[0][0] and x + 360 <= space.ranges[0][1]:
                x += 360
            position.append(format_element("tt:PanTilt", x=x, y=y, space=space.uri))
            if speed_space := self._description.select_space(spaces.PAN_TILT_SPEED):
                x = _scale_rate(
                    abs(speed.pan or profile.pan_speed), profile.pan_speed, speed_space, 0
                )
                y = _scale_rate(
                    abs(speed.tilt or profile.tilt_speed), profile.tilt_speed, speed_space, 0
                )
                speeds.append(format_element("tt:PanTilt", x=x, y=y, space=speed_space.uri))
        zoom_space = self._description.select_space(spaces.ZOOM_POSITION)
        if target.zoom is not None and zoom_space:
            x = map_range(target.zoom, UNSIGNED_RANGE, zoom_space.ranges[0])
            position.append(format_element("tt:Zoom", x=x, space=zoom_space.uri))
            if zoom_space := self._description.select_space(spaces.ZOOM_SPEED):
                x = _scale_rate(abs(speed.zoom or 1), 1, zoom_space, 0)
                speeds.append(format_element("tt:Zoom", x=x, space=zoom_space.uri))
        if not position:
            return None
        return format_fields("tptz", Position=join_xml(position), Speed=join_xml(speeds) or None)

    def format_velocity(self, rates: AxisRates) -> Xml:
        validate_finite(*rates)
        elements = []
        if rates.pan is not None and rates.tilt is not None:
            space = self._require_space(spaces.PAN_TILT_VELOCITY)
            x = _scale_rate(rates.pan, self._profile.pan_speed, space, 0)
            y = _scale_rate(rates.tilt, self._profile.tilt_speed, space, 1)
            elements.append(format_element("tt:PanTilt", x=x, y=y, space=space.uri))
        zoom_space = self._description.select_space(spaces.ZOOM_VELOCITY)
        if rates.zoom is not None and zoom_space:
            x = _scale_rate(rates.zoom, 1, zoom_space, 0)
            elements.append(format_element("tt:Zoom", x=x, space=zoom_space.uri))
        return join_xml(elements)


def _is_in_degrees(space: Space) -> bool:
    return space.uri.endswith("Degrees")


def _scale_rate(rate: float, max_rate: float, space: Space, axis_index: int) -> float:
    low, high = space.ranges[axis_index]
    if not _is_in_degrees(space):
        fraction = rate / max_rate if abs(rate) < max_rate else math.copysign(1, rate)
        rate = fraction * (high if rate > 0 else -low)
    return clamp_value(rate, (low, high))
