"""A training-set export without vptz: one decoding pass, py360convert, and YOLO labels.

Usage: export_baseline.py VIDEO POSES_CSV OUTPUT_DIRECTORY. The ground truth is beside the video.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
import py360convert

WIDTH, HEIGHT = 640, 480


def compute_axes(pan: float, tilt: float) -> np.ndarray:
    pans, tilts = np.radians([[pan + 90, pan, pan], [0, tilt + 90, tilt]])
    return np.array([np.cos(tilts) * np.sin(pans), np.sin(tilts), np.cos(tilts) * np.cos(pans)]).T


def format_labels(records: list[np.ndarray], axes: np.ndarray, focal: float) -> str:
    rows = []
    for pan, tilt, width, height in records:
        w, h = np.tan(np.radians([width, height]) / 2)
        edges = np.array([[-w, 0, 1], [w, 0, 1], [0, h, 1], [0, -h, 1]])
        rays = edges @ compute_axes(pan, tilt) @ axes.T
        if (rays[:, 2] > 0).all():
            points = (0.5 + rays[:, :2] / rays[:, 2:] * focal / (WIDTH, -HEIGHT)).clip(0, 1)
            low, size = points.min(axis=0), np.ptp(points, axis=0)
            if size.all():
                rows.append("0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*(low + size / 2), *size))
    return "".join(rows)


def export_views(video_path: Path, pose_path: Path, directory: Path) -> None:
    directory.mkdir()
    tracks = [np.loadtxt(p, delimiter=",", skiprows=1) for p in video_path.parent.glob("*.csv")]
    capture, position = cv2.VideoCapture(str(video_path)), -1
    for index, row in enumerate(csv.DictReader(pose_path.read_text("utf-8-sig").splitlines())):
        frame, (pan, tilt, fov) = int(row["frame"]), (float(row[k]) for k in ("pan", "tilt", "fov"))
        if frame > position:
            for _ in range(frame - position):
                capture.grab()
            panorama, position = capture.retrieve()[1], frame
        focal = HEIGHT / 2 / np.tan(np.radians(fov) / 2)
        hfov = 2 * np.degrees(np.arctan(WIDTH / 2 / focal))
        view = py360convert.e2p(panorama, (hfov, fov), pan, tilt, (HEIGHT, WIDTH))
        cv2.imwrite(str(directory / f"{index:06d}.jpg"), view)
        labels = format_labels(
            [track[frame, 1:] for track in tracks], compute_axes(pan, tilt), focal
        )
        (directory / f"{index:06d}.txt").write_text(labels)


if __name__ == "__main__":
    export_views(*map(Path, sys.argv[1:]))
