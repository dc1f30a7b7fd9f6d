"""The server's access checks and limits."""

import asyncio
import gzip
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from support.onvif import (
    CREDENTIALS,
    JPEG,
    PROFILE,
    SOAP_HEADERS,
    ManualClock,
    RunningServer,
    format_ptz_request,
    format_token,
    run_server,
    wait_until,
)
from vptz.core.errors import InputError
from vptz.core.network.onvif import server as server_module
from vptz.core.network.server_context import Credentials

MOVE = format_ptz_request("GotoHomePosition")
SNAPSHOT = {"data": None, "method": "GET", "path": "/onvif/snapshot.jpg"}


def connect_socket(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def read_until_closed(connection):
    data = b""
    with suppress(ConnectionError):
        while chunk := connection.recv(65536):
            data += chunk
    return data


def test_only_the_clock_is_public():
    with run_server(credentials=CREDENTIALS) as server:
        prefixes = {"tds": "d", "trt": "m", "tptz": "p"}
        for tag, (prefix, _) in server_module.HANDLERS.items():
            name = tag.partition("}")[2]
            response = server.call_operation(f"{prefixes[prefix]}:{name}")
            assert response.status == (200 if name == "GetSystemDateAndTime" else 401), name
        assert server.send_request(**SNAPSHOT).status == 401
        assert [event.operation for event in server.events] == ["GetSystemDateAndTime"]


def test_token_must_be_authentic_recent_and_unused():
    with run_server(credentials=CREDENTIALS) as server:
        token, public_token = format_token(), format_token()
        assert server.call_operation("d:GetSystemDateAndTime", header=public_token).status == 200
        assert server.call_ptz("GetStatus", header=token).status == 200
        for header in (
            token,
            public_token,
            format_token(Credentials("admin", "wrong")),
            format_token(CREDENTIALS._replace(user="other")),
            format_token(clock_offset=-600),
            format_token(clock_offset=600),
            "<Security><UsernameToken><Nonce>é</Nonce></UsernameToken></Security>",
        ):
            response = server.call_ptz("GotoHomePosition", header=header)
            assert (response.status, response.fault_codes) == (400, ["Sender", "NotAuthorized"])
        assert server.commands == []


def test_urllib_logs_in_with_http_digest():
    credentials = Credentials("admin", "ascii only")
    with run_server(credentials=credentials) as server:
        url = f"http://127.0.0.1:{server.port}/onvif/"
        handler = urllib.request.HTTPDigestAuthHandler()
        handler.add_password("vptz", url, *credentials)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), handler)
        with opener.open(f"{url}snapshot.jpg") as response:
            assert (response.headers["Content-Type"], response.read()) == ("image/jpeg", JPEG)
        request = urllib.request.Request(f"{url}ptz_service", MOVE, SOAP_HEADERS)
        opener.open(request).close()
        replayed_headers = {**SOAP_HEADERS, "Authorization": request.get_header("Authorization")}
        assert server.send_request(MOVE, replayed_headers, path="/onvif/ptz_service").status == 401
        assert len(server.commands) == 1


def test_web_pages_cannot_steer_or_view():
    with run_server() as server:
        for headers, status in (
            ({"Host": "attacker.example:8080"}, 403),
            ({"Host": "127.0.0.1.example"}, 403),
            ({"Host": "<localhost>"}, 400),
            ({"Origin": "http://localhost:3000"}, 403),
            ({"Origin": "null"}, 403),
        ):
            assert server.send_request(MOVE, SOAP_HEADERS | headers).status == status
            assert server.send_request(**SNAPSHOT, headers=headers).status == status
        for content_type in "text/plain", "multipart/form-data", "text/plain; a=text/xml", "":
            assert server.send_request(MOVE, {"Content-Type": content_type}).status == 415
        assert server.send_request(None, method="OPTIONS").status == 405
        assert server.events == []


def test_urls_use_the_host_that_the_client_used():
    with run_server() as server:
        for operation, expected_url in (
            ("GetStreamUri", "rtsp://localhost:8554/stream?a=1&b=2"),
            ("GetSnapshotUri", "http://localhost:9/onvif/snapshot.jpg"),
        ):
            data = format_ptz_request(operation).replace(b"p:Get", b"m:Get")
            response = server.send_request(data, SOAP_HEADERS | {"Host": "localhost:9"})
            assert response.find_element("Uri").text == expected_url


