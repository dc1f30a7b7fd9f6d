"""A tracker that uses the real TraX library: `trax_red.py REGION IMAGE [FAULT_MODE]`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import trax
from red_tracker import find_red

region_format, image_format, fault_mode = [*sys.argv[1:], ""][:3]


def decode_image(image):
    if image_format == "memory":
        return image.array()[..., ::-1]
    if image_format == "buffer":
        return cv2.imdecode(np.frombuffer(image.buffer(), np.uint8), cv2.IMREAD_COLOR)
    return cv2.imread(image.path())


def create_region(x, y, w, h):
    if region_format == "polygon":
        return trax.Polygon.create([(x + w / 2, y), (x + w, y + h), (x, y + h)])
    if region_format == "mask":
        return trax.Mask.create(np.pad(np.ones((h, w), np.uint8), 2), x - 2, y - 2)
    return trax.Rectangle.create(x, y, w, h)


def compute_area(region):
    if region.type == "polygon":
        return cv2.contourArea(np.float32([region[i] for i in range(region.size())]))
    return region.array().sum() if region.type == "mask" else np.prod(region.bounds()[2:])


print("café, with no line end", end="", flush=True)
channels = ["color", "depth"] if fault_mode == "depth" else ["color"]
with trax.Server([region_format], [image_format], channels) as server:
    initial_region = server.wait().objects[0][0]
    server.status([(initial_region, {})])
    while (request := server.wait()).type == "frame":
        if fault_mode == "raises":
            raise ValueError('a "quoted" reason')
        if fault_mode in ("hangs", "lingers"):
            child = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(99)"])
            Path("pids.part").write_text(f"{os.getpid()} {child.pid}")
            Path("pids.part").replace("pids")
            time.sleep(99 * (fault_mode == "hangs"))
        box = find_red(decode_image(request.image["color"]))
        region = create_region(*map(int, box)) if box else trax.Special.create(0)
        server.status([(region, {"confidence": 0.25, "first_area": compute_area(initial_region)})])
time.sleep(99 * (fault_mode == "lingers"))
