"""The WS-Security UsernameToken with a password digest, which ONVIF clients put in the header."""

import base64
import hashlib
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from xml.etree.ElementTree import Element

from vptz.core.network.access import NonceCache, is_same_secret
from vptz.core.network.onvif.soap import SoapError, Xml, find_text, format_element
from vptz.core.network.server_context import Credentials

MAX_CLOCK_SKEW = 60.0  # seconds
_PREFIX = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"


def format_timestamp(timestamp: float) -> str:
    text = datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def format_security_header(credentials: Credentials, timestamp: float) -> Xml:
    nonce, created = secrets.token_bytes(16), format_timestamp(timestamp)
    token = format_element(
        "wsse:UsernameToken",
        format_element("wsse:Username", credentials.user),
        format_element(
            "wsse:Password",
            _compute_digest(nonce, created, credentials.password),
            Type=f"{_PREFIX}username-token-profile-1.0#PasswordDigest",
        ),
        format_element(
            "wsse:Nonce",
            base64.b64encode(nonce).decode(),
            EncodingType=f"{_PREFIX}soap-message-security-1.0#Base64Binary",
        ),
        format_element("wsu:Created", created),
    )
    declarations = {
        "xmlns:wsse": f"{_PREFIX}wssecurity-secext-1.0.xsd",
        "xmlns:wsu": f"{_PREFIX}wssecurity-utility-1.0.xsd",
    }
    return format_element("wsse:Security", token, **declarations)


class TokenAuthenticator:
    def __init__(self, credentials: Credentials, clock: Callable[[], float] = time.time) -> None:
        self._credentials, self._clock = credentials, clock
        self._nonces = NonceCache(MAX_CLOCK_SKEW)

    def verify_token(self, token: Element) -> None:
        """Raise SoapError unless the UsernameToken element is authentic, recent and unused."""
        created_text = find_text(token, "Created")
        try:
            nonce = base64.b64decode(find_text(token, "Nonce"))
            created = datetime.fromisoformat(created_text)
        except ValueError:
            raise _create_error("the token needs a PasswordDigest, Nonce and Created") from None
        digest = _compute_digest(nonce, created_text, self._credentials.password)
        if not (
            is_same_secret(find_text(token, "Password"), digest)
            & is_same_secret(find_text(token, "Username"), self._credentials.user)
        ):
            raise _create_error("wrong user name or password")
        timestamp = created.replace(tzinfo=created.tzinfo or UTC).timestamp()
        now = self._clock()
        if self._nonces.is_expired(timestamp, now):
            raise _create_error(f"Created must be within {MAX_CLOCK_SKEW:g} s of the device's time")
        key = hashlib.blake2s(nonce, digest_size=12).digest()
        if self._nonces.get_state(key):
            raise _create_error("the Nonce was already used")
        self._nonces.set_state(key, True, timestamp, now)


def _compute_digest(nonce: bytes, created: str, password: str) -> str:
    data = nonce + (created + password).encode("utf-8", "surrogateescape")
    return base64.b64encode(hashlib.sha1(data).digest()).decode()


def _create_error(cause: str) -> SoapError:
    return SoapError(f"Sender not authorized: {cause}", "NotAuthorized")
