"""The operations of ONVIF's device management service."""

from datetime import UTC, datetime
from importlib.metadata import version
from urllib.parse import urlsplit

from vptz.core.network.onvif import media_service, ptz_description
from vptz.core.network.onvif.operations import (
    SERVICE_PATHS,
    Handler,
    OperationRequest,
    compute_device_id,
)
from vptz.core.network.onvif.soap import (
    NAMESPACES,
    SoapError,
    Xml,
    find_elements,
    find_text,
    format_element,
    format_fields,
    join_xml,
)

SCOPES = tuple(
    f"onvif://www.onvif.org/{scope}"
    for scope in (
        "type/video_encoder",
        "type/ptz",
        "Profile/Streaming",
        "name/vptz",
        "hardware/virtual-ptz",
    )
)
_ONVIF_VERSION = {"Major": 2, "Minor": 60}
_CAPABILITIES = format_element(
    "tds:Capabilities",
    format_element("tds:Network"),
    format_element("tds:Security", UsernameToken=True, HttpDigest=True),
    format_element("tds:System"),
)


def get_services(request: OperationRequest) -> Xml:
    has_capabilities = find_text(request.element, "IncludeCapability") in ("true", "1")
    capabilities = {
        "tds": _CAPABILITIES,
        "trt": media_service.CAPABILITIES,
        "tptz": ptz_description.CAPABILITIES,
    }
    services = (
        format_fields(
            "tds",
            Namespace=NAMESPACES[prefix],
            XAddr=request.base_url + path,
            Capabilities=capabilities[prefix] if has_capabilities else None,
            Version=_ONVIF_VERSION,
        )
        for prefix, path in SERVICE_PATHS.items()
    )
    return join_xml(format_element("tds:Service", service) for service in services)


def get_capabilities(request: OperationRequest) -> Xml:
    capabilities = {
        "Device": {"XAddr": request.base_url + SERVICE_PATHS["tds"]},
        "Media": {
            "XAddr": request.base_url + SERVICE_PATHS["trt"],
            "StreamingCapabilities": media_service.TRANSPORTS,
        },
        "PTZ": {"XAddr": request.base_url + SERVICE_PATHS["tptz"]},
    }
    elements = find_elements(request.element, "Category")
    categories = {(element.text or "").strip() for element in elements}
    if categories and "All" not in categories:
        capabilities = {name: value for name, value in capabilities.items() if name in categories}
    if not capabilities:
        reason = "Category must be All, Device, Media or PTZ"
        raise SoapError(reason, "ActionNotSupported", "NoSuchService", code="Receiver")
    return format_fields("tds", Capabilities=capabilities)


def get_system_date_and_time(request: OperationRequest) -> Xml:
    now = datetime.now(UTC)
    date_time = {
        "Time": {"Hour": now.hour, "Minute": now.minute, "Second": now.second},
        "Date": {"Year": now.year, "Month": now.month, "Day": now.day},
    }
    return format_fields(
        "tds",
        SystemDateAndTime={
            "DateTimeType": "NTP",  # Home Assistant tries to set a clock that is Manual
            "DaylightSavings": False,
            "TimeZone": {"TZ": "UTC0"},
            "UTCDateTime": date_time,
            "LocalDateTime": date_time,
        },
    )


def get_device_information(request: OperationRequest) -> Xml:
    return format_fields(
        "tds",
        Manufacturer="vptz",
        Model="Virtual PTZ camera",
        FirmwareVersion=version("vptz"),
        SerialNumber=compute_device_id(request.port).hex[:12],
        HardwareId="virtual-ptz",
    )


def get_network_interfaces(request: OperationRequest) -> Xml:
    # The prefix 02 marks a locally administered address.
    address = "02:" + compute_device_id(request.port).bytes[:5].hex(":")
    fields = format_fields("tt", Enabled=True, Info={"Name": "eth0", "HwAddress": address})
    return format_element("tds:NetworkInterfaces", fields, token="eth0")


def get_network_protocols(request: OperationRequest) -> Xml:
    ports = {"HTTP": request.port, "RTSP": urlsplit(request.get_stream_url()).port or 554}
    return join_xml(
        format_fields("tds", NetworkProtocols={"Name": name, "Enabled": True, "Port": port})
        for name, port in ports.items()
    )


def get_scopes(request: OperationRequest) -> Xml:
    return join_xml(
        format_fields("tds", Scopes={"ScopeDef": "Fixed", "ScopeItem": scope}) for scope in SCOPES
    )


HANDLERS: dict[str, Handler] = {
    "GetServices": get_services,
    "GetServiceCapabilities": lambda _: _CAPABILITIES,
    "GetCapabilities": get_capabilities,
    "GetSystemDateAndTime": get_system_date_and_time,
    "GetDeviceInformation": get_device_information,
    "GetNetworkInterfaces": get_network_interfaces,
    "GetNetworkProtocols": get_network_protocols,
    "GetNetworkDefaultGateway": lambda _: format_fields("tds", NetworkGateway={}),
    "GetHostname": lambda _: format_fields(
        "tds", HostnameInformation={"FromDHCP": False, "Name": "vptz"}
    ),
    "GetDNS": lambda _: format_fields("tds", DNSInformation={"FromDHCP": False}),
    "GetNTP": lambda _: format_fields("tds", NTPInformation={"FromDHCP": False}),
    "GetScopes": get_scopes,
}
