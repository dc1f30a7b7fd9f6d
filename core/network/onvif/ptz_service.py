"""The operations of ONVIF's PTZ service that read the position, move, and manage presets."""

import math
import time
from functools import partial

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceStatus, convert_zoom_to_fov
from vptz.core.geometry import Camera
from vptz.core.network.onvif import spaces
from vptz.core.network.onvif.operations import Command, Handler, OperationRequest
from vptz.core.network.onvif.ptz_description import DEFAULT_TIMEOUT, MAX_TIMEOUT, list_spaces
from vptz.core.network.onvif.soap import (
    SoapError,
    Xml,
    find_element,
    find_text,
    format_element,
    format_fields,
    join_xml,
    parse_duration,
    parse_number,
)
from vptz.core.network.onvif.spaces import SIGNED_RANGE, Space, get_pan_limits, map_range
from vptz.core.network.onvif.ws_security import format_timestamp
from vptz.core.network.server_context import MAX_PRESETS, Preset, ServerContext

MAX_PRESET_NAME_LENGTH = 64
_PRESET_TOKENS = [str(number) for number in range(MAX_PRESETS)]
_BOOLEANS = {"": None, "true": True, "1": True, "false": False, "0": False}


def get_status(request: OperationRequest) -> Xml:
    request.require_profile()
    context = request.context
    status = context.device.get_status()
    fields = {
        "Position": _format_position(context, status),
        "MoveStatus": {
            "PanTilt": _format_move_status(context, status.is_pan_tilt_moving),
            "Zoom": _format_move_status(context, status.is_zoom_moving),
        },
        "UtcTime": format_timestamp(time.time()),
    }
    return format_fields("tptz", PTZStatus=fields)


def move_absolute(request: OperationRequest) -> Command:
    x, y, zoom = _read_move(request, "Position", spaces.PAN_TILT_POSITION, spaces.ZOOM_POSITION)
    profile = request.context.device.profile
    target = AxisPositions(zoom=zoom)
    if x is not None and y is not None:
        pan = map_range(x, SIGNED_RANGE, get_pan_limits(profile))
        tilt = map_range(y * _get_tilt_sign(request.context), SIGNED_RANGE, profile.tilt_limits)
        target = AxisPositions(pan, tilt, zoom)
    return _create_move_command(request, target, _format_arguments(x=x, y=y, zoom=zoom))


def move_relative(request: OperationRequest) -> Command:
    x, y, zoom = _read_move(
        request, "Translation", spaces.PAN_TILT_TRANSLATION, spaces.ZOOM_TRANSLATION
    )
    context = request.context
    profile, status = context.device.profile, context.device.get_status()
    arguments = _format_arguments(x=x, y=y, zoom=zoom)
    pan = tilt = None
    if x is not None and y is not None:
        y *= _get_tilt_sign(context)
        if _get_space_uri(request, "Translation/PanTilt") == spaces.FOV_TRANSLATION.uri:
            fov = convert_zoom_to_fov(profile, status.zoom)
            camera = Camera(status.pan, status.tilt, fov, *context.size)
            pan, tilt = camera.to_direction((1 + x) * camera.width / 2, (1 - y) * camera.height / 2)
            arguments += " space=fov"
        else:
            left, right = get_pan_limits(profile)
            pan = profile.to_axis_angle(status.pan) + x * (right - left) / 2
            pan = spaces.clamp_value(pan, profile.pan_limits) if profile.pan_limits else pan
            tilt = status.tilt + y * (profile.tilt_limits[1] - profile.tilt_limits[0]) / 2
    target = AxisPositions(pan, tilt, None if zoom is None else status.zoom + zoom)
    return _create_move_command(request, target, arguments)


