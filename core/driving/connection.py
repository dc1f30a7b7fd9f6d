"""A network camera's motors and video, opened together."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from vptz.core.camera.device import AxisRates, CameraDevice, DeviceError
from vptz.core.camera.profile import CameraProfile
from vptz.core.driving.address import CameraAddress, add_credentials
from vptz.core.driving.frame_buffer import FrameBuffer
from vptz.core.driving.stream_reader import StreamReader
from vptz.core.errors import InputError
from vptz.core.network.access import PASSWORD_VARIABLE
from vptz.core.network.onvif.client import AuthenticationError
from vptz.core.network.onvif.device import OnvifDevice
from vptz.core.network.server_context import Credentials
from vptz.core.network.visca.device import ViscaDevice

FIRST_FRAME_TIMEOUT = 20.0  # seconds; a camera may send a keyframe only every 10 s
CONNECT_ATTEMPT_COUNT = 3
RETRY_INTERVAL = 1.0


class TerminationInterrupt(KeyboardInterrupt):
    """A signal that ends the process. Its argument is the signal's number."""


@dataclass
class CameraConnection:
    device: CameraDevice
    frames: FrameBuffer
    is_normalised: bool = True  # positions are fractions of the range (ONVIF), not motor steps
    list_notes: Callable[[], Sequence[str]] = tuple  # the device's faults so far
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep


@contextmanager
def connect_camera(
    address: CameraAddress,
    password: str | None,
    profile: CameraProfile,
    frames: FrameBuffer | None = None,
) -> Iterator[CameraConnection]:
    """Yield a connection that has received a frame. Raises InputError if there is none."""
    if password is None and address.stream_user:
        raise InputError(
            f"user {address.stream_user} needs a password; set {PASSWORD_VARIABLE}, or use "
            "`password_file`"
        )
    frames = frames or FrameBuffer()
    device, stream_url = _open_device(address, password, profile)
    with closing(device):
        credentials = _create_credentials(address.stream_user, password)
        with closing(StreamReader(add_credentials(stream_url, credentials), frames)) as reader:
            _wait_for_first_frame(address, reader, frames)
            if isinstance(device, OnvifDevice):
                yield CameraConnection(device, frames, True, lambda: device.notes)
            else:
                yield CameraConnection(device, frames, False)


def stop_motors(device: CameraDevice) -> None:
    """Send a zero velocity and a stop command, because some cameras implement only one."""
    try:
        device.move_continuous(AxisRates(0.0, 0.0, 0.0))
    except DeviceError:
        device.stop()
    else:
        with suppress(DeviceError):
            device.stop()


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise TerminationInterrupt for SIGTERM and SIGHUP, which would otherwise skip cleanup."""

    def raise_interrupt(number: int, _frame: object) -> None:
        raise TerminationInterrupt(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
                number = getattr(signal, name, None)
                if number and signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, raise_interrupt)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _create_credentials(user: str | None, password: str | None) -> Credentials | None:
    return Credentials(user, password) if user and password is not None else None


def _open_device(
    address: CameraAddress, password: str | None, profile: CameraProfile
) -> tuple[CameraDevice, str]:
    """Return a device that has reported its status, and the stream's URL."""
    device: CameraDevice
    for attempt_index in range(CONNECT_ATTEMPT_COUNT):
        time.sleep(RETRY_INTERVAL if attempt_index else 0)
        try:
            with ExitStack() as stack:
                if address.is_onvif:
                    credentials = _create_credentials(address.user, password)
                    device = OnvifDevice(address.host, address.port, credentials, profile)
                    stack.callback(device.close)
                    stream_url = address.stream_url or device.get_stream_url()
                else:
                    device = ViscaDevice(
                        address.host, address.port, profile, address.visca_transport
                    )
                    stack.callback(device.close)
                    stream_url = address.stream_url or ""
                device.get_status()
                stack.pop_all()
                return device, stream_url
        except AuthenticationError as error:  # a camera locks the account after a few attempts
            raise InputError(str(error)) from None
        except DeviceError as error:
            cause = str(error)
    raise InputError(cause)


def _wait_for_first_frame(
    address: CameraAddress, reader: StreamReader, frames: FrameBuffer
) -> None:
    start_time = time.monotonic()
    while frames.latest is None:
        if reader.is_unauthorized:
            raise InputError(
                f"the stream of {address} rejected the credentials; check the user in the URL "
                "and the password"
            )
        timeout = CONNECT_ATTEMPT_COUNT * RETRY_INTERVAL if frames.error else FIRST_FRAME_TIMEOUT
        if time.monotonic() - start_time > timeout:
            cause = frames.error or f"no frame in {timeout:g} s"
            raise InputError(
                f"cannot read the stream of {address} ({cause}); check the camera's RTSP "
                "settings, or `stream`"
            )
        frames.wait_for_frame(None, 0.1)
