"""An RTSP server that sends one live H.264 stream to several clients."""

import asyncio
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from vptz.core.network.access import DigestAuthenticator, format_address
from vptz.core.network.rtsp.encoder import EncodedFrame
from vptz.core.network.rtsp.messages import (
    STREAM_PATH,
    TRACK_NAME,
    Request,
    RtspError,
    format_response,
    format_sdp,
    parse_transport,
    read_request,
)
from vptz.core.network.rtsp.rtp import H264Packetizer, PacketizedFrame, RtpSource
from vptz.core.network.rtsp.transports import (
    MAX_QUEUED_BYTES,
    InterleavedTransport,
    UdpTransport,
    open_udp_transport,
)
from vptz.core.network.server_context import ClientEvent, ServerContext
from vptz.core.network.tcp_listener import CLOSE_TIMEOUT, TcpListener

IDLE_TIMEOUT = 60  # seconds
_STATE_METHODS = ("SETUP", "PLAY", "PAUSE", "TEARDOWN")
_QUERY_METHODS = ("OPTIONS", "DESCRIBE", "GET_PARAMETER", "SET_PARAMETER")
_STREAM_URI = re.compile(
    rf"(?:(?P<scheme>rtsp[a-z]?://)(?:[^/]*@)?(?P<host>[^/@]*))?"
    rf"{STREAM_PATH}(?:/{TRACK_NAME})?/?(?:\?.*)?"
)


@dataclass
class _Session:
    transport: InterleavedTransport | UdpTransport
    identifier: str = field(default_factory=lambda: secrets.token_hex(8))
    source: RtpSource = field(default_factory=RtpSource)
    is_playing: bool = False
    needs_keyframe: bool = True


@dataclass(eq=False)
class _Client:
    """A connection. It has at most one session, which ends with it."""

    writer: asyncio.StreamWriter
    timeout: asyncio.Timeout
    address: str
    session: _Session | None = None
    token: object = field(default_factory=object)  # binds Digest nonces to this connection

    def restart_timeout(self) -> None:
        if not self.timeout.expired():
            self.timeout.reschedule(asyncio.get_running_loop().time() + IDLE_TIMEOUT)

    def end_session(self) -> None:
        if self.session:
            self.session.transport.close()
            self.session = None


