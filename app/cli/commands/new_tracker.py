"""The `vptz new-tracker` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from vptz.core.errors import InputError

_RESERVED_NAMES = "Annotated", "Box", "Range", "View"  # imported by the template


def create_tracker_file(
    file: Annotated[Path, Argument(metavar="FILE", help="File to create; mine.py defines Mine.")],
) -> None:
    """Create a working tracker file from a template."""
    import keyword
    import re
    from importlib.resources import files

    if not file.name or file.suffix not in ("", ".py"):
        raise InputError(f"expected a Python file name such as mine.py, got {file}")
    file = file.with_suffix(".py")
    name_parts = re.findall(r"[^\W_]+", file.stem)
    class_name = "".join(part[0].upper() + part[1:] for part in name_parts)
    is_reserved = keyword.iskeyword(class_name) or class_name in _RESERVED_NAMES
    if is_reserved or not class_name.isidentifier():
        class_name = "Mine"
    template = (files("vptz.assets") / "starter.py").read_text(encoding="utf-8")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as output:
            output.write(template.replace("class Mine:", f"class {class_name}:"))
    except FileExistsError:
        raise InputError(f"{file} already exists; choose another name") from None
    tracker = f"{file}:{class_name}"
    tracker = tracker if re.fullmatch(r"[\w./:\\-]+", tracker) else f'"{tracker}"'
    print(
        f"Wrote {file}. Next:\n"
        f"  vptz check {tracker}\n"
        f"  vptz view demo --tracker {tracker}\n"
        f"  vptz evaluate demo --tracker {tracker} --tracker pursuit"
    )
