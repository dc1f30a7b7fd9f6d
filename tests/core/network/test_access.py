import hashlib
import re

import pytest

from support.onvif import ManualClock
from vptz.core.errors import InputError
from vptz.core.network import access
from vptz.core.network.access import DigestAuthenticator, NonceCache, read_password
from vptz.core.network.server_context import Credentials

CREDENTIALS = Credentials("admin", "secret")


def format_authorization(challenge, count=None, password="secret", method="GET", uri="/a,b"):
    def hash_text(text):
        return hashlib.md5(text.encode()).hexdigest()

    nonce = re.search(r'nonce="(\w+)"', challenge)[1]
    middle = f"{nonce}:{count:08x}:abc:auth" if count else nonce
    response = hash_text(
        f"{hash_text(f'admin:vptz:{password}')}:{middle}:{hash_text(f'{method}:{uri}')}"
    )
    suffix = f', qop="auth", nc={count:08x}, cnonce="abc"' if count else ""
    return f'Digest username="admin", nonce="{nonce}", uri="{uri}", response="{response}"{suffix}'


def test_response_matches_the_example_of_rfc_2617():
    fields = access.parse_digest_header(
        'Digest realm="testrealm@host.com", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093",'
        ' uri="/dir/index.html", qop=auth, nc=00000001, cnonce="0a4f113b"'
    )
    response = access.compute_digest_response(
        Credentials("Mufasa", "Circle Of Life"), "GET", fields
    )
    assert response == "6629fae49393a05397450978507c4ef1"


def test_nonce_count_must_increase():
    authenticate = DigestAuthenticator(CREDENTIALS).authenticate
    challenge = authenticate("GET", "/a,b", None)
    results = [
        authenticate("GET", "/a,b", format_authorization(challenge, count)) is None
        for count in (1, 1, 3, 2, None, 4)
    ]
    assert results == [True, False, True, False, False, True]


def test_nonce_without_a_count_is_bound_to_its_rtsp_connection():
    authenticate = DigestAuthenticator(CREDENTIALS).authenticate
    header = format_authorization(authenticate("GET", "/a,b", None))
    results = [authenticate("GET", "/a,b/track", header, index) is None for index in (0, 0, 1)]
    assert results == [True, True, False]
    header = format_authorization(authenticate("GET", "/a,b", None))
    assert [authenticate("GET", "/a,b", header) is None for _ in range(2)] == [True, False]


@pytest.mark.parametrize("change", [{"password": "é"}, {"method": "PUT"}, {"uri": "/other"}])
def test_digest_of_another_request_is_refused(change):
    authenticate = DigestAuthenticator(CREDENTIALS).authenticate
    header = format_authorization(authenticate("GET", "/a,b", None), 1, **change)
    assert "stale" not in authenticate("GET", "/a,b", header)


def test_expired_or_foreign_nonce_is_stale():
    clock = ManualClock()
    authenticate = DigestAuthenticator(CREDENTIALS, clock).authenticate
    foreign = DigestAuthenticator(CREDENTIALS).authenticate("GET", "/", None)
    assert "stale=TRUE" in authenticate("GET", "/a,b", format_authorization(foreign, 1))
    challenge = authenticate("GET", "/a,b", None)
    clock.time += 301
    assert "stale=TRUE" in authenticate("GET", "/a,b", format_authorization(challenge, 1))


@pytest.mark.parametrize("header", ["", "Basic YTpi", "Digest", 'Digest ="', "Digest nonce=\udcff"])
def test_malformed_header_gets_a_challenge(header):
    assert DigestAuthenticator(CREDENTIALS).authenticate("GET", "/", header).startswith("Digest ")


def test_evicted_nonces_cannot_be_replayed():
    cache = NonceCache(lifetime=100, capacity=3)
    for index in range(10):
        cache.set_state(bytes([index]), True, created=index, now=10)
    assert len(cache) == 3
    assert all(cache.is_expired(i, 10) or cache.get_state(bytes([i])) for i in range(10))
    assert not cache.is_expired(10, 10)


def test_loopback_hosts():
    assert all(map(access.is_loopback_host, ["127.0.0.2", "::1", "[::1]", "LOCALHOST"]))
    assert not any(map(access.is_loopback_host, ["", "0.0.0.0", "::", "127.0.0.1.example.com"]))


def test_password_sources_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt: "typed")
    monkeypatch.setenv("VPTZ_PASSWORD", "variable")
    (tmp_path / "password").write_bytes("\ufeff sécret \r\nsecond line".encode())
    assert read_password(tmp_path / "password", True) == " sécret "
    assert read_password(None, True) == "variable"
    monkeypatch.setenv("VPTZ_PASSWORD", "")
    assert (read_password(None, True), read_password(None, False)) == ("typed", None)


@pytest.mark.parametrize("content", [None, b"\n", b"secret\xff", b"secret" * 1000])
def test_invalid_password_file_is_named_but_not_shown(tmp_path, content):
    if content:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="file: ") as error:
        read_password(tmp_path / "file", False)
    assert "secret" not in str(error.value).partition("file: ")[2]
