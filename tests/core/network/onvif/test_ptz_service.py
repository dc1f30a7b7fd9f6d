import math
from dataclasses import replace

import pytest

from support.onvif import FOV_SPACE, PROFILE, SPACES, run_server
from vptz.core.camera.device import AxisPositions


@pytest.fixture
def server():
    with run_server() as server:
        yield server


def format_vector(name, pan_tilt=None, zoom=None):
    parts = {"PanTilt": pan_tilt, "Zoom": zoom}
    content = "".join(f"<{tag} {text}/>" for tag, text in parts.items() if text is not None)
    return f"<p:{name}>{content}</p:{name}>"


def read_move_status(server):
    return [child.text for child in server.call_ptz("GetStatus").find_element("MoveStatus")]


def test_generic_position_is_linear_over_the_limits(server):
    server.call_ptz("AbsoluteMove", format_vector("Position", 'x="0.5" y="-0.5"', 'x="0.5"'))
    assert server.get_final_position() == pytest.approx((70, 0, 0.5))
    assert server.device.get_camera(server.clock()).fov == pytest.approx(15)
    pan_tilt, zoom = server.call_ptz("GetStatus").find_element("Position")
    assert (pan_tilt.get("x"), pan_tilt.get("y"), zoom.get("x")) == ("0.5", "-0.5", "0.5")
    server.call_ptz("AbsoluteMove", format_vector("Position", zoom='x="1"'))
    assert server.get_final_position() == pytest.approx((70, 0, 1))
    server.call_ptz("AbsoluteMove", format_vector("Position", 'x="-1" y="1" space=""'))
    assert server.get_final_position() == pytest.approx((-170, 90, 1))


@pytest.mark.parametrize(("pan_limits", "expected_pan"), [((-170, 150), 150), (None, -60)])
def test_generic_translation_stops_at_an_end_stop_or_wraps(pan_limits, expected_pan):
    with run_server(replace(PROFILE, pan_limits=pan_limits)) as server:
        server.device.move_absolute(AxisPositions(120, 10, 0.5))
        server.get_final_position()
        server.call_ptz("RelativeMove", format_vector("Translation", 'x="1" y="0.25"', 'x="-1"'))
        assert server.get_final_position() == pytest.approx((expected_pan, 25, 0))


@pytest.mark.parametrize(("x", "y"), [(1, 0), (0, -1), (-0.4, 0.7)])
def test_fov_translation_centres_the_pixel(server, x, y):
    server.device.move_absolute(AxisPositions(20, 50, 0.5))
    server.get_final_position()
    translation = format_vector("Translation", f'x="{x}" y="{y}" space="{FOV_SPACE}"')
    server.call_ptz("RelativeMove", translation)
    # The ray through the pixel at a vertical fov of 15 degrees, rotated by the tilt.
    half_height, tilt = math.tan(math.radians(7.5)), math.radians(50)
    right, up = x * half_height * 16 / 9, y * half_height
    forward, up = math.cos(tilt) - up * math.sin(tilt), math.sin(tilt) + up * math.cos(tilt)
    expected_pan = 20 + math.degrees(math.atan2(right, forward))
    expected_tilt = math.degrees(math.atan2(up, math.hypot(right, forward)))
    assert server.get_final_position() == pytest.approx((expected_pan, expected_tilt, 0.5))


def test_status_is_moving_during_the_command_latency(server):
    assert read_move_status(server) == ["IDLE", "IDLE"]
    server.call_ptz("RelativeMove", format_vector("Translation", 'x="0" y="0"'))
    server.clock.time += 0.09
    assert read_move_status(server) == ["MOVING", "IDLE"]
    server.clock.time += 0.02
    assert read_move_status(server) == ["IDLE", "IDLE"]


def test_speed_is_a_fraction_of_the_maximum(server):
    content = format_vector("Position", 'x="1" y="1"') + format_vector("Speed", 'x=".25" y="0"')
    server.call_ptz("AbsoluteMove", content)
    server.clock.time += 1.1
    assert server.device.get_status()[1:3] == pytest.approx((20, 40))


@pytest.mark.parametrize(
    ("timeout", "duration"), [("PT1.5S", 1.5), ("P0Y0M0DT0H1M2S", 62), ("PT0S", 60), ("", 60)]
)
def test_continuous_move_ends_at_its_timeout(server, timeout, duration):
    velocity = format_vector("Velocity", 'x="-0.01" y="1E-2"')
    server.call_ptz("ContinuousMove", f"{velocity}<p:Timeout>{timeout}</p:Timeout>")
    assert server.get_final_position() == pytest.approx((-0.8 * duration, 0.4 * duration, 0))


@pytest.mark.parametrize(
    ("content", "expected_rates"),
    [
        ("", (0, 0, 0)),
        ("<p:PanTilt>true</p:PanTilt><p:Zoom>false</p:Zoom>", (0, 0, None)),
        ("<p:PanTilt>0</p:PanTilt>", (None, None, 0)),
    ],
)
def test_stop_selects_axes(server, content, expected_rates):
    server.call_ptz("Stop", content)
    assert server.commands[0].values == expected_rates


