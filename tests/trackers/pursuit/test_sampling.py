import threading

import cv2
import numpy as np

from vptz.core.geometry import Camera
from vptz.trackers.pursuit.appearance.patch import PATCH_SIZE, TARGET_PIXELS
from vptz.trackers.pursuit.sampling import PixelGrid, TangentBox


def test_warp_terminates_when_an_image_corner_maps_to_infinity():
    image, results = np.full((240, 320, 3), 7, np.uint8), []

    def warp_all():
        for pan, tilt in np.random.default_rng(0).integers(-20, 20, (100, 2)).tolist():
            camera = Camera(9 * pan, tilt, 90, 320, 240)
            source = PixelGrid.from_axes(
                camera.axes, (320, 240), 1 / camera.focal, 1 / camera.focal
            )
            # This pixel's ray is perpendicular to that of the top right pixel.
            box = TangentBox(camera.to_direction(39, 79), 0.13, 0.36)
            grid = box.make_grid(PATCH_SIZE, (TARGET_PIXELS, TARGET_PIXELS))
            results.append(grid.resample_image(image, source, cv2.BORDER_REPLICATE))

    thread = threading.Thread(target=warp_all, daemon=True)
    thread.start()
    thread.join(30)
    assert len(results) == 100
    assert (np.array(results) == 7).all()
