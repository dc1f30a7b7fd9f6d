"""A blocking SOAP client for one ONVIF camera: keep-alive, authentication and clock skew.

It connects only to the host that it is given. It follows no redirect and uses no proxy.
"""

import re
import secrets
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import NamedTuple
from xml.etree.ElementTree import Element

from vptz.core.camera.device import DeviceError
from vptz.core.network.access import compute_digest_response, format_address, parse_digest_header
from vptz.core.network.onvif.operations import SERVICE_PATHS
from vptz.core.network.onvif.soap import (
    CONTENT_TYPE,
    NAMESPACES,
    SoapError,
    Xml,
    find_element,
    find_text,
    format_element,
    format_envelope,
    get_local_name,
    parse_envelope,
)
from vptz.core.network.onvif.ws_security import format_security_header
from vptz.core.network.server_context import Credentials

REQUEST_TIMEOUT = 3.0  # seconds
MAX_RESPONSE_BYTES = 2**20
MIN_IDLE_DURATION = 1.0  # seconds after which closing a connection is not a fault
# Some cameras do not escape the ampersands in a stream URI.
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;)")


class AuthenticationError(DeviceError):
    """The camera rejected the credentials, or their absence."""


class RejectedRequestError(DeviceError):
    """The camera answered with a fault or an HTTP error, other than for authentication."""


class Endpoint(NamedTuple):
    port: int
    path: str


class _Reply(NamedTuple):
    status: int
    element: Element | None  # the body's first element; None if the reply is not SOAP
    challenge: dict[str, str]  # of HTTP Digest

    @property
    def is_fault(self) -> bool:
        return self.element is not None and get_local_name(self.element) == "Fault"

    @property
    def is_unauthorized(self) -> bool:
        if self.element is None or not self.is_fault:
            return self.status == 401
        text = "".join(self.element.itertext()).lower().replace(" ", "")
        return self.status == 401 or "notauthorized" in text or "failedauthentication" in text


class _Connection(HTTPConnection):
    """Each connection has its own Digest nonce, so that the nonce counts arrive in order."""

    def __init__(self, host: str, port: int) -> None:
        super().__init__(host, port, timeout=REQUEST_TIMEOUT)
        self.challenge: dict[str, str] = {}
        self.nonce_count = 0
        self.reply_time = 0.0

    def format_authorization(self, credentials: Credentials, path: str) -> bytes:
        names = "realm", "nonce", "opaque", "algorithm"
        fields = {name: self.challenge[name] for name in names if name in self.challenge}
        fields |= {"username": credentials.user, "uri": path}
        if "qop" in self.challenge:
            self.nonce_count += 1
            fields |= {"qop": "auth", "nc": f"{self.nonce_count:08x}"}
            fields["cnonce"] = secrets.token_hex(8)
        fields["response"] = compute_digest_response(credentials, "POST", fields)
        parameters = (
            f"{name}={value}"
            if name in ("algorithm", "qop", "nc")
            else f"{name}={_quote_string(value)}"
            for name, value in fields.items()
        )
        return f"Digest {', '.join(parameters)}".encode()


