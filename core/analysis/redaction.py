"""Removal of absolute paths and user names from exported text.

Runs may come from another machine, so paths are matched by syntax, POSIX and Windows alike.
"""

import contextlib
import getpass
import itertools
import re
from collections import Counter
from collections.abc import Iterable

PATH_PLACEHOLDER = "<path>"
USER_PLACEHOLDER = "<user>"

_HOME_PARENT = r"[/\\](?:home|Users)[/\\]+"
_PATH = re.compile(
    rf"""
    (?:
        (?<![\w./\\])
        (?: [A-Za-z]:(?!//)[/\\]+ | (?:~[\w.-]*|\.\.)[/\\]+ | [a-z]+:///+ | file://
          | \\\\+(?:[?.]\\+[A-Za-z]:\\+)?(?=\w) )
      | (?<![\w./\\<)\]}}]) (?!(?<=:)//) /+ (?=[^\s/:'",)>=])
      | (?: (?<=\\[nt]) | (?<=\s-[A-Za-z]) ) /+   # after an escape sequence or a short option
      | (?<![\w.-]) [\w.-]* (?={_HOME_PARENT}) [/\\]+
    )
    # A directory name may contain spaces, but not the delimiters of a message or argument list.
    (?:
        (?: (?! :\s | :/ | \.py: | ,\s\w+[=:] | '[\s,)\]] | \s-(?:-|\w[\s/\\])
              | \s(?:[A-Z]:|~[\w.-]*)?[/\\] )
            [^/\\\n"] )+
        [/\\]+
    )*
    (?P<name> (?:(?!\s-)[^/\\\n'"=,])* (?=['"](?!\w)) | [^\s/\\'",;:)\]]* )
    """,
    re.VERBOSE,
)
_FILE_NAME = re.compile(r".*\.(?:[a-z]\w{0,3}|safetensors)\b.*", re.IGNORECASE)
_HOME_OWNER = re.compile(rf"{_HOME_PARENT}([^/\\\n'\":]+)[/\\]")


def redact_paths(text: str) -> str:
    """Reduce each path to its file name, because a directory name may identify a user."""

    def shorten_path(match: re.Match[str]) -> str:
        name = match["name"]
        is_home = re.search(rf"{_HOME_PARENT}$", match[0].removesuffix(name))
        return name if _FILE_NAME.fullmatch(name) and not is_home else PATH_PLACEHOLDER

    text = _PATH.sub(shorten_path, text)
    for user_name in _find_user_names(""):
        text = re.sub(rf"(?<![\w-]){re.escape(user_name)}(?=[/\\])", USER_PLACEHOLDER, text)
    return text


def redact_message(message: str, known_paths: Iterable[str] = ()) -> str:
    """Also hide the names of the current user and of the owners of `known_paths`."""
    user_names = _find_user_names("\n".join([message, *known_paths]))
    message = redact_paths(message)
    for user_name in sorted(user_names, key=len, reverse=True):
        pattern = rf"(?<![^\W_]|<){re.escape(user_name)}(?![^\W_])"
        message = re.sub(pattern, USER_PLACEHOLDER, message)
    return message


def redact_labels(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to a unique one without paths. A label that has no path is unchanged."""
    redacted = {label: redact_paths(label) for label in sorted(set(labels))}
    label_counts = Counter(redacted.values())
    used_labels = set(label_counts)
    for label, short_label in redacted.items():
        if short_label != label and label_counts[short_label] > 1:
            candidates = (f"{short_label} (path {number})" for number in itertools.count(1))
            redacted[label] = next(name for name in candidates if name not in used_labels)
            used_labels.add(redacted[label])
    return redacted


def _find_user_names(text: str) -> set[str]:
    user_names = set(_HOME_OWNER.findall(text))
    with contextlib.suppress(KeyError, OSError):  # a container's UID may have no name
        user_names.add(getpass.getuser())
    return user_names - {"root"}
