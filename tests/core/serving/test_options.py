import pytest

from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.network.server_context import Credentials
from vptz.core.serving.options import ServeOptions


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "camera.invalid"])
def test_other_than_loopback_needs_a_password_which_is_never_shown(host):
    profile = load_profile("ip-dome")
    with pytest.raises(InputError, match="needs a password"):
        ServeOptions(profile, host=host)
    options = ServeOptions(profile, host=host, credentials=Credentials("admin", "secret"))
    assert "secret" not in repr(options)