def move_continuous(request: OperationRequest) -> Command:
    x, y, zoom = _read_move(request, "Velocity", spaces.PAN_TILT_VELOCITY, spaces.ZOOM_VELOCITY)
    context = request.context
    timeout = parse_duration(find_text(request.element, "Timeout") or "PT0S")
    if timeout is None or timeout > MAX_TIMEOUT:
        reason = f"Timeout must be a duration of at most {MAX_TIMEOUT:g} s, such as PT1.5S"
        raise SoapError(reason, "InvalidArgVal", "TimeoutNotSupported")
    rates = _convert_rates(context, x, None if y is None else y * _get_tilt_sign(context), zoom)
    duration = None if "timeout-ignored" in context.quirks else timeout or DEFAULT_TIMEOUT
    arguments = _format_arguments(x=x, y=y, zoom=zoom, timeout=timeout or None)
    return Command(arguments, partial(context.device.move_continuous, rates, duration))


def stop_motors(request: OperationRequest) -> Command:
    if "stop-unsupported" in request.context.quirks:
        raise SoapError("Stop is not implemented", "ActionNotSupported", code="Receiver")
    request.require_profile()
    try:
        flags = [_BOOLEANS[find_text(request.element, name)] for name in ("PanTilt", "Zoom")]
    except KeyError:
        raise SoapError("PanTilt and Zoom must be true or false", "InvalidArgVal") from None
    pan_tilt, zoom = (flag is not False for flag in flags)  # an omitted flag means true
    arguments = " ".join(["pan-tilt"] * pan_tilt + ["zoom"] * zoom)
    return Command(arguments, partial(request.context.device.stop, pan_tilt, zoom))


def move_to_home(request: OperationRequest) -> Command:
    request.require_profile()
    return _create_move_command(request, AxisPositions(0.0, 0.0, 0.0), "")


def move_to_preset(request: OperationRequest) -> Command:
    preset = request.context.presets[_read_preset_token(request)]
    return _create_move_command(request, preset.position, preset.name)


def get_presets(request: OperationRequest) -> Xml:
    request.require_profile()
    context = request.context
    return join_xml(
        format_element(
            "tptz:Preset",
            format_fields("tt", Name=name, PTZPosition=_format_position(context, position)),
            token=token,
        )
        for token, (name, position) in context.presets.items()
    )


def set_preset(request: OperationRequest) -> Command:
    request.require_profile()
    presets = request.context.presets
    token = find_text(request.element, "PresetToken")
    token = token or next((token for token in _PRESET_TOKENS if token not in presets), "")
    if not token:
        reason = f"the limit is {MAX_PRESETS} presets"
        raise SoapError(reason, "Action", "TooManyPresets", code="Receiver")
    if token not in _PRESET_TOKENS:
        raise SoapError(f"PresetToken must be 0 to {MAX_PRESETS - 1}", "InvalidArgVal", "NoToken")
    name = find_text(request.element, "PresetName")
    if len(name) > MAX_PRESET_NAME_LENGTH:
        reason = f"PresetName must have at most {MAX_PRESET_NAME_LENGTH} characters"
        raise SoapError(reason, "InvalidArgVal", "InvalidPresetName")
    if any(preset.name == name and other != token for other, preset in presets.items()):
        raise SoapError("another preset has that PresetName", "InvalidArgVal", "PresetExist")
    name = name or (presets[token].name if token in presets else f"preset {token}")
    status = request.context.device.get_status()
    preset = Preset(name, AxisPositions(status.pan, status.tilt, status.zoom))
    content = format_fields("tptz", PresetToken=token)
    return Command(name, partial(presets.update, {token: preset}), content)


def remove_preset(request: OperationRequest) -> Command:
    presets, token = request.context.presets, _read_preset_token(request)
    return Command(presets[token].name, partial(presets.pop, token))


def _read_preset_token(request: OperationRequest) -> str:
    request.require_profile()
    if (token := find_text(request.element, "PresetToken")) not in request.context.presets:
        raise SoapError("no preset has that PresetToken", "InvalidArgVal", "NoToken")
    return token


