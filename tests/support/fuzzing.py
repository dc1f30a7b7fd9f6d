"""Fuzzes every file type under a memory limit, and fails on any exception but InputError.

python -m support.fuzzing DIRECTORY ROUNDS SEED
"""

import random
import re
import sys
import warnings
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from support.datasets import write_360vot, write_litiv, write_otb
from support.synthetic_video import (
    make_numbered_images,
    make_slide_boxes,
    make_walk_records,
    write_image,
    write_scenario,
    write_video,
)
from vptz.core.camera.profile import load_profile
from vptz.core.datasets.loader import open_scenarios
from vptz.core.datasets.masks import load_mask
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.scenario import SourceSpec

MEMORY_LIMIT_BYTES = 4 * 2**30
SPECIAL_TOKENS = (
    b'nan -inf 1e308 -1 0 1e-320 99999999999999999999 " , ; { } [ ] : - # % \\ = [] true null'
)
REPLACEMENT_TOKENS = [
    *SPECIAL_TOKENS.split(),
    b"",
    b" ",
    b"\n",
    b"\0",
    b"\xff",
    b"9" * 5000,
    b"[" * 5000,
    b"\\u0000",
]


def generate_samples(directory):
    """Yield pairs of a file to mutate and the function that reads it."""
    profile_path = directory / "camera.toml"
    profile_path.write_text(
        "pan_speed = 9\ntilt_speed = 9.5\nfov_limits = [2, 60]\nzoom_time = 1\n"
    )
    yield profile_path, partial(check_profile, profile_path)
    native_directory = write_scenario(directory / "ours", frames=4, size=(64, 32))
    litiv, vot = (
        write_litiv(directory / "litiv", make_walk_records(4)),
        write_360vot(directory / "vot", make_walk_records(4)),
    )
    mask = write_image(litiv / "scenario3/target_masks/red.png", np.eye(9, dtype="u1"))
    for source, files in {
        native_directory: ["scenario.toml", "red.csv"],
        litiv: ["testsets/all.yml", "scenario3/gt/red.yml", mask],
        vot: ["label.json"],
        write_otb(directory / "otb", make_slide_boxes(4)): ["groundtruth_rect.txt", "img/0001.jpg"],
    }.items():
        yield from ((source / file, partial(check_source, source)) for file in files)
    for name, row in ("boxes.txt", "{},60,5,9,9\n"), ("mot.txt", "{},1,5,5,9,9,1,-1,-1\n"):
        (directory / name).write_text("".join(map(row.format, range(1, 5))))
        yield directory / name, partial(check_source, native_directory, str(directory / name))
    flat = write_otb(directory / "got10k", make_slide_boxes(4))
    (flat / "groundtruth_rect.txt").unlink()
    flat_files = {
        "groundtruth.txt": "m10,20,4,4,5,2,2,1,6\n" * 4,
        "cover.label": "8\n8\n0\n8\n",
        "meta_info.ini": "[METAINFO]\nanno_fps: 10Hz\n",
    }
    for name, text in flat_files.items():
        (flat / name).write_text(text)
    yield from ((flat / name, partial(check_source, flat)) for name in flat_files)
    images = list(make_numbered_images(12))
    video_paths = [
        write_image(directory / f"a.{suffix}", images[0])
        for suffix in ("png", "bmp", "tif", "webp")
    ]
    for suffix in "mp4", "mkv", "avi", "ts":
        video_paths.append(write_video(directory / f"a.{suffix}", images, options={"g": "5"}))
    yield from ((file, partial(check_source, file)) for file in video_paths)


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        offset, mutation = rng.randrange(len(content) + 1), rng.randrange(6)
        if mutation == 0:
            del content[offset : offset + rng.choice([1, 8, 10**6])]
        elif mutation == 1:
            content[offset:offset] = content[rng.randrange(offset + 1) : offset]
        elif mutation == 2:
            content[offset : offset + 4] = rng.choice([b"\0", b"\x7f", b"\xff"]) * 4
        elif mutation == 3:
            content[offset : offset + 1] = rng.randbytes(1)
        elif token := re.compile(rb'"[^"]*"|[\w.+-]+').search(content, offset):
            content[token.start() : token.end()] = rng.choice(REPLACEMENT_TOKENS)
    return content


def check_profile(profile_path):
    profile = load_profile(str(profile_path))
    start = profile.clamp_pose(Camera(), (0, 0))
    assert profile.get_move_duration(start, profile.clamp_pose(start, (20, 10, 30))) >= 0


def check_source(source, ground_truth=None):
    scenario = open_scenarios(SourceSpec(str(source), ground_truth)).select_scenario()
    timestamps = scenario.frame_source.timestamps
    assert timestamps[0] == 0 and np.isfinite(timestamps).all() and (np.diff(timestamps) > 0).all()
    scenario.frame_source.get_fingerprint()
    for sequence in scenario.sequences:
        assert np.isfinite(sequence.records).all() and (np.diff(sequence.frames) > 0).all()
        assert 0 <= sequence.first_frame <= sequence.last_frame < len(timestamps)
        sequence.get_target_by_index(0).project_box(Camera())
        load_mask(sequence)
    with closing(scenario.frame_source.create_decoder()) as decoder:
        for frame in len(timestamps) - 1, 0, len(timestamps) // 2:
            with suppress(InputError):
                assert [number for number, _ in decoder.advance_to(frame)][-1] == frame


def main(directory, rounds, seed):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    rng = random.Random(seed)
    for file, read in generate_samples(directory):
        read()
        original_bytes = file.read_bytes()
        for _ in range(rounds):
            file.write_bytes(mutate_bytes(original_bytes, rng))  # kept on disk after a failure
            with suppress(InputError):
                read()
        file.write_bytes(original_bytes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