def test_invalid_moves_get_their_fault_and_do_not_move(server):
    velocity, position = (format_vector(n, 'x="1" y="1"') for n in ("Velocity", "Position"))
    cases = [
        ("AbsoluteMove", format_vector("Position", f'x="0" y="{value}"'), "InvalidPosition")
        for value in ("NaN", "INF", "1e999", "1.001", "", "0_1", "0x1", "\u0661")
    ]
    cases += [
        ("ContinuousMove", f"{velocity}<p:Timeout>{value}</p:Timeout>", "TimeoutNotSupported")
        for value in ("-PT1S", "1", "PT", "PT2H", "P1M", f"PT{'9' * 5000}S")
    ]
    cases += [
        ("AbsoluteMove", format_vector("Position", 'x="0" y="0"', 'x="-1"'), "InvalidPosition"),
        ("AbsoluteMove", format_vector("Position", 'x="0"'), "InvalidPosition"),
        ("AbsoluteMove", position + format_vector("Speed", 'x="2" y="1"'), "InvalidSpeed"),
        ("AbsoluteMove", "", "InvalidArgs"),
        ("RelativeMove", format_vector("Translation", zoom='x="-2"'), "InvalidTranslation"),
        ("ContinuousMove", format_vector("Velocity", zoom='x="2"'), "InvalidVelocity"),
        (
            "RelativeMove",
            format_vector("Translation", zoom=f'x="1" space="{SPACES}/ZoomSpaces/Other"'),
            "SpaceNotSupported",
        ),
        ("Stop", "<p:Zoom>yes</p:Zoom>", "InvalidArgVal"),
        ("GotoPreset", "<p:PresetToken>7</p:PresetToken>", "NoToken"),
        ("SetPreset", "<p:PresetToken>256</p:PresetToken>", "NoToken"),
        ("SetPreset", "<p:PresetName>home</p:PresetName>", "PresetExist"),
        ("SetPreset", f"<p:PresetName>{'a' * 65}</p:PresetName>", "InvalidPresetName"),
    ]
    for operation, content, subcode in cases:
        response = server.call_ptz(operation, content)
        assert (response.status, response.fault_codes[-1]) == (400, subcode), content
    assert server.call_operation("p:AbsoluteMove", position).fault_codes[-1] == "NoProfile"
    assert server.commands == server.events == [] and list(server.context.presets) == ["0"]


def test_presets_keep_their_position_and_literal_name(server):
    server.device.move_absolute(AxisPositions(30, 20, 0.25))
    server.get_final_position()
    name = '<p:PresetName><![CDATA[</Name>"é" & {x}]]></p:PresetName>'
    assert server.call_ptz("SetPreset", name).find_element("PresetToken").text == "1"
    presets = server.call_ptz("GetPresets").find_element("GetPresetsResponse")
    assert [preset[0].text for preset in presets] == ["home", '</Name>"é" & {x}']
    server.call_ptz("GotoHomePosition")
    assert server.get_final_position() == pytest.approx((0, 0, 0))
    server.call_ptz("GotoPreset", "<p:PresetToken>1</p:PresetToken>")
    assert server.get_final_position() == pytest.approx((30, 20, 0.25))
    server.call_ptz("RemovePreset", "<p:PresetToken>1</p:PresetToken>")
    assert list(server.context.presets) == ["0"]


def test_preset_count_is_limited(server):
    server.context.presets.update(dict.fromkeys(map(str, range(256)), server.context.presets["0"]))
    assert server.call_ptz("SetPreset").fault_codes == ["Receiver", "Action", "TooManyPresets"]


def test_event_precedes_its_command(server):
    server.context.on_event = server.commands.append
    server.call_ptz("ContinuousMove", format_vector("Velocity", 'x="0.5" y="0"'))
    server.call_ptz("GetStatus")
    move_event, command, query_event = server.commands
    assert move_event[2:] == ("ContinuousMove", "x=0.5 y=0", False)
    assert move_event.protocol == "onvif" and move_event.address.startswith("127.0.0.1:")
    assert command.values == (40, 0, None) and query_event[2:] == ("GetStatus", "", True)


@pytest.mark.parametrize(
    ("quirk", "state"), [("status-stuck-moving", "MOVING"), ("status-unknown", "UNKNOWN")]
)
def test_status_quirks(quirk, state):
    with run_server(quirks=[quirk]) as server:
        assert read_move_status(server) == [state, state]


def test_command_quirks():
    quirks = "no-fov-space", "mirrored-tilt", "stop-unsupported", "timeout-ignored"
    with run_server(quirks=quirks) as server:
        assert b"Fov" not in server.call_operation("p:GetNodes").data
        translation = format_vector("Translation", f'x="0" y="0" space="{FOV_SPACE}"')
        assert server.call_ptz("RelativeMove", translation).fault_codes[-1] == "SpaceNotSupported"
        velocity = format_vector("Velocity", 'x="0" y="0.5"')
        server.call_ptz("ContinuousMove", f"{velocity}<p:Timeout>PT0.1S</p:Timeout>")
        assert server.call_ptz("Stop").fault_codes == ["Receiver", "ActionNotSupported"]
        assert server.get_final_position() == pytest.approx((0, -30, 0))
        assert server.call_ptz("GetStatus").find_element("PanTilt").get("y") == "1"