class OnvifClient:
    """Thread-safe. Concurrent calls use separate connections, so a poll never delays a command."""

    def __init__(self, host: str, port: int, credentials: Credentials | None) -> None:
        self.host, self.address = host, format_address(host, port)
        self.endpoints = {"tds": Endpoint(port, SERVICE_PATHS["tds"])}  # by namespace prefix
        self.clock_offset = 0.0  # seconds by which the camera's clock is ahead
        self.was_disconnected = False  # the camera closed a connection that was not idle
        self._credentials = credentials
        self._idle_connections: dict[int, deque[_Connection]] = {}

    def call_operation(self, operation: str, *content: Xml | None) -> Element:
        """Send `operation`, such as tptz:Stop, and return its response. It must be idempotent."""
        body = format_element(operation, *content)
        reply = self._send_request(operation, body, self._credentials)
        if reply.is_unauthorized and self._credentials and self.synchronize_clock():
            reply = self._send_request(operation, body, self._credentials)
        name = operation.partition(":")[2]
        if reply.is_unauthorized:
            if self._credentials:
                cause = "the user name or password is wrong; check the camera's ONVIF account"
            else:
                cause = "a password is required; put the user in the URL and set VPTZ_PASSWORD"
            raise AuthenticationError(f"{self.address}: {cause}")
        if reply.is_fault:
            reason = self.sanitize_text(find_text(reply.element, "Reason/Text"))
            raise RejectedRequestError(f"{self.address}: {name} failed: {reason or 'SOAP fault'}")
        if reply.status != 200 or reply.element is None:
            raise RejectedRequestError(
                f"{self.address}: the reply to {name} is not ONVIF (HTTP {reply.status}); "
                "check the port, and that ONVIF is enabled on the camera"
            )
        return reply.element

    def synchronize_clock(self) -> bool:
        """Measure `clock_offset`, which tokens must include. Return whether it changed."""
        operation = "tds:GetSystemDateAndTime"
        reply = self._send_request(operation, format_element(operation), None)
        element = find_element(reply.element, "SystemDateAndTime/UTCDateTime")
        paths = "Date/Year", "Date/Month", "Date/Day", "Time/Hour", "Time/Minute", "Time/Second"
        try:
            year, month, day, hour, minute, second = (int(find_text(element, p)) for p in paths)
            camera_time = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        except (ValueError, OverflowError):
            return False
        offset = camera_time + 0.5 - time.time()  # the camera truncates to seconds
        if has_changed := abs(offset - self.clock_offset) > 2 and year < 9999:
            self.clock_offset = offset
        return has_changed

    def sanitize_text(self, text: str) -> str:
        """Return the camera's text as one short printable line without the password."""
        if self._credentials and self._credentials.password:
            text = text.replace(self._credentials.password, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:200]

    def close(self) -> None:
        for connections in list(self._idle_connections.values()):
            with suppress(IndexError):
                while True:
                    connections.pop().close()

    def _send_request(self, operation: str, body: Xml, credentials: Credentials | None) -> _Reply:
        prefix, _, name = operation.partition(":")
        port, path = self.endpoints[prefix]
        action = f"{NAMESPACES[prefix]}/{name}"
        idle_connections = self._idle_connections.setdefault(port, deque())
        try:
            connection = idle_connections.pop()
        except IndexError:
            connection = self._create_connection(port)
        try:
            reply = self._post_with_retry(connection, path, action, body, credentials)
            if reply.challenge and credentials:
                connection.challenge, connection.nonce_count = reply.challenge, 0
                reply = self._post_with_retry(connection, path, action, body, credentials)
        except (OSError, HTTPException, ValueError) as error:
            connection.close()
            cause = self.sanitize_text(getattr(error, "strerror", None) or str(error))
            raise DeviceError(
                f"{self.address}: {name} failed: {cause}; check the address and the network"
            ) from None
        except BaseException:
            connection.close()
            raise
        idle_connections.append(connection)
        return reply

    def _create_connection(self, port: int) -> _Connection:
        try:
            return _Connection(self.host, port)
        except HTTPException:
            raise DeviceError(f"{self.host!r} is not a valid host; check the URL") from None

    def _post_with_retry(
        self,
        connection: _Connection,
        path: str,
        action: str,
        body: Xml,
        credentials: Credentials | None,
    ) -> _Reply:
        if connection.sock is not None:  # the camera may have closed it since the last request
            try:
                return self._post_message(connection, path, action, body, credentials)
            except (ConnectionError, HTTPException):
                connection.close()
                if time.monotonic() - connection.reply_time < MIN_IDLE_DURATION:
                    self.was_disconnected = True
        return self._post_message(connection, path, action, body, credentials)

    def _post_message(
        self,
        connection: _Connection,
        path: str,
        action: str,
        body: Xml,
        credentials: Credentials | None,
    ) -> _Reply:
        headers: dict[str, str | bytes] = {
            "Content-Type": f'{CONTENT_TYPE}; charset=utf-8; action="{action}"'
        }
        security_header = None
        if credentials and connection.challenge:
            headers["Authorization"] = connection.format_authorization(credentials, path)
        elif credentials:
            security_header = format_security_header(credentials, time.time() + self.clock_offset)
        connection.request("POST", path, format_envelope(body, security_header), headers)
        with connection.getresponse() as response:
            data = _read_response(response)
        connection.reply_time = time.monotonic()
        challenges = map(parse_digest_header, response.headers.get_all("WWW-Authenticate", []))
        challenge = next(filter(None, challenges), {}) if response.status == 401 else {}
        return _Reply(response.status, _parse_body(data), challenge)


def _read_response(response: HTTPResponse) -> bytes:
    data, deadline = bytearray(), time.monotonic() + REQUEST_TIMEOUT
    while chunk := response.read1(65_536):
        data += chunk
        if len(data) > MAX_RESPONSE_BYTES:
            raise OSError(f"the reply exceeds {MAX_RESPONSE_BYTES} bytes")
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    if response.length:
        raise ConnectionError("the connection closed during the reply")
    return bytes(data)


def _parse_body(data: bytes) -> Element | None:
    for candidate in data, _BARE_AMPERSAND.sub(b"&amp;", data):  # the repair would alter CDATA
        with suppress(SoapError):
            return parse_envelope(candidate)[1]
    return None


def _quote_string(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
