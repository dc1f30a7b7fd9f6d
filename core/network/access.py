"""Access control that the protocol servers share: passwords, HTTP Digest and replay detection."""

import getpass
import hashlib
import heapq
import hmac
import ipaddress
import os
import secrets
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from urllib.request import parse_http_list

from vptz.core.errors import InputError, format_os_error
from vptz.core.network.server_context import Credentials

PASSWORD_VARIABLE = "VPTZ_PASSWORD"
MAX_PASSWORD_BYTES = 1024
REALM = "vptz"
NONCE_LIFETIME = 300.0  # seconds
MAX_NONCES = 65_536


def is_loopback_host(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address. No name is resolved."""
    try:
        address = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def format_address(host: str, port: int) -> str:
    """Return host:port, with an IPv6 address in brackets as a URL requires."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_password(password_file: Path | None, prompt: bool) -> str | None:
    """Return the first line of `password_file`, else VPTZ_PASSWORD, else the answer to a prompt.

    Returns None if there is none. Pass `prompt` only if standard input is a terminal.
    """
    if password_file is None:
        password = os.environ.get(PASSWORD_VARIABLE)
        return password or (getpass.getpass("Password: ") if prompt else None) or None
    try:
        with password_file.open("rb") as file:
            line = file.readline(MAX_PASSWORD_BYTES + 2).rstrip(b"\r\n")
        password = line.decode("utf-8-sig")
    except OSError as error:
        raise InputError(format_os_error(error)) from None
    except UnicodeDecodeError:
        raise InputError(f"{password_file}: not UTF-8 text; save the file as UTF-8") from None
    if not password or len(line) > MAX_PASSWORD_BYTES:
        raise InputError(
            f"{password_file}: the first line must be a password of 1 to {MAX_PASSWORD_BYTES} bytes"
        )
    return password


def is_same_secret(first: str, second: str) -> bool:
    """Compare in constant time. Unlike `hmac.compare_digest`, this accepts any string."""
    return hmac.compare_digest(_encode_text(first), _encode_text(second))


class NonceCache:
    """The state of each used nonce, in bounded memory. An evicted nonce counts as expired."""

    def __init__(self, lifetime: float, capacity: int = MAX_NONCES) -> None:
        self._lifetime, self._capacity = lifetime, capacity
        self._states: dict[bytes, object] = {}
        self._heap: list[tuple[float, bytes]] = []
        self._last_evicted_time = float("-inf")

    def __len__(self) -> int:
        return len(self._states)

    def is_expired(self, created: float, now: float) -> bool:
        return created <= self._last_evicted_time or abs(now - created) > self._lifetime

    def get_state(self, nonce: bytes) -> object:
        """Return the state stored for `nonce`, or None if it is unused."""
        return self._states.get(nonce)

    def set_state(self, nonce: bytes, state: object, created: float, now: float) -> None:
        if nonce not in self._states:
            heapq.heappush(self._heap, (created, nonce))
        self._states[nonce] = state
        while len(self._heap) > self._capacity or self._heap[0][0] < now - self._lifetime:
            self._last_evicted_time, evicted = heapq.heappop(self._heap)
            del self._states[evicted]


class DigestAuthenticator:
    """The server side of Digest authentication (RFC 2617), for HTTP and RTSP.

    Nonces are signed, so only a client that knows the password occupies memory.
    """

    def __init__(
        self, credentials: Credentials, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._credentials, self._clock = credentials, clock
        self._key = secrets.token_bytes(32)
        self._start_time = clock()
        self._nonces = NonceCache(NONCE_LIFETIME)

    def authenticate(
        self, method: str, uri: str, authorization: str | None, connection: Hashable = None
    ) -> str | None:
        """Return None if the request is authentic, else the WWW-Authenticate value of its 401.

        `authorization` is the request's Authorization header. An RTSP server passes `connection`,
        a value that no other connection ever has, such as a counter. GStreamer and live555 send no
        nonce count, and live555 signs the session's URI in every request, so for them a nonce is
        valid only on the connection that first used it.
        """
        fields = parse_digest_header(authorization or "")
        nonce = fields.get("nonce", "")
        expected = compute_digest_response(self._credentials, method, {**fields, "realm": REALM})
        is_authentic = (
            is_same_secret(fields.get("response", "").lower(), expected)
            & is_same_secret(fields.get("username", ""), self._credentials.user)
            & (connection is not None or fields.get("uri") == uri)
        )
        if is_authentic and self._consume_nonce(nonce, fields, connection):
            return None
        # live555 parses realm, nonce and stale in this order only.
        stale = ", stale=TRUE" if is_authentic else ""
        nonce = self._sign_nonce(f"{int(self._get_time() * 1e6):016x}{secrets.token_hex(8)}")
        return f'Digest realm="{REALM}", nonce="{nonce}"{stale}, qop="auth", algorithm=MD5'

    def _get_time(self) -> float:
        return self._clock() - self._start_time

    def _sign_nonce(self, prefix: str) -> str:
        return prefix + hmac.new(self._key, _encode_text(prefix), "sha256").hexdigest()[:24]

    def _consume_nonce(self, nonce: str, fields: dict[str, str], connection: Hashable) -> bool:
        if not is_same_secret(nonce, self._sign_nonce(nonce[:32])):
            return False
        created, now = int(nonce[:16], 16) / 1e6, self._get_time()
        if self._nonces.is_expired(created, now):
            return False
        previous = self._nonces.get_state(nonce.encode())
        state: object
        if "qop" in fields:
            try:
                state = count = int(fields.get("nc", ""), 16)
            except ValueError:
                return False
            is_unused = previous is None or (isinstance(previous, int) and count > previous)
        else:
            state = (connection,)
            is_unused = previous is None or (connection is not None and previous == state)
        if is_unused:
            self._nonces.set_state(nonce.encode(), state, created, now)
        return is_unused


def parse_digest_header(header: str) -> dict[str, str]:
    """Return the parameters of a Digest header by lower-case name; empty for another scheme."""
    scheme, _, parameters = header.strip().partition(" ")
    if scheme.lower() != "digest":
        return {}
    pairs = (item.partition("=") for item in parse_http_list(parameters))
    return {
        name.strip().lower(): value.strip().removeprefix('"').removesuffix('"')
        for name, _, value in pairs
    }


def compute_digest_response(credentials: Credentials, method: str, fields: dict[str, str]) -> str:
    """Return the `response` parameter for the other parameters of an Authorization header."""
    algorithm = "sha256" if fields.get("algorithm", "").upper() == "SHA-256" else "md5"

    def hash_parts(*parts: str) -> str:
        return hashlib.new(algorithm, _encode_text(":".join(parts))).hexdigest()

    names = ("nonce", "nc", "cnonce", "qop") if "qop" in fields else ("nonce",)
    return hash_parts(
        hash_parts(credentials.user, fields.get("realm", ""), credentials.password),
        *(fields.get(name, "") for name in names),
        hash_parts(method, fields.get("uri", "")),
    )


def _encode_text(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
