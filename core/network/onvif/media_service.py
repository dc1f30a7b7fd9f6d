"""The operations of ONVIF's media service. The camera has one fixed profile."""

import math

from vptz.core.network.onvif import ptz_description
from vptz.core.network.onvif.operations import (
    PROFILE_TOKEN,
    SNAPSHOT_PATH,
    Handler,
    OperationRequest,
)
from vptz.core.network.onvif.soap import SoapError, Xml, find_text, format_element, format_fields
from vptz.core.network.rtsp.encoder import KEYFRAME_INTERVAL, MAX_BITS_PER_PIXEL
from vptz.core.network.server_context import ServerContext

TRANSPORTS = {"RTPMulticast": False, "RTP_TCP": False, "RTP_RTSP_TCP": True}
CAPABILITIES = format_element(
    "trt:Capabilities",
    format_element("trt:ProfileCapabilities", MaximumNumberOfProfiles=1),
    format_element("trt:StreamingCapabilities", **TRANSPORTS),
    SnapshotUri=True,
)
_SOURCE_TOKEN = "source"
_SOURCE_CONFIGURATION_TOKEN = "source-configuration"
_ENCODER_CONFIGURATION_TOKEN = "encoder-configuration"


def get_profile(request: OperationRequest) -> Xml:
    request.require_profile()
    return _format_profile("trt:Profile", request.context)


def get_video_sources(request: OperationRequest) -> Xml:
    context = request.context
    fields = format_fields("tt", Framerate=context.fps, Resolution=_get_resolution(context))
    return format_element("trt:VideoSources", fields, token=_SOURCE_TOKEN)


def get_source_configuration(request: OperationRequest) -> Xml:
    request.require_token("ConfigurationToken", _SOURCE_CONFIGURATION_TOKEN, "NoConfig")
    return _format_source_configuration("trt:Configuration", request.context)


def get_encoder_configuration(request: OperationRequest) -> Xml:
    request.require_token("ConfigurationToken", _ENCODER_CONFIGURATION_TOKEN, "NoConfig")
    return _format_encoder_configuration("trt:Configuration", request.context)


def get_encoder_options(request: OperationRequest) -> Xml:
    fps, gov_length = _get_integer_fps(request.context), _get_gov_length(request.context)
    options = {
        "ResolutionsAvailable": _get_resolution(request.context),
        "GovLengthRange": {"Min": gov_length, "Max": gov_length},
        "FrameRateRange": {"Min": fps, "Max": fps},
        "EncodingIntervalRange": {"Min": 1, "Max": 1},
        "H264ProfilesSupported": "Baseline",
    }
    return format_fields("trt", Options={"QualityRange": {"Min": 1, "Max": 1}, "H264": options})


def get_stream_uri(request: OperationRequest) -> Xml:
    request.require_profile()
    stream = find_text(request.element, "StreamSetup/Stream")
    protocol = find_text(request.element, "StreamSetup/Transport/Protocol")
    if stream == "RTP-Multicast" or protocol == "HTTP":
        reason = "StreamSetup must be RTP-Unicast over UDP or RTSP"
        raise SoapError(reason, "InvalidArgVal", "InvalidStreamSetup")
    return _format_media_uri(request.get_stream_url())


def get_snapshot_uri(request: OperationRequest) -> Xml:
    request.require_profile()
    return _format_media_uri(request.base_url + SNAPSHOT_PATH)


def _format_media_uri(uri: str) -> Xml:
    fields = {"InvalidAfterConnect": False, "InvalidAfterReboot": False, "Timeout": "PT0S"}
    return format_fields("trt", MediaUri={"Uri": uri, **fields})


def _format_profile(tag: str, context: ServerContext) -> Xml:
    return format_element(
        tag,
        format_fields("tt", Name=PROFILE_TOKEN),
        _format_source_configuration("tt:VideoSourceConfiguration", context),
        _format_encoder_configuration("tt:VideoEncoderConfiguration", context),
        ptz_description.format_configuration("tt:PTZConfiguration"),
        token=PROFILE_TOKEN,
        fixed=True,
    )


def _format_source_configuration(tag: str, context: ServerContext) -> Xml:
    width, height = context.size
    return format_element(
        tag,
        format_fields("tt", Name="Video source", UseCount=1, SourceToken=_SOURCE_TOKEN),
        format_element("tt:Bounds", x=0, y=0, width=width, height=height),
        token=_SOURCE_CONFIGURATION_TOKEN,
    )


def _format_encoder_configuration(tag: str, context: ServerContext) -> Xml:
    fps = _get_integer_fps(context)
    kilobit_rate = round(math.prod(context.size) * context.fps * MAX_BITS_PER_PIXEL / 1000)
    address = {"Type": "IPv4", "IPv4Address": "0.0.0.0"}
    fields = format_fields(
        "tt",
        Name="H.264",
        UseCount=1,
        Encoding="H264",
        Resolution=_get_resolution(context),
        Quality=1,
        RateControl={"FrameRateLimit": fps, "EncodingInterval": 1, "BitrateLimit": kilobit_rate},
        H264={"GovLength": _get_gov_length(context), "H264Profile": "Baseline"},
        Multicast={"Address": address, "Port": 0, "TTL": 0, "AutoStart": False},
        SessionTimeout="PT60S",
    )
    return format_element(tag, fields, token=_ENCODER_CONFIGURATION_TOKEN)


def _get_resolution(context: ServerContext) -> dict[str, int]:
    return {"Width": context.size[0], "Height": context.size[1]}


def _get_integer_fps(context: ServerContext) -> int:
    return max(1, round(context.fps))


def _get_gov_length(context: ServerContext) -> int:
    return math.ceil(KEYFRAME_INTERVAL * context.fps)


HANDLERS: dict[str, Handler] = {
    "GetServiceCapabilities": lambda _: CAPABILITIES,
    "GetProfiles": lambda request: _format_profile("trt:Profiles", request.context),
    "GetProfile": get_profile,
    "GetVideoSources": get_video_sources,
    "GetVideoSourceConfigurations": lambda request: _format_source_configuration(
        "trt:Configurations", request.context
    ),
    "GetVideoSourceConfiguration": get_source_configuration,
    "GetVideoEncoderConfigurations": lambda request: _format_encoder_configuration(
        "trt:Configurations", request.context
    ),
    "GetVideoEncoderConfiguration": get_encoder_configuration,
    "GetVideoEncoderConfigurationOptions": get_encoder_options,
    "GetStreamUri": get_stream_uri,
    "GetSnapshotUri": get_snapshot_uri,
    "GetAudioSources": lambda _: None,
    "GetAudioOutputs": lambda _: None,
    "GetAudioSourceConfigurations": lambda _: None,
    "GetAudioEncoderConfigurations": lambda _: None,
    "GetMetadataConfigurations": lambda _: None,
}
