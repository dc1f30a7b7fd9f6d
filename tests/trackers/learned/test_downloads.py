import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from support.synthetic_views import REFERENCE_CAMERA, create_tracker
from vptz.app.cli.commands.models import download_models, list_models
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.trackers.adapters.opencv_models import MODELS
from vptz.trackers.learned.downloads import PublishedFile, download_file, get_model_directory

CONTENT = bytes(range(256)) * 2000


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Yield the directory and the URL of a loopback file server. The cache is empty."""
    monkeypatch.setenv("VPTZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    (directory := tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        http_server.handle_error = lambda *_: None  # the client abandons an oversized file
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield directory, f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def describe_file(url):
    return PublishedFile("a.onnx", f"{url}/a", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


def test_download_replaces_a_corrupt_file(server):
    directory, url = server
    (directory / "a").write_bytes(CONTENT)
    file, chunk_sizes = describe_file(url), []
    get_model_directory().mkdir(parents=True)
    file.cache_path.write_bytes(CONTENT[:-1])
    assert not file.is_cached()
    download_file(file, chunk_sizes.append)
    assert (file.cache_path.read_bytes(), sum(chunk_sizes)) == (CONTENT, len(CONTENT))


@pytest.mark.parametrize(
    "content", [None, CONTENT[:-1], CONTENT[::-1], CONTENT * 9], ids=lambda data: len(data or "")
)
def test_failed_download_leaves_no_file(server, content):
    directory, url = server
    if content:
        (directory / "a").write_bytes(content)
    chunk_sizes = []
    with pytest.raises(InputError, match="checksum" if content else "cannot download .*404"):
        download_file(describe_file(url), chunk_sizes.append)
    assert not list(get_model_directory().iterdir())
    assert sum(chunk_sizes) < 2 * len(CONTENT)


def test_unknown_name_is_rejected_before_any_download():
    with pytest.raises(InputError, match=r"unknown model 'nanoo'.*sam2.*opencv:Nano"):
        download_models(["nanoo"])


def test_downloaded_nano_tracks_real_footage(server, real_data, monkeypatch, capsys):
    directory, url = server
    for parameter, file in MODELS["Nano"].items():
        shutil.copy(real_data / "nanotrack" / file.name, directory)
        monkeypatch.setitem(MODELS["Nano"], parameter, file._replace(url=f"{url}/{file.name}"))
    with pytest.raises(InputError, match="vptz models download opencv:Nano"):
        create_tracker("opencv:Nano")
    download_models(["nano"])
    shutil.rmtree(directory)
    download_models(["opencv:Nano"])  # valid files need no request
    capsys.readouterr()
    list_models(as_json=True)
    statuses = {entry["name"]: entry["status"] for entry in json.loads(capsys.readouterr().out)}
    assert (statuses["opencv:Nano"], statuses["opencv:Vit"]) == ("cached", "not cached")

    deer, tracker, overlaps = real_data / "otb" / "Deer", create_tracker("opencv:Nano"), []
    for index, line in enumerate((deer / "groundtruth_rect.txt").read_text().split()[:12]):
        view = View(cv2.imread(str(deer / "img" / f"{index + 1:04}.jpg")), 0, REFERENCE_CAMERA)
        box = Box(*map(float, line.split(",")))
        if index:
            overlaps.append(box.compute_overlap(tracker.update(view)))
        else:
            tracker.start(view, box)
    assert min(overlaps) > 0.5
