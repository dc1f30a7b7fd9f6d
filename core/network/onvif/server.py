"""The ONVIF server's HTTP layer: limits, access checks, and dispatch to the services."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from functools import partial
from typing import cast
from xml.etree.ElementTree import Element

from aiohttp import web
from aiohttp.http import HttpProcessingError

from vptz.core.camera.device import DeviceError
from vptz.core.errors import InputError
from vptz.core.network.access import DigestAuthenticator, format_address, is_loopback_host
from vptz.core.network.onvif import device_service, media_service, ptz_description, ptz_service
from vptz.core.network.onvif.operations import SNAPSHOT_PATH, Command, OperationRequest
from vptz.core.network.onvif.soap import (
    CONTENT_TYPE,
    NAMESPACES,
    SoapError,
    Xml,
    find_element,
    format_element,
    format_envelope,
    get_local_name,
    parse_envelope,
)
from vptz.core.network.onvif.ws_security import TokenAuthenticator
from vptz.core.network.server_context import ClientEvent, ServerContext
from vptz.core.network.tcp_listener import DISCONNECT_INTERVAL

MAX_REQUEST_BYTES = 64 * 1024
MAX_CONNECTIONS = 64
IDLE_TIMEOUT = 30.0  # seconds without a complete request
# Seconds between GetStatus replies. A client that polls with no pause would occupy a whole core.
MIN_STATUS_INTERVAL = 0.002

HANDLERS = {
    f"{{{NAMESPACES[prefix]}}}{name}": (prefix, handler)
    for prefix, handlers in (
        ("tds", device_service.HANDLERS),
        ("trt", media_service.HANDLERS),
        ("tptz", ptz_description.HANDLERS | ptz_service.HANDLERS),
    )
    for name, handler in handlers.items()
}
_PUBLIC_OPERATION = f"{{{NAMESPACES['tds']}}}GetSystemDateAndTime"
_HOST_HEADER = re.compile(r"(?:([\w.-]{1,253})|\[([0-9a-fA-F:.]{2,45})\])(?::\d{1,5})?", re.ASCII)
_CLIENT_ERRORS = HttpProcessingError, web.RequestPayloadError, ConnectionError

_logger = logging.getLogger(__name__)
# aiohttp logs a traceback for each malformed request, with the client's bytes.
_logger.addFilter(
    lambda record: not isinstance(record.exc_info and record.exc_info[1], _CLIENT_ERRORS)
)


class _HttpError(SoapError):
    """A fault whose HTTP status is not the one that SOAP's HTTP binding gives its code."""

    def __init__(self, status: int, reason: str, subcode: str, challenge: str = "") -> None:
        super().__init__(reason, subcode)
        self.status = status
        self.headers = {"WWW-Authenticate": challenge} if challenge else {}


