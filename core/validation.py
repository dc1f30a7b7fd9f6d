"""Format pydantic validation errors for users, without pydantic's own wording."""

import reprlib
from collections.abc import Sequence

from pydantic import ValidationError

# Expectations by pydantic error type. The placeholders are keys of the error's context.
_EXPECTATIONS = {
    "greater_than": "a value greater than {gt}",
    "greater_than_equal": "a value of at least {ge}",
    "less_than": "a value less than {lt}",
    "less_than_equal": "a value of at most {le}",
    "multiple_of": "a multiple of {multiple_of}",
    "finite_number": "a finite number",
    "too_short": "a length of at least {min_length}",
    "too_long": "a length of at most {max_length}",
    "string_too_short": "a string length of at least {min_length}",
    "string_too_long": "a string length of at most {max_length}",
    "string_pattern_mismatch": "a string matching {pattern}",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "none_required": "no value",
}
# Type errors, by the first word of the error type (int_type, int_parsing, int_from_float, ...).
_TYPE_NAMES = {
    "bool": "true or false",
    "int": "an integer",
    "float": "a number",
    "string": "a string",
    "path": "a path",
    **dict.fromkeys(("list", "tuple", "set", "frozen"), "an array"),
    **dict.fromkeys(("dict", "mapping", "model", "dataclass", "arguments"), "a table of keys"),
}


def format_validation_error(error: ValidationError) -> str:
    """Describe the first error in one line: the key path, the expectation and the value received.

    Example: `people[0].pace: expected a value of at most 4, got 9`. The message of a ValueError
    raised by a custom validator is used unchanged. The caller adds the file name.
    """
    details = error.errors()[0]
    error_type, context = details["type"], details.get("ctx", {})
    if error_type in ("value_error", "assertion_error"):
        message = str(context["error"])
    elif error_type == "json_invalid":
        message = f"invalid JSON ({context['error']})"
    elif error_type.startswith("missing"):
        message = "required value is missing"
    elif error_type in ("extra_forbidden", "unexpected_keyword_argument"):
        message = "unknown key"
    else:
        expectation = _format_expectation(error_type, context)
        message = f"expected {expectation}, got {reprlib.repr(details['input'])}"
    key_path = _format_key_path(details["loc"])
    return f"{key_path}: {message}" if key_path else message


def _format_expectation(error_type: str, context: dict) -> str:
    if error_type not in _EXPECTATIONS:
        return _TYPE_NAMES.get(error_type.partition("_")[0], "a valid value")
    # Pydantic converts the integer bounds of a float field to float.
    values = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in context.items()
    }
    return _EXPECTATIONS[error_type].format_map(values)


def _format_key_path(location: Sequence[int | str]) -> str:
    key_path = ""
    for key in location:
        if isinstance(key, int):
            key_path += f"[{key}]"
        else:
            key_path += f".{key}" if key.isidentifier() else f".{key!r}"
    return key_path.removeprefix(".")
