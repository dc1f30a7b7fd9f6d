from support.synthetic_video import make_numbered_images, read_image_number, write_frames
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.projections import Flat
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.video.loader import open_frame_source


def test_render_batch_reads_frames_in_ascending_order_and_returns_request_order(tmp_path):
    decoder = open_frame_source(write_frames(tmp_path, make_numbered_images(6))).create_decoder()
    read_indices = []

    def read_frame(frame_index):
        read_indices.append(frame_index)
        return next(decoder.advance_to(frame_index))[1]

    camera = Camera.from_hfov(96, 48, 60)
    requests = [ViewRequest(frame_index, camera, False) for frame_index in (5, 1, 3, 1)]
    with Renderer() as renderer:
        views = ViewSource(read_frame, Flat(camera), renderer).render_batch(requests)
    assert [read_image_number(view) for view in views] == [5, 1, 3, 1]
    assert read_indices == [1, 3, 5]
