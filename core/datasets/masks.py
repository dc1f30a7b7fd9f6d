"""VOT's mask rows: `mX,Y,W,H`, then run lengths in row-major order, background first."""

import re
from pathlib import Path

import numpy as np

from vptz.core.datasets.cell_parser import iter_lines
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_PANORAMA_PIXELS
from vptz.core.text_files import read_text

MASK_ROW_SUFFIXES = ".txt", ".csv"
MASK_ROW_START = re.compile(r'[\s"]*+m-?[0-9]')
MASK_ROW = re.compile(r"m-?[0-9]{1,9},-?[0-9]{1,9}(?:,[0-9]{1,9}){2,}+")


class MaskRow:
    def __init__(self, path: Path, line_number: int, line: str) -> None:
        text = ",".join(re.findall(r'[^\s,;|"]+', line))
        if MASK_ROW.fullmatch(text):
            self._x, self._y, self._width, self._height, *runs = map(int, text[1:].split(","))
            self._runs = np.array(runs, np.int64)
            if sum(runs) <= self._width * self._height <= MAX_PANORAMA_PIXELS:
                return
        raise InputError(
            f"{path}, line {line_number}: invalid mask; give mX,Y,W,H and integer run lengths "
            f"whose sum is at most W*H, which is limited to {MAX_PANORAMA_PIXELS:,}"
        )

    def get_bounds(self) -> tuple[int, int, int, int]:
        """Return x, y, w, h of the foreground in frame pixels; zeros if there is none."""
        lengths, ends = self._runs[1::2], self._runs.cumsum()[1::2]
        if not lengths.any():
            return 0, 0, 0, 0
        first_rows, first_columns = np.divmod((ends - lengths)[lengths > 0], self._width)
        last_rows, last_columns = np.divmod(ends[lengths > 0] - 1, self._width)
        left, right = int(first_columns.min()), int(last_columns.max()) + 1
        if (first_rows != last_rows).any():
            left, right = 0, self._width
        top, bottom = int(first_rows[0]), int(last_rows[-1]) + 1
        return self._x + left, self._y + top, right - left, bottom - top

    def decode_image(self) -> np.ndarray:
        """Return 255 on the foreground and 0 elsewhere, cropped to the bounds."""
        pixels = np.zeros(self._width * self._height, np.uint8)
        run_values = (np.arange(len(self._runs)) % 2 * 255).astype(np.uint8)
        pixels[: self._runs.sum()] = run_values.repeat(self._runs)
        x, y, width, height = self.get_bounds()
        image = pixels.reshape(self._height, self._width)
        return image[y - self._y :, x - self._x :][:height, :width].copy()


def load_mask(sequence: TargetSequence) -> np.ndarray | None:
    """Return 255 on the target and 0 elsewhere; the mask covers the sequence's first box."""
    if sequence.mask is None:
        return None
    if sequence.mask.suffix.lower() in MASK_ROW_SUFFIXES:
        for line_number, line in iter_lines(read_text(sequence.mask)):
            if MASK_ROW_START.match(line):
                return MaskRow(sequence.mask, line_number, line).decode_image()
    from PIL import Image

    try:
        with Image.open(sequence.mask, formats=["PNG", "BMP", "JPEG", "TIFF", "PPM"]) as image_file:
            image = np.asarray(image_file.convert("L"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"{sequence.mask} does not decode; save the mask as a PNG") from None
    return (image > image.max() // 2).astype(np.uint8) * 255