def _read_move(
    request: OperationRequest, name: str, pan_tilt_space: Space, zoom_space: Space
) -> list[float | None]:
    request.require_profile()
    if find_element(request.element, name) is None:
        raise SoapError(f"{name} is missing", "InvalidArgs")
    return _read_vector(request, name, pan_tilt_space, zoom_space)


def _read_vector(
    request: OperationRequest, name: str, pan_tilt_space: Space, zoom_space: Space
) -> list[float | None]:
    """Return x, y and zoom, validated against the given default spaces; None if omitted."""
    values: list[float | None] = []
    for part, axes, space in ("PanTilt", "xy", pan_tilt_space), ("Zoom", "x", zoom_space):
        path = f"{name}/{part}"
        if (element := find_element(request.element, path)) is None:
            values += [None] * len(axes)
            continue
        uris = [item.uri for item in list_spaces(request.context) if item.element == space.element]
        if (_get_space_uri(request, path) or space.uri) not in uris:
            reason = f"the space of {path} must be {' or '.join(uris)}"
            raise SoapError(reason, "InvalidArgVal", "SpaceNotSupported")
        low, high = space.ranges[0]
        for axis in axes:
            value = parse_number(element.get(axis))
            if value is None or not low <= value <= high:
                reason = f"{axis} of {path} must be a number in [{low:g}, {high:g}]"
                raise SoapError(reason, "InvalidArgVal", f"Invalid{name}")
            values.append(value)
    return values


def _get_space_uri(request: OperationRequest, path: str) -> str:
    element = find_element(request.element, path)
    return "" if element is None else element.get("space", "").strip()


def _create_move_command(
    request: OperationRequest, target: AxisPositions, arguments: str
) -> Command:
    fractions = _read_vector(request, "Speed", spaces.PAN_TILT_SPEED, spaces.ZOOM_SPEED)
    # A move at speed 0 would never end, so 0 selects the default speed.
    rates = _convert_rates(request.context, *fractions)
    speed = AxisRates(*(rate if rate and math.isfinite(rate) else None for rate in rates))
    return Command(arguments, partial(request.context.device.move_absolute, target, speed))


def _convert_rates(
    context: ServerContext, x: float | None, y: float | None, zoom: float | None
) -> AxisRates:
    profile = context.device.profile
    return AxisRates(x and x * profile.pan_speed, y and y * profile.tilt_speed, zoom)


def _get_tilt_sign(context: ServerContext) -> int:
    return -1 if "mirrored-tilt" in context.quirks else 1


def _format_position(context: ServerContext, position: AxisPositions | DeviceStatus) -> Xml:
    profile = context.device.profile
    pan_tilt = zoom = None
    if position.pan is not None and position.tilt is not None:
        x = map_range(profile.to_axis_angle(position.pan), get_pan_limits(profile), SIGNED_RANGE)
        y = map_range(position.tilt, profile.tilt_limits, SIGNED_RANGE) * _get_tilt_sign(context)
        pan_tilt = format_element("tt:PanTilt", x=x, y=y, space=spaces.PAN_TILT_POSITION.uri)
    if position.zoom is not None:
        zoom = format_element("tt:Zoom", x=position.zoom, space=spaces.ZOOM_POSITION.uri)
    return join_xml([pan_tilt, zoom])


def _format_move_status(context: ServerContext, is_moving: bool | None) -> str:
    if "status-unknown" in context.quirks or is_moving is None:
        return "UNKNOWN"
    return "MOVING" if is_moving or "status-stuck-moving" in context.quirks else "IDLE"


def _format_arguments(**values: float | None) -> str:
    return " ".join(f"{name}={value:.4g}" for name, value in values.items() if value is not None)


HANDLERS: dict[str, Handler] = {
    "GetStatus": get_status,
    "AbsoluteMove": move_absolute,
    "RelativeMove": move_relative,
    "ContinuousMove": move_continuous,
    "Stop": stop_motors,
    "GotoHomePosition": move_to_home,
    "GotoPreset": move_to_preset,
    "GetPresets": get_presets,
    "SetPreset": set_preset,
    "RemovePreset": remove_preset,
}
