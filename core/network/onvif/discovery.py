"""WS-Discovery, by which recorders find the ONVIF server on the local network. IPv4 only."""

import asyncio
import ipaddress
import socket
import uuid
from contextlib import suppress

import psutil

from vptz.core.errors import InputError
from vptz.core.network.access import format_address
from vptz.core.network.onvif.device_service import SCOPES
from vptz.core.network.onvif.operations import SERVICE_PATHS, compute_device_id
from vptz.core.network.onvif.soap import (
    SoapError,
    find_text,
    format_element,
    format_envelope,
    format_fields,
    get_local_name,
    parse_envelope,
)
from vptz.core.network.server_context import ClientEvent, ServerContext

MULTICAST_GROUP, DISCOVERY_PORT = "239.255.255.250", 3702
MAX_DATAGRAM_BYTES = 8192
MAX_MESSAGE_ID_LENGTH = 256
MAX_REPLIES_PER_SECOND = 20  # limits traffic amplification by forged source addresses
_DISCOVERY = "http://schemas.xmlsoap.org/ws/2005/04/discovery"
_ADDRESSING = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
_DECLARATIONS = {
    "xmlns:d": _DISCOVERY,
    "xmlns:a": _ADDRESSING,
    "xmlns:dn": "http://www.onvif.org/ver10/network/wsdl",
}
_TYPES = {"NetworkVideoTransmitter": "dn", "Device": "tds"}  # with their prefixes


class DiscoveryServer(asyncio.DatagramProtocol):
    """Answers Probe and Resolve messages from the subnets on which the ONVIF server listens."""

    def __init__(self, context: ServerContext, onvif_port: int) -> None:
        self._context, self._onvif_port = context, onvif_port
        self._endpoint = compute_device_id(onvif_port).urn
        self._interfaces: list[ipaddress.IPv4Interface] = []
        self._transport: asyncio.DatagramTransport | None = None
        self._current_second = self._reply_count = 0

    async def start(self) -> None:
        self._interfaces = _list_interfaces(self._context.host)
        if not self._interfaces:
            raise InputError(f"discovery needs an IPv4 `host`, got {self._context.host}")
        udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            # The port is shared with the machine's other discovery services.
            udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            udp_socket.bind(("", DISCOVERY_PORT))  # a socket on one address gets no multicast
            for interface in self._interfaces:
                membership = socket.inet_aton(MULTICAST_GROUP) + interface.ip.packed
                with suppress(OSError):  # an interface without multicast still gets unicast probes
                    udp_socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        except OSError:
            udp_socket.close()
            raise
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, sock=udp_socket)

    async def close(self) -> None:
        if self._transport:
            self._transport.close()

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        sender = ipaddress.IPv4Address(addr[0])
        interface = next((item for item in self._interfaces if sender in item.network), None)
        if not interface or not self._transport:
            return
        second = int(asyncio.get_running_loop().time())
        if second != self._current_second:
            self._current_second, self._reply_count = second, 0
        if self._reply_count < MAX_REPLIES_PER_SECOND and (
            result := self.create_reply(data, str(interface.ip))
        ):
            self._reply_count += 1
            operation, reply = result
            self._context.on_event(ClientEvent("onvif", format_address(*addr), operation, "", True))
            self._transport.sendto(reply, addr)

    def create_reply(self, data: bytes, host: str) -> tuple[str, bytes] | None:
        """Return the operation's name and its reply, or None if the message needs no reply."""
        try:
            header, element = parse_envelope(data[:MAX_DATAGRAM_BYTES])
        except SoapError:
            return None
        operation, message_id = get_local_name(element), find_text(header, "MessageID")
        if operation == "Probe":
            types = [name.rpartition(":")[2] for name in find_text(element, "Types").split()]
            is_match = set(types) <= set(_TYPES) and all(
                any(f"{scope}/".startswith(f"{prefix.rstrip('/')}/") for scope in SCOPES)
                for prefix in find_text(element, "Scopes").split()
            )
        else:
            address = find_text(element, "EndpointReference/Address")
            is_match = operation == "Resolve" and address == self._endpoint
        if not is_match or not 0 < len(message_id) <= MAX_MESSAGE_ID_LENGTH:
            return None
        reply_header = format_fields(
            "a",
            MessageID=uuid.uuid4().urn,
            RelatesTo=message_id,
            To=f"{_ADDRESSING}/role/anonymous",
            Action=f"{_DISCOVERY}/{operation}Matches",
        )
        match = format_element(
            f"d:{operation}Match",
            format_element("a:EndpointReference", format_fields("a", Address=self._endpoint)),
            format_fields(
                "d",
                Types=" ".join(f"{prefix}:{name}" for name, prefix in _TYPES.items()),
                Scopes=" ".join(SCOPES),
                XAddrs=f"http://{host}:{self._onvif_port}{SERVICE_PATHS['tds']}",
                MetadataVersion=1,
            ),
        )
        body = format_element(f"d:{operation}Matches", match)
        return operation, format_envelope(body, reply_header, **_DECLARATIONS)


def _list_interfaces(host: str) -> list[ipaddress.IPv4Interface]:
    """Return the addresses on which a server bound to `host` listens, with their subnets."""
    try:
        bound_address = ipaddress.IPv4Address(socket.gethostbyname(host))
    except OSError:
        return []
    interfaces = [
        ipaddress.IPv4Interface(f"{item.address}/{item.netmask or 32}")
        for items in psutil.net_if_addrs().values()
        for item in items
        if item.family == socket.AF_INET
    ]
    if bound_address.is_unspecified:
        return interfaces
    return [
        ipaddress.IPv4Interface((bound_address, interface.network.prefixlen))
        for interface in interfaces
        if bound_address in interface.network
    ]