class _Connection(web.RequestHandler):
    """Adds a connection limit, and a timeout that also covers incomplete requests."""

    def __init__(
        self, manager: web.Server, timers: dict["_Connection", asyncio.Handle], timeout: float
    ) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            manager,
            loop=loop,
            logger=_logger,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
        )
        self._timers, self._timeout = timers, timeout
        self._status_time = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._timers) < MAX_CONNECTIONS:
            self.restart_timer()
        elif self.transport:
            self.transport.write(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")
            self.transport.close()

    def connection_lost(self, exc: BaseException | None) -> None:
        if timer := self._timers.pop(self, None):
            timer.cancel()
        super().connection_lost(exc)

    def restart_timer(self) -> None:
        if self.transport:
            if timer := self._timers.get(self):
                timer.cancel()
            self._timers[self] = asyncio.get_running_loop().call_later(
                self._timeout, self.abort_transport
            )

    async def wait_for_status_interval(self) -> None:
        if (delay := self._status_time + MIN_STATUS_INTERVAL - time.perf_counter()) > 0:
            await asyncio.sleep(delay)
        self._status_time = time.perf_counter()

    def abort_transport(self) -> None:
        if self.transport:
            self.transport.abort()


class OnvifServer:
    """Serves ONVIF's device, media and PTZ services, and snapshots, for `context.device`.

    `get_stream_url` maps the host that the client used (IPv6 without brackets) to the RTSP URL.
    `get_snapshot` returns a JPEG image, and runs in an executor.
    """

    def __init__(
        self,
        context: ServerContext,
        get_stream_url: Callable[[str], str],
        get_snapshot: Callable[[], bytes],
    ) -> None:
        self._context = context
        self._get_stream_url, self._get_snapshot = get_stream_url, get_snapshot
        credentials = context.credentials
        self._authenticators = credentials and (
            DigestAuthenticator(credentials),
            TokenAuthenticator(credentials),
        )
        self._is_loopback = is_loopback_host(context.host)
        self._timers: dict[_Connection, asyncio.Handle] = {}
        self._snapshot_lock = asyncio.Lock()
        self._listener: asyncio.Server | None = None
        self._port = 0
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_get(SNAPSHOT_PATH, self._handle_request)
        # Some clients assume a vendor's paths. The namespace identifies the service.
        application.router.add_post("/onvif/{service}", self._handle_request)
        self._runner = web.AppRunner(application, shutdown_timeout=1)

    async def start(self, port: int) -> int:
        """Listen on `port`, or on a free port if it is 0, and return the port."""
        host = self._context.host
        if not self._is_loopback and not self._authenticators:
            raise InputError(f"ONVIF on {host} requires a password; set VPTZ_PASSWORD")
        await self._runner.setup()
        assert self._runner.server is not None
        timeout = DISCONNECT_INTERVAL if "disconnects" in self._context.quirks else IDLE_TIMEOUT
        create_connection = partial(_Connection, self._runner.server, self._timers, timeout)
        self._listener = await asyncio.get_running_loop().create_server(
            create_connection, host, port
        )
        self._port = self._listener.sockets[0].getsockname()[1]
        return self._port

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        for connection in list(self._timers):
            connection.abort_transport()
        await self._runner.cleanup()

    async def _handle_request(self, request: web.Request) -> web.Response:
        connection = request.protocol
        assert isinstance(connection, _Connection)
        try:
            host = self._validate_origin(request)
            if request.method == "POST":
                response = _create_response(await self._run_operation(request, host))
            else:
                response = await self._create_snapshot_response(request)
        except _HttpError as error:
            response = _create_response(error.to_xml(), error.status)
            response.headers.update(error.headers)
        except SoapError as error:
            response = _create_response(error.to_xml(), 400 if error.code == "Sender" else 500)
        except DeviceError as error:
            fault = SoapError(str(error), "Action", code="Receiver")
            response = _create_response(fault.to_xml(), 500)
        if "disconnects" not in self._context.quirks:
            connection.restart_timer()
        return response

    def _validate_origin(self, request: web.Request) -> str:
        """Refuse requests from web pages, DNS rebinding included. Return the host in `Host`."""
        match = _HOST_HEADER.fullmatch(request.headers.get("Host", ""))
        if not match:
            raise _HttpError(400, "the Host header is missing or invalid", "InvalidArgs")
        host = match[1] or match[2]
        if self._is_loopback and not is_loopback_host(host):
            reason = "the Host header must be localhost or a loopback address"
            raise _HttpError(403, reason, "OperationProhibited")
        if "Origin" in request.headers:
            raise _HttpError(
                403, "requests with an Origin header are refused", "OperationProhibited"
            )
        return host

    def _authenticate_request(self, request: web.Request, header: Element | None = None) -> None:
        """Consume the nonces of both schemes, so that neither can be replayed."""
        if not self._authenticators:
            return
        digest_authenticator, token_authenticator = self._authenticators
        authorization = request.headers.get("Authorization")
        challenge = digest_authenticator.authenticate(
            request.method, request.raw_path, authorization
        )
        if (token := find_element(header, "Security/UsernameToken")) is not None:
            token_authenticator.verify_token(token)
        elif challenge:
            raise _HttpError(401, "Sender not authorized", "NotAuthorized", challenge)

    async def _run_operation(self, request: web.Request, host: str) -> Xml:
        # A page can send neither of these types without a CORS preflight, which fails.
        if request.content_type not in (CONTENT_TYPE, "text/xml"):
            raise _HttpError(415, f"Content-Type must be {CONTENT_TYPE}", "InvalidArgs")
        data = await _read_body(request)
        if not data:  # curl asks for the Digest challenge with an empty body
            self._authenticate_request(request)
        header, element = parse_envelope(data)
        try:
            self._authenticate_request(request, header)
        except SoapError:
            if element.tag != _PUBLIC_OPERATION:
                raise
        name = get_local_name(element)
        if element.tag not in HANDLERS:
            reason = f"{name[:64]} is not implemented"
            raise SoapError(reason, "ActionNotSupported", code="Receiver")
        if name == "GetStatus":
            await cast(_Connection, request.protocol).wait_for_status_interval()
        prefix, handler = HANDLERS[element.tag]
        base_url, get_stream_url = f"http://{request.host}", partial(self._get_stream_url, host)
        result = handler(
            OperationRequest(element, self._context, base_url, self._port, get_stream_url)
        )
        if isinstance(result, Command):
            self._report_event(request, name, result.arguments, is_query=False)
            result.execute()
            result = result.content
        else:
            self._report_event(request, name)
        return format_element(f"{prefix}:{name}Response", result)

    async def _create_snapshot_response(self, request: web.Request) -> web.Response:
        self._authenticate_request(request)
        self._report_event(request, "Snapshot")
        async with self._snapshot_lock:  # so that snapshots use at most one core
            image = await asyncio.to_thread(self._get_snapshot)
        headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
        return web.Response(body=image, content_type="image/jpeg", headers=headers)

    def _report_event(
        self, request: web.Request, operation: str, arguments: str = "", is_query: bool = True
    ) -> None:
        peer = request.get_extra_info("peername") or (request.remote or "", 0)
        address = format_address(*peer[:2])
        self._context.on_event(ClientEvent("onvif", address, operation, arguments, is_query))


async def _read_body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_REQUEST_BYTES:
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except _CLIENT_ERRORS:
        raise _HttpError(400, "the HTTP body is incomplete or invalid", "WellFormed") from None
    raise _HttpError(413, f"the request exceeds {MAX_REQUEST_BYTES} bytes", "InvalidArgs")


def _create_response(body: Xml, status: int = 200) -> web.Response:
    data = format_envelope(body)
    return web.Response(body=data, status=status, content_type=CONTENT_TYPE, charset="utf-8")
