import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.onvif import PROBE, PROFILE, ManualClock, Response, RunningServer
from vptz.core.network.onvif.discovery import DiscoveryServer

# The interface has no peer, so multicast only loops back to the namespace's own sockets.
NAMESPACE_SETUP = (
    "ip link set lo up multicast on && ip address add 192.0.2.1/24 dev lo && "
    "ip route add 224.0.0.0/4 dev lo src 192.0.2.1"
)
SEARCH_SCRIPT = """
import asyncio, json
from wsdiscovery import QName, Scope
from wsdiscovery.discovery import ThreadedWSDiscovery
from support.onvif import PROFILE, ManualClock, RunningServer
from vptz.core.network.onvif.discovery import DiscoveryServer

def search_cameras():
    client = ThreadedWSDiscovery(ttl=1, relates_to=True)
    client.start()
    types = [QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dp0")]
    scopes = [Scope("onvif://www.onvif.org/Profile/Streaming")]
    while not (services := client.searchServices(types, scopes, timeout=1)):
        pass
    client.stop()
    return [service.getXAddrs() for service in services]

async def main():
    server = DiscoveryServer(RunningServer(PROFILE, ManualClock(), host="192.0.2.1").context, 8080)
    await server.start()
    print(json.dumps(await asyncio.to_thread(search_cameras)))
    await server.close()

asyncio.run(main())
"""


def create_reply(data):
    server = DiscoveryServer(RunningServer(PROFILE, ManualClock()).context, 8080)
    result = server.create_reply(data, "127.0.0.1")
    return result and Response(200, None, result[1])


def test_matching_probe_and_resolve_get_the_service_address():
    reply = create_reply(PROBE)
    assert reply.find_element("RelatesTo").text == "urn:a&b"
    assert reply.find_element("XAddrs").text == "http://127.0.0.1:8080/onvif/device_service"
    address = reply.find_element("Address").text
    reference = f"<EndpointReference><Address>{address}</Address></EndpointReference><Types>"
    resolve = PROBE.replace(b"Probe", b"Resolve").replace(b"<Types>", reference.encode())
    assert create_reply(resolve).find_element("ResolveMatch") is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"NetworkVideoTransmitter", b"Printer"),
        (b"org/Profile", b"org/Prof"),
        (b"Probe", b"Resolve"),
        (b"Probe", b"ProbeMatches"),
        (b"urn:a", b"a" * 300),
        (b"</e:Body>", b""),
    ],
)
def test_other_messages_get_no_reply(old, new):
    assert create_reply(PROBE.replace(old, new)) is None


@pytest.mark.slow
def test_wsdiscovery_finds_the_camera_in_a_network_namespace():
    command = ["unshare", "--map-root-user", "--net", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*command, NAMESPACE_SETUP]).returncode:
        pytest.skip("network namespaces are not available")
    command += [f'{NAMESPACE_SETUP} && exec "$0" -c "$1"', sys.executable, SEARCH_SCRIPT]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[3], timeout=120)
    assert json.loads(output) == [["http://192.0.2.1:8080/onvif/device_service"]]