class RtspServer:
    """Serves rtsp://HOST:PORT/stream. Both callbacks run on the event loop.

    `on_play` is called for each PLAY. `request_keyframe` is called when a client joins, and for
    each frame that a client skips while it waits for a keyframe.
    """

    def __init__(
        self,
        context: ServerContext,
        on_play: Callable[[], None] = lambda: None,
        request_keyframe: Callable[[], None] = lambda: None,
    ) -> None:
        self._context, self._on_play, self._request_keyframe = context, on_play, request_keyframe
        self._authenticator = context.credentials and DigestAuthenticator(context.credentials)
        self._listener = TcpListener(context, self._serve_client, format_response(503, {}))
        self._packetizer = H264Packetizer(context.size, context.fps)
        self._clients: list[_Client] = []
        self._keyframe = b""
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def client_addresses(self) -> list[str]:
        """The host:port of each client that is playing. Thread-safe."""
        return [
            client.address
            for client in self._clients.copy()
            if (session := client.session) and session.is_playing
        ]

    async def start(self, port: int) -> int:
        """Listen on `port`, or on a free port if it is 0, and return the port."""
        self._loop = asyncio.get_running_loop()
        return await self._listener.start(port)

    async def close(self) -> None:
        """End each client's stream, and wait up to CLOSE_TIMEOUT for it to disconnect."""
        self._loop = None
        for client in self._clients:
            if (session := client.session) and session.is_playing:
                session.transport.send_rtp([session.source.build_final_packet()])
                # Over UDP, FFmpeg would read a BYE before the packets that it has queued.
                if isinstance(session.transport, InterleavedTransport):
                    session.transport.send_rtcp(session.source.build_goodbye())
                else:
                    client.end_session()
        # Closing first would discard the video that is still queued for a client.
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                while self.client_addresses:
                    await asyncio.sleep(CLOSE_TIMEOUT / 50)
        await self._listener.close()
        self._packetizer.close()

    def publish_frame(self, frame: EncodedFrame, exposure_time: float) -> None:
        """Send `frame` to the clients. Thread-safe; `exposure_time` is a `time.monotonic` time."""
        if loop := self._loop:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._broadcast_frame, frame, exposure_time)

    def _broadcast_frame(self, frame: EncodedFrame, exposure_time: float) -> None:
        if frame.is_keyframe:
            self._keyframe = frame.data
        if self._loop and self._clients:
            packetized_frame = self._packetizer.packetize_frame(frame, exposure_time)
            for client in self._clients:
                if client.session and client.session.is_playing:
                    self._send_frame(client, client.session, packetized_frame)

    def _send_frame(self, client: _Client, session: _Session, frame: PacketizedFrame) -> None:
        if session.transport.is_congested:
            session.needs_keyframe = True
            return
        if session.needs_keyframe and not frame.is_keyframe:
            self._request_keyframe()
            return
        session.needs_keyframe = False
        if report := session.source.build_report_if_due(frame):
            session.transport.send_rtcp(report)
            if isinstance(session.transport, InterleavedTransport):
                client.restart_timeout()  # a TCP client that reads the stream is not idle
        session.transport.send_rtp(session.source.build_packets(frame))

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # Above the level at which frames are dropped, so that video does not block requests.
        writer.transport.set_write_buffer_limits(4 * MAX_QUEUED_BYTES)
        async with asyncio.timeout(IDLE_TIMEOUT) as timeout:
            address = format_address(*writer.get_extra_info("peername")[:2])
            client = _Client(writer, timeout, address)
            self._clients.append(client)
            try:
                while True:
                    if request := await read_request(reader):
                        writer.write(await self._build_response(client, request))
                        await writer.drain()
                    await asyncio.sleep(0)  # buffered input must not starve the other clients
            except RtspError as error:
                writer.write(format_response(error.status, error.headers))
            finally:
                self._clients.remove(client)
                client.end_session()

    async def _build_response(self, client: _Client, request: Request) -> bytes:
        headers = {"CSeq": request.headers["cseq"], "Server": "vptz"}
        try:
            self._check_authorization(client, request)
            client.restart_timeout()
            _validate_request(request, client.session)
            method_headers, body = await self._execute_request(client, request)
        except RtspError as error:
            return format_response(error.status, headers | error.headers)
        if client.session:
            headers["Session"] = f"{client.session.identifier};timeout={IDLE_TIMEOUT}"
        return format_response(200, headers | method_headers, body)

    def _check_authorization(self, client: _Client, request: Request) -> None:
        if self._authenticator:
            challenge = self._authenticator.authenticate(
                request.method, request.uri, request.headers.get("authorization"), client.token
            )
            if challenge:
                raise RtspError(401, {"WWW-Authenticate": challenge})

    async def _execute_request(
        self, client: _Client, request: Request
    ) -> tuple[dict[str, str], bytes]:
        """Return the headers and the body of the response to a valid request."""
        method, headers, body = request.method, {}, b""
        if method == "SETUP":
            headers["Transport"] = await _set_up_session(client, request)
        is_query = method in _QUERY_METHODS
        arguments = headers.get("Transport", "")  # not the URI, which may contain the password
        self._context.on_event(ClientEvent("rtsp", client.address, method, arguments, is_query))
        if method == "OPTIONS":
            headers["Public"] = ", ".join(_QUERY_METHODS + _STATE_METHODS)
        elif method == "DESCRIBE":
            headers = {"Content-Base": _get_base_uri(request), "Content-Type": "application/sdp"}
            body = format_sdp(self._context.fps, self._keyframe)
        elif method == "TEARDOWN":
            client.end_session()
        elif method == "PAUSE" and (session := client.session):
            session.is_playing, session.needs_keyframe = False, True
        elif method == "PLAY" and (session := client.session):
            track_uri = _get_base_uri(request) + TRACK_NAME
            headers["Range"] = "npt=now-"
            headers["RTP-Info"] = f"url={track_uri};seq={session.source.sequence_number}"
            session.is_playing = True
            self._request_keyframe()
            self._on_play()
        return headers, body


def _validate_request(request: Request, session: _Session | None) -> None:
    if request.method not in _STATE_METHODS + _QUERY_METHODS:
        raise RtspError(501)
    if required_option := request.headers.get("require"):
        raise RtspError(551, {"Unsupported": required_option})
    if request.method in ("DESCRIBE", *_STATE_METHODS) and not _STREAM_URI.fullmatch(request.uri):
        raise RtspError(404)
    identifier = request.headers.get("session", "").partition(";")[0].strip()
    needs_session = bool(identifier) or request.method in ("PLAY", "PAUSE", "TEARDOWN")
    if needs_session and not (session and session.identifier == identifier):
        raise RtspError(454)
    if request.method == "SETUP" and session and session.is_playing:
        raise RtspError(455)
    if request.method.endswith("_PARAMETER") and request.body.strip():
        raise RtspError(451)


async def _set_up_session(client: _Client, request: Request) -> str:
    """Give the client a session with the requested transport, and return the Transport header."""
    peer_host = client.writer.get_extra_info("peername")[0]
    transport_request = parse_transport(request.headers.get("transport", ""), peer_host)
    transport = (
        InterleavedTransport(client.writer, transport_request)
        if transport_request.is_interleaved
        else await open_udp_transport(client.writer, transport_request, client.restart_timeout)
    )
    session = _Session(transport)
    if client.session:
        session.identifier = client.session.identifier
    client.end_session()
    client.session = session
    return f"{transport.header};ssrc={session.source.ssrc:08X}"


def _get_base_uri(request: Request) -> str:
    """Return the stream's URI as the client wrote it, without credentials or a query."""
    match = _STREAM_URI.fullmatch(request.uri)
    assert match
    return f"{match['scheme'] or ''}{match['host'] or ''}{STREAM_PATH}/"
