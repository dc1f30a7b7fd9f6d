"""The calls of Frigate and Home Assistant, in their order, through their ONVIF library."""

import asyncio
import runpy
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onvif
import pytest
from onvif.util import is_auth_error
from zeep.exceptions import Fault

from support.onvif import CREDENTIALS, JPEG, run_server
from vptz.core.camera.profile import load_profile

POLL_INTERVAL = 0.05  # seconds on the camera's manual clock


def run_client(server, use_camera, credentials=CREDENTIALS):
    async def connect_camera():
        camera = onvif.ONVIFCamera("127.0.0.1", server.port, *credentials, no_cache=True)
        try:
            await camera.update_xaddrs()
            return await use_camera(camera)
        finally:
            await camera.close()

    return asyncio.run(connect_camera())


async def calibrate_like_frigate(server, camera):
    """Return the size and the duration of each of the 30 moves."""
    media = await camera.create_media_service()
    camera.get_definition("ptz")
    [profile] = await media.GetProfiles()
    configuration, token = profile.PTZConfiguration, {"ProfileToken": profile.token}
    assert profile.VideoEncoderConfiguration and configuration.DefaultContinuousPanTiltVelocitySpace
    assert configuration.DefaultRelativePanTiltTranslationSpace
    ptz = await camera.create_ptz_service()
    assert (await media.GetVideoSources())[0].token
    options = await ptz.GetConfigurationOptions({"ConfigurationToken": configuration.token})
    [fov_space] = [
        space
        for space in options.Spaces.RelativePanTiltTranslationSpace
        if "TranslationSpaceFov" in space.URI
    ]
    assert (fov_space.XRange.Min, fov_space.YRange.Max) == (-1, 1)
    move = ptz.create_type("RelativeMove")
    move.ProfileToken, move.Translation = profile.token, (await ptz.GetStatus(token)).Position
    move.Translation.PanTilt.space = fov_space.URI
    del move["Translation"]["Zoom"]
    move.Speed = {"PanTilt": {"x": 1, "y": 1}}
    presets = {preset.Name.lower(): preset.token for preset in await ptz.GetPresets(token)}
    # The library's WSDL predates this attribute, so Frigate finds it among the unknown ones.
    assert (await ptz.GetServiceCapabilities())._attr_1["MoveStatus"] == "true"

    async def wait_until_idle():
        while True:
            status = await ptz.GetStatus(token)
            if (status.MoveStatus.PanTilt, status.MoveStatus.Zoom) == ("IDLE", "IDLE"):
                return status
            server.clock.time += POLL_INTERVAL

    zoom_range = options.Spaces.AbsoluteZoomPositionSpace[0].XRange
    for zoom in zoom_range.Min, zoom_range.Max:
        await ptz.AbsoluteMove({**token, "Position": {"Zoom": zoom}, "Speed": {"Zoom": 1}})
        assert (await wait_until_idle()).Position.Zoom.x == zoom
    sizes, durations = np.linspace(0, 1, 30), []
    for size in sizes:
        await ptz.GotoPreset({**token, "PresetToken": presets["home"]})
        await wait_until_idle()
        start_time = server.clock()
        move.Translation.PanTilt.x = move.Translation.PanTilt.y = size
        await ptz.RelativeMove(move)
        await wait_until_idle()
        durations.append(server.clock() - start_time)
    return 2 * sizes, durations


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ip-dome", "ptzoptics-pt20x", "sony-evi-d100"])
def test_frigate_accepts_the_calibration(name):
    profile = load_profile(name)
    with run_server(profile, credentials=CREDENTIALS) as server:
        sizes, durations = run_client(server, lambda camera: calibrate_like_frigate(server, camera))
        half_width = np.tan(np.radians(profile.fov_limits[1] / 2)) * 16 / 9
        expected_pan = np.degrees(np.arctan(half_width))
        assert server.get_final_position()[0] == pytest.approx(expected_pan, abs=0.1)
    slope, intercept = np.polyfit(sizes, durations, 1)
    assert 0.1 <= intercept <= 10 and 0 < slope <= 2
    assert durations[0] >= profile.command_latency


@pytest.mark.slow
def test_home_assistant_setup_and_actions():
    async def use_camera(camera):
        device = await camera.create_devicemgmt_service()
        [interface] = await device.GetNetworkInterfaces()
        assert interface.Enabled and len(interface.Info.HwAddress) == 17
        assert (await camera.get_capabilities())["Events"] is None
        date_time = await device.GetSystemDateAndTime()
        assert date_time.DateTimeType != "Manual" and date_time.UTCDateTime.Date.Year > 2000
        assert (await device.GetDeviceInformation()).SerialNumber
        media, ptz = await camera.create_media_service(), await camera.create_ptz_service()
        assert (await media.GetServiceCapabilities()).SnapshotUri
        [profile] = await media.GetProfiles()
        encoder, token = profile.VideoEncoderConfiguration, {"ProfileToken": profile.token}
        assert (encoder.Encoding, encoder.Resolution.Width) == ("H264", 1280)
        [preset] = await ptz.GetPresets(profile.token)
        setup = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
        stream = await media.GetStreamUri({**token, "StreamSetup": setup})
        assert stream.Uri.startswith("rtsp://127.0.0.1:8554/stream")
        assert await camera.get_snapshot(profile.token) == JPEG

        await ptz.ContinuousMove({**token, "Velocity": {"PanTilt": {"x": 0.1, "y": 0}}})
        server.clock.time += 0.5
        await ptz.Stop({**token, "PanTilt": True, "Zoom": False})
        assert server.get_final_position() == pytest.approx((4, 0, 0))
        vector = {"PanTilt": {"x": 0.1, "y": 0.1}, "Zoom": {"x": 0.1}}
        token["Speed"] = {"PanTilt": {"x": 0.5, "y": 0.5}, "Zoom": {"x": 0.5}}
        await ptz.RelativeMove({**token, "Translation": vector})
        assert server.get_final_position() == pytest.approx((20, 6, 0.1))
        await ptz.AbsoluteMove({**token, "Position": vector})
        assert server.get_final_position() == pytest.approx((6, 36, 0.1))
        await ptz.GotoPreset({**token, "PresetToken": preset.token})
        assert server.get_final_position() == pytest.approx((0, 0, 0))

    with run_server(credentials=CREDENTIALS) as server:
        run_client(server, use_camera)
        with pytest.raises(Fault) as error:
            run_client(server, use_camera, CREDENTIALS._replace(password="wrong"))
        assert is_auth_error(error.value)


@pytest.mark.slow
def test_python_client_example(tmp_path, monkeypatch, capsys):
    profile = replace(load_profile("ip-dome"), pan_acceleration=1e4, tilt_acceleration=1e4)
    with run_server(profile, time.monotonic, credentials=CREDENTIALS) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("VPTZ_PASSWORD", CREDENTIALS.password)
        monkeypatch.setattr(sys, "argv", ["onvif_client.py", "127.0.0.1", str(server.port)])
        example = Path(__file__).parents[4] / "examples" / "onvif_client.py"
        runpy.run_path(str(example), run_name="__main__")
        assert server.device.get_status().pan == pytest.approx(14.57, abs=0.01)
    assert (tmp_path / "snapshot.jpg").read_bytes() == JPEG
    assert "rtsp://127.0.0.1:8554/stream" in capsys.readouterr().out
