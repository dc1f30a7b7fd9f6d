"""Rewriting a text file with its original encoding, line endings and permissions."""

import errno
import json
import os
import re
import shutil
from pathlib import Path

from vptz.core.files import replace_atomically

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class TextFile:
    """`lines` keep their line endings, and undecodable bytes are preserved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = path.read_bytes() if path.exists() else b""
        self._encoding = json.detect_encoding(self._content[:4])
        text = self._content.decode(self._encoding, "surrogateescape")
        self.lines: list[str] = LINE.findall(text)
        self.newline = match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\n"

    def check_writable(self) -> None:
        """Raise if the file is read-only, which an atomic replace would ignore."""
        is_read_only = self.path.exists() and not os.access(self.path, os.W_OK)
        if is_read_only and self._encode_lines() != self._content:
            raise PermissionError(errno.EACCES, "the file is read-only", str(self.path))

    def write_changes(self) -> None:
        """Replace the file atomically if it changed, following links and keeping its mode."""
        content, path = self._encode_lines(), self.path.resolve()
        if content != self._content:
            with replace_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
                if path.exists():
                    shutil.copymode(path, temporary_path)

    def _encode_lines(self) -> bytes:
        return "".join(self.lines).encode(self._encoding, "surrogateescape")
