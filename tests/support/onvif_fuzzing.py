"""Fuzzes the ONVIF server, discovery and the client's parsers under a memory limit.

python -m support.onvif_fuzzing ROUNDS SEED

The server logs an unexpected exception to stderr, which must therefore stay empty.
"""

import math
import random
import socket
import sys
from contextlib import closing, suppress
from unittest.mock import patch

from support.fuzzing import mutate_bytes
from support.onvif import (
    CREDENTIALS,
    FOV_SPACE,
    PROBE,
    PROFILE,
    format_ptz_request,
    format_request,
    format_token,
    run_server,
)
from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.network.onvif import client
from vptz.core.network.onvif.device import OnvifDevice
from vptz.core.network.onvif.discovery import DiscoveryServer
from vptz.core.network.server_context import Credentials

MEMORY_LIMIT_BYTES = 2**30
VECTOR = '<PanTilt x="0.5" y="-0.5"/><Zoom x="0.5"/>'
SPEED = '<p:Speed><PanTilt x="0.5" y="1"/><Zoom x="1"/></p:Speed>'
PTZ_REQUESTS = {
    "AbsoluteMove": f"<p:Position>{VECTOR}</p:Position>{SPEED}",
    "RelativeMove": f'<p:Translation><PanTilt x="1" y="1" space="{FOV_SPACE}"/></p:Translation>',
    "ContinuousMove": f"<p:Velocity>{VECTOR}</p:Velocity><p:Timeout>PT1.5S</p:Timeout>",
    "Stop": "<p:PanTilt>true</p:PanTilt>",
    "SetPreset": "<p:PresetName>door</p:PresetName><p:PresetToken>3</p:PresetToken>",
    "GotoPreset": f"<p:PresetToken>0</p:PresetToken>{SPEED}",
}
VALUES = [b"NaN", b"-INF", b"1e308", b"-0", b"1e-320", b"", b"&#0;", b"&lt;", b"9" * 400, b"[:"]


def mutate_xml(data, rng):
    """Half of the mutations replace one value, so that the message stays well-formed."""
    if rng.random() < 0.5:
        return bytes(mutate_bytes(data, rng))
    start, end = rng.choice([(b'="', b'"'), (b">", b"<")])
    offset = data.find(start, rng.randrange(len(data))) + len(start)
    return data[:offset] + rng.choice(VALUES) + data[data.find(end, offset) :]


def format_http_request(body, rng):
    framing = f"Content-Length: {len(body)}"
    if rng.random() < 0.5:
        framing, body = "Transfer-Encoding: chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    head = (
        "POST /onvif/ptz_service HTTP/1.1\r\nHost: localhost:80\r\n"
        'Content-Type: application/soap+xml; charset=utf-8; action="a"\r\n'
        'Authorization: Digest username="admin", nonce="00", nc=1, qop=auth, response="00"\r\n'
        f"Connection: close\r\n{framing}\r\n\r\n"
    )
    return bytes(mutate_bytes(head.encode(), rng)) + body


def fuzz_soap(rounds, rng):
    samples = [format_ptz_request(*item) for item in PTZ_REQUESTS.items()]
    samples.append(format_request("d:GetCapabilities", "<d:Category>All</d:Category>"))
    with run_server() as server:
        discovery = DiscoveryServer(server.context, server.port)
        for _ in range(rounds):
            command_count = len(server.commands)
            response = server.send_request(mutate_xml(rng.choice(samples), rng))
            if response.status != 200:
                assert response.fault_codes and len(server.commands) == command_count
            assert all(map(math.isfinite, server.get_final_position()))
            discovery.create_reply(mutate_xml(PROBE, rng), "127.0.0.1")
        assert len(server.commands) > rounds / 50
        assert server.call_ptz("GetPresets").find_element("Preset") is not None


def fuzz_http_and_tokens(rounds, rng):
    with run_server(credentials=CREDENTIALS) as server:
        for _ in range(rounds):
            token = format_token(Credentials("admin", "wrong"))
            body = format_ptz_request("GotoHomePosition", header=rng.choice([token, ""]))
            assert server.send_request(mutate_xml(body, rng)).fault_codes
            with (
                socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection,
                suppress(ConnectionError),
            ):
                connection.sendall(format_http_request(body, rng))
                connection.shutdown(socket.SHUT_WR)
                assert b" 500 " not in connection.recv(32)
        assert server.commands == []
        assert server.call_ptz("GetStatus", header=format_token()).status == 200


def fuzz_client(rounds, rng):
    read_response, create_connection = client._read_response, client.OnvifClient._create_connection

    def read_mutated_response(response):
        data = read_response(response)
        return mutate_xml(data, rng) if rng.random() < 0.3 else data

    with (
        run_server(credentials=CREDENTIALS) as server,
        patch.object(client, "_read_response", read_mutated_response),
        # A mutated service address must not lead to another port of this machine.
        patch.object(
            client.OnvifClient,
            "_create_connection",
            lambda self, port: create_connection(self, server.port),
        ),
    ):
        for _ in range(rounds):
            with (
                suppress(DeviceError),
                closing(OnvifDevice("127.0.0.1", server.port, CREDENTIALS, PROFILE)) as device,
            ):
                assert all(map(math.isfinite, device.get_status()[:4]))
                device.move_absolute(AxisPositions(1, 2, 0.5))
                device.move_continuous(AxisRates(1, -2, 0.5), 1)
                device.get_stream_url()


def main(rounds, seed):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    rng = random.Random(seed)
    fuzz_soap(rounds, rng)
    fuzz_http_and_tokens(rounds // 2, rng)
    fuzz_client(rounds // 10, rng)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