def test_other_addresses_require_a_password():
    server = RunningServer(PROFILE, ManualClock(), host="192.0.2.1").server
    with pytest.raises(InputError, match="requires a password"):
        asyncio.run(server.start(0))


def test_malformed_messages_get_their_fault(tmp_path):
    (tmp_path / "token").write_text("main")
    entity = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{(tmp_path / "token").as_uri()}">]>'.encode()
    soap_1_1 = b"http://schemas.xmlsoap.org/soap/envelope/"
    with run_server() as server:
        for data, status, code in (
            (b"", 400, "WellFormed"),
            (MOVE[:-1], 400, "WellFormed"),
            (MOVE.decode().encode("utf-16"), 400, "WellFormed"),
            (b"<!DOCTYPE a>" + MOVE, 400, "WellFormed"),
            (entity + MOVE.replace(b"main", b"&x;"), 400, "WellFormed"),
            (MOVE.replace(b"device/wsdl", b"a" * 2000), 400, "WellFormed"),
            (b"<a>" * 9000 + b"</a>" * 9000, 500, "VersionMismatch"),
            (
                MOVE.replace(b"http://www.w3.org/2003/05/soap-envelope", soap_1_1),
                500,
                "VersionMismatch",
            ),
            (MOVE.replace(b"e:Body", b"e:Other"), 400, "TagMissing"),
            (MOVE.replace(b"GotoHome", b"SetHome"), 500, "ActionNotSupported"),
            (MOVE + b" " * 65536, 413, "InvalidArgs"),
            (iter([MOVE, b" " * 65536]), 413, "InvalidArgs"),
        ):
            response = server.send_request(data)
            assert (response.status, response.fault_codes[-1]) == (status, code)
        headers = SOAP_HEADERS | {"Content-Encoding": "gzip"}
        assert server.send_request(gzip.compress(MOVE), headers).status == 400
        assert server.commands == []
        assert server.send_request(iter([MOVE[:9], MOVE[9:]])).status == 200


def test_malformed_http_is_refused_without_a_log_entry(caplog):
    with run_server() as server, connect_socket(server) as connection:
        connection.sendall(b"POST /onvif/a HTTP/1.1\r\nAuthorization: secret\0\r\n\r\n")
        assert b" 400 " in read_until_closed(connection)
    assert caplog.records == []


def test_connection_count_is_limited():
    with run_server() as server:
        with ExitStack() as stack:
            for _ in range(64):
                stack.enter_context(connect_socket(server))
            assert b" 503 " in read_until_closed(stack.enter_context(connect_socket(server)))
        wait_until(lambda: not server.server._timers)
        assert server.send_request(MOVE).status == 200


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"POST /onvif/a HTTP/1.1\r\nHo",
        b"POST /onvif/a HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/xml\r\n"
        b"Content-Length: 9\r\n\r\n<",
    ],
)
def test_incomplete_request_times_out(monkeypatch, caplog, data):
    monkeypatch.setattr(server_module, "IDLE_TIMEOUT", 0.05)
    with run_server() as server, connect_socket(server) as connection:
        with suppress(ConnectionError):  # on a loaded machine, the timeout may come first
            connection.sendall(data)
        assert read_until_closed(connection) == b""
    assert caplog.records == []


def test_disconnects_quirk_closes_an_active_connection(monkeypatch):
    monkeypatch.setattr(server_module, "DISCONNECT_INTERVAL", 0.1)
    with run_server(quirks=["disconnects"]) as server, connect_socket(server) as connection:

        def is_closed():
            with suppress(ConnectionError):
                connection.sendall(b"GET /onvif/snapshot.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
                return not connection.recv(65536)
            return True

        wait_until(is_closed)


@pytest.mark.slow
def test_fuzzed_messages_under_a_memory_limit():
    command = [sys.executable, "-m", "support.onvif_fuzzing", "3000", "1"]
    directory = Path(__file__).parents[3]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")


def test_status_replies_on_one_connection_are_paced(monkeypatch):
    monkeypatch.setattr(server_module, "MIN_STATUS_INTERVAL", 0.05)
    with run_server() as server, closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        request, start_time = format_ptz_request("GetStatus"), time.perf_counter()
        for _ in range(5):
            connection.request("POST", "/onvif/ptz_service", request, SOAP_HEADERS)
            assert b"PTZStatus" in connection.getresponse().read()
        assert time.perf_counter() - start_time > 0.12
