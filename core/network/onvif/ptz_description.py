"""The operations of ONVIF's PTZ service that describe the camera's one node and configuration."""

from vptz.core.network.onvif import spaces
from vptz.core.network.onvif.operations import Handler, OperationRequest
from vptz.core.network.onvif.soap import (
    Xml,
    format_duration,
    format_element,
    format_fields,
    join_xml,
)
from vptz.core.network.server_context import MAX_PRESETS, ServerContext

DEFAULT_TIMEOUT, MAX_TIMEOUT = 60.0, 3600.0  # seconds, of a ContinuousMove
CAPABILITIES = format_element(
    "tptz:Capabilities", GetCompatibleConfigurations=True, MoveStatus=True, StatusPosition=True
)
_NODE_TOKEN = "ptz-node"
_CONFIGURATION_TOKEN = "ptz-configuration"


def list_spaces(context: ServerContext) -> list[spaces.Space]:
    has_fov_space = "no-fov-space" not in context.quirks
    return [space for space in spaces.SPACES if has_fov_space or space != spaces.FOV_TRANSLATION]


def format_configuration(tag: str) -> Xml:
    fields = format_fields(
        "tt",
        Name="PTZ",
        UseCount=1,
        NodeToken=_NODE_TOKEN,
        DefaultAbsolutePantTiltPositionSpace=spaces.PAN_TILT_POSITION.uri,  # the schema's spelling
        DefaultAbsoluteZoomPositionSpace=spaces.ZOOM_POSITION.uri,
        DefaultRelativePanTiltTranslationSpace=spaces.PAN_TILT_TRANSLATION.uri,
        DefaultRelativeZoomTranslationSpace=spaces.ZOOM_TRANSLATION.uri,
        DefaultContinuousPanTiltVelocitySpace=spaces.PAN_TILT_VELOCITY.uri,
        DefaultContinuousZoomVelocitySpace=spaces.ZOOM_VELOCITY.uri,
        DefaultPTZSpeed=join_xml(
            [
                format_element("tt:PanTilt", x=1, y=1, space=spaces.PAN_TILT_SPEED.uri),
                format_element("tt:Zoom", x=1, space=spaces.ZOOM_SPEED.uri),
            ]
        ),
        DefaultPTZTimeout=format_duration(DEFAULT_TIMEOUT),
        PanTiltLimits={"Range": _format_space(spaces.PAN_TILT_POSITION)},
        ZoomLimits={"Range": _format_space(spaces.ZOOM_POSITION)},
    )
    return format_element(tag, fields, token=_CONFIGURATION_TOKEN)


def get_node(request: OperationRequest) -> Xml:
    request.require_token("NodeToken", _NODE_TOKEN, "NoEntity")
    return _format_node(request.context)


def get_configuration(request: OperationRequest) -> Xml:
    request.require_token("PTZConfigurationToken", _CONFIGURATION_TOKEN, "NoConfig")
    return format_configuration("tptz:PTZConfiguration")


def get_compatible_configurations(request: OperationRequest) -> Xml:
    request.require_profile()
    return format_configuration("tptz:PTZConfiguration")


def get_configuration_options(request: OperationRequest) -> Xml:
    request.require_token("ConfigurationToken", _CONFIGURATION_TOKEN, "NoConfig")
    options = {
        "Spaces": _format_spaces(request.context),
        "PTZTimeout": {"Min": format_duration(0.001), "Max": format_duration(MAX_TIMEOUT)},
    }
    return format_fields("tptz", PTZConfigurationOptions=options)


def _format_node(context: ServerContext) -> Xml:
    fields = format_fields(
        "tt",
        Name="PTZ",
        SupportedPTZSpaces=_format_spaces(context),
        MaximumNumberOfPresets=MAX_PRESETS,
        HomeSupported=True,
    )
    return format_element("tptz:PTZNode", fields, token=_NODE_TOKEN, FixedHomePosition=True)


def _format_spaces(context: ServerContext) -> Xml:
    return join_xml(
        format_element(f"tt:{space.element}", _format_space(space))
        for space in list_spaces(context)
    )


def _format_space(space: spaces.Space) -> Xml:
    ranges = {
        f"{axis}Range": {"Min": low, "Max": high}
        for axis, (low, high) in zip("XY", space.ranges, strict=False)
    }
    return format_fields("tt", URI=space.uri, **ranges)


HANDLERS: dict[str, Handler] = {
    "GetServiceCapabilities": lambda _: CAPABILITIES,
    "GetNodes": lambda request: _format_node(request.context),
    "GetNode": get_node,
    "GetConfigurations": lambda _: format_configuration("tptz:PTZConfiguration"),
    "GetConfiguration": get_configuration,
    "GetCompatibleConfigurations": get_compatible_configurations,
    "GetConfigurationOptions": get_configuration_options,
}
