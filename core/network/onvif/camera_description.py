"""Reads what a client must know of a real camera: its services, media profile and spaces."""

import math
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urlsplit
from xml.etree.ElementTree import Element

from vptz.core.camera.device import DeviceError
from vptz.core.network.onvif import spaces
from vptz.core.network.onvif.client import Endpoint, OnvifClient, RejectedRequestError
from vptz.core.network.onvif.soap import (
    NAMESPACES,
    find_element,
    find_elements,
    find_text,
    format_fields,
    get_local_name,
    parse_duration,
    parse_number,
)
from vptz.core.network.onvif.spaces import Range, Space

_DEFAULT_TIMEOUT_RANGE = (1.0, 60.0)


class CameraDescription(NamedTuple):
    profile_token: str
    advertised_spaces: tuple[Space, ...]
    timeout_range: Range  # seconds, of a ContinuousMove

    def select_space(self, generic: Space) -> Space | None:
        """Return the camera's version of `generic`, else its first space of the same kind."""
        candidates = [space for space in self.advertised_spaces if space.element == generic.element]
        return min(candidates, key=lambda space: space.uri != generic.uri, default=None)


def read_description(client: OnvifClient) -> CameraDescription:
    """Query the camera, and add its media and PTZ services to `client.endpoints`."""
    client.synchronize_clock()
    _find_services(client)
    profiles = find_elements(client.call_operation("trt:GetProfiles"), "Profiles")
    for profile in profiles:
        if (configuration := find_element(profile, "PTZConfiguration")) is not None:
            break
    else:
        raise DeviceError(f"{client.address}: no media profile has PTZ; enable PTZ on the camera")
    options = None
    with suppress(RejectedRequestError):
        token = format_fields("tptz", ConfigurationToken=configuration.get("token", ""))
        response = client.call_operation("tptz:GetConfigurationOptions", token)
        options = find_element(response, "PTZConfigurationOptions")
    elements = [element for parent in find_elements(options, "Spaces") for element in parent]
    advertised_spaces = tuple(filter(None, map(_parse_space, elements)))
    low, high = (parse_duration(find_text(options, f"PTZTimeout/{n}")) for n in ("Min", "Max"))
    timeout_range = _DEFAULT_TIMEOUT_RANGE
    if low is not None and high and low <= high < math.inf:
        timeout_range = max(low, 0.001), high  # to many cameras, 0 means no timeout
    return CameraDescription(
        profile.get("token", ""), advertised_spaces or spaces.SPACES, timeout_range
    )


def _find_services(client: OnvifClient) -> None:
    urls = {}
    with suppress(RejectedRequestError):  # ONVIF 1 has no GetServices
        content = format_fields("tds", IncludeCapability=False)
        for service in find_elements(client.call_operation("tds:GetServices", content), "Service"):
            urls[find_text(service, "Namespace")] = find_text(service, "XAddr")
    for prefix, category in ("trt", "Media"), ("tptz", "PTZ"):
        if not (url := urls.get(NAMESPACES[prefix])):
            content = format_fields("tds", Category="All")
            response = client.call_operation("tds:GetCapabilities", content)
            url = find_text(response, f"Capabilities/{category}/XAddr")
        if not url:
            raise DeviceError(f"{client.address}: the camera has no ONVIF {category} service")
        client.endpoints[prefix] = _parse_endpoint(client, url, urls.get(NAMESPACES["tds"], ""))


def _parse_endpoint(client: OnvifClient, url: str, device_url: str) -> Endpoint:
    """Discard the host in `url`: behind NAT it is wrong, and it must not get the credentials."""
    port = client.endpoints["tds"].port
    try:
        parts = urlsplit(url)
        is_direct = parts.hostname == client.host.lower() and parts.scheme == "http"
        # A service on the device service's port is behind the same port forwarding.
        if is_direct and parts.port and parts.port != urlsplit(device_url).port:
            port = parts.port
    except ValueError:
        raise DeviceError(f"{client.address}: the camera's service address is invalid") from None
    path = "/" + parts.path.removeprefix("/") + (f"?{parts.query}" if parts.query else "")
    return Endpoint(port, quote(path, safe="/?&=%:;,+"))


def _parse_space(element: Element) -> Space | None:
    name, uri = get_local_name(element), find_text(element, "URI")
    generic = next((space for space in spaces.SPACES if space.element == name), None)
    if generic is None or not uri:
        return None
    ranges = []
    for axis, default in zip("XY", generic.ranges, strict=False):
        low, high = (parse_number(find_text(element, f"{axis}Range/{n}")) for n in ("Min", "Max"))
        ranges.append(
            (low, high) if low is not None and high is not None and low < high else default
        )
    return Space(name, uri, tuple(ranges))
