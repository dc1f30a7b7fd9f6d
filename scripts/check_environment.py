"""Compare the running virtual environment with the state recorded after its installation.

    check_environment.py record STATE_FILE   write the current state
    check_environment.py verify STATE_FILE   exit with status 1 if the environment needs repair
    check_environment.py list-damaged        print the dependencies with missing or altered files

Only vptz and the distributions in constraints.txt count, so users can add packages of their own.
This runs before every command, in a possibly broken environment: it uses the standard library only.
"""

import csv
import hashlib
import json
import os
import re
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "constraints.txt"
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def find_distributions() -> dict[Path, str]:
    """Map each .dist-info directory to the normalized name of its distribution."""
    directories = SITE_PACKAGES.glob("*.dist-info")
    return {path: normalize_name(path.name.partition("-")[0]) for path in directories}


def get_managed_names() -> set[str]:
    names = {"vptz", *re.findall(r"^([\w.-]+)==", CONSTRAINTS.read_text(), re.MULTILINE)}
    # It replaces opencv-python's files, and users install it for the KCF and CSRT trackers.
    if any(name.startswith("opencv-contrib-python") for name in find_distributions().values()):
        names.remove("opencv-python")
    return names


def is_intact(dist_info: Path) -> bool:
    """Return whether every file in RECORD has its recorded size. Hashing would take seconds."""
    try:
        with (dist_info / "RECORD").open(newline="", encoding="utf-8") as record:
            return all(
                os.stat(f"{SITE_PACKAGES}/{path}").st_size == int(size)  # noqa: PTH116 (faster)
                for path, _, size in csv.reader(record)
                if size and not path.endswith(".pyc")
            )
    except (OSError, ValueError):
        return False


def find_damaged_names() -> set[str]:
    managed_names = get_managed_names()
    distributions = find_distributions().items()
    return {name for path, name in distributions if name in managed_names and not is_intact(path)}


def get_state() -> dict:
    inputs = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()
    return {
        "root": str(ROOT),
        "digest": hashlib.sha256(inputs).hexdigest(),
        "distributions": {path.name: name for path, name in find_distributions().items()},
    }


def is_up_to_date(state_file: Path) -> bool:
    try:
        recorded = json.loads(state_file.read_text())
    except (OSError, ValueError):
        return False
    current, managed_names = get_state(), get_managed_names()
    return (
        (recorded["root"], recorded["digest"]) == (current["root"], current["digest"])
        # The name of a .dist-info directory includes the version.
        and all(
            directory in current["distributions"]
            for directory, name in recorded["distributions"].items()
            if name in managed_names
        )
        and not find_damaged_names()
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", state_file]:
            Path(state_file).write_text(json.dumps(get_state()))
        case ["verify", state_file]:
            sys.exit(not is_up_to_date(Path(state_file)))
        case ["list-damaged"]:
            print(*sorted(find_damaged_names() - {"vptz"}))  # vptz is installed by path
        case _:
            sys.exit(__doc__)
