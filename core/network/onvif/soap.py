"""SOAP 1.2 messages: writing escaped XML, parsing untrusted XML, and faults."""

import math
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

NAMESPACES = {
    "s": "http://www.w3.org/2003/05/soap-envelope",
    "tt": "http://www.onvif.org/ver10/schema",
    "tds": "http://www.onvif.org/ver10/device/wsdl",
    "trt": "http://www.onvif.org/ver10/media/wsdl",
    "tptz": "http://www.onvif.org/ver20/ptz/wsdl",
    "ter": "http://www.onvif.org/ver10/error",
}
CONTENT_TYPE = "application/soap+xml"
# The parser copies a namespace URI into every name that uses it.
MAX_ATTRIBUTE_LENGTH = 1024

_DECLARATIONS = {f"xmlns:{prefix}": uri for prefix, uri in NAMESPACES.items()}
_LONG_ATTRIBUTE = re.compile(
    rf"""=\s*("[^"<]{{{MAX_ATTRIBUTE_LENGTH + 1}}}|'[^'<]{{{MAX_ATTRIBUTE_LENGTH + 1}}})"""
)
_MARKUP_CHARACTER = re.compile('[&<>"\t\n\r]')
_INVALID_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DURATION = re.compile(
    r"P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?|\.\d+)S)?)?", re.ASCII
)


class Xml(str):
    """Markup. `format_element` escapes every string that is not of this class."""


class SoapError(Exception):
    """A SOAP fault. `subcodes` are local names in ONVIF's error namespace, outermost first."""

    def __init__(self, reason: str, *subcodes: str, code: str = "Sender") -> None:
        super().__init__(reason)
        self.code, self.subcodes = code, subcodes

    def to_xml(self) -> Xml:
        subcode = None
        for name in reversed(self.subcodes):
            subcode = format_element("s:Subcode", format_fields("s", Value=f"ter:{name}"), subcode)
        return format_element(
            "s:Fault",
            format_element("s:Code", format_fields("s", Value=f"s:{self.code}"), subcode),
            format_element("s:Reason", format_element("s:Text", str(self), **{"xml:lang": "en"})),
        )


def format_element(tag: str, /, *children: object, **attributes: object) -> Xml:
    """Format an element. Children and attributes that are None are omitted."""
    start = tag + "".join(
        f' {name}="{_format_value(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Xml(f"<{start}>{join_xml(children)}</{tag}>")


def format_fields(prefix: str, /, **fields: object) -> Xml:
    """Format one element per keyword, in order. A dict is nested elements of ONVIF's schema."""
    return join_xml(
        format_element(
            f"{prefix}:{name}", format_fields("tt", **value) if isinstance(value, dict) else value
        )
        for name, value in fields.items()
        if value is not None
    )


def join_xml(children: Iterable[object]) -> Xml:
    return Xml("".join(_format_value(child) for child in children if child is not None))


def format_envelope(body: Xml, header: Xml | None = None, **declarations: str) -> bytes:
    content = format_fields("s", Header=header, Body=body)
    envelope = format_element("s:Envelope", content, **_DECLARATIONS, **declarations)
    return f'<?xml version="1.0" encoding="UTF-8"?>{envelope}'.encode()


def format_duration(seconds: float) -> str:
    return f"PT{_format_value(float(seconds))}S"


def parse_envelope(data: bytes) -> tuple[Element | None, Element]:
    """Return the header and the first element of the body. ONVIF requires UTF-8."""
    text = data.decode("utf-8-sig", "replace")
    if _LONG_ATTRIBUTE.search(text):
        raise SoapError(f"an attribute exceeds {MAX_ATTRIBUTE_LENGTH} characters", "WellFormed")
    try:
        envelope = fromstring(text, forbid_dtd=True)
    except DefusedXmlException:
        raise SoapError("a SOAP message must not contain a DTD", "WellFormed") from None
    except ParseError as error:
        raise SoapError(f"invalid XML: {error}", "WellFormed") from None
    namespace = f"{{{NAMESPACES['s']}}}"
    if envelope.tag != f"{namespace}Envelope":
        raise SoapError("the root element is not a SOAP 1.2 Envelope", code="VersionMismatch")
    body = envelope.find(f"{namespace}Body")
    if body is None or len(body) == 0:
        raise SoapError("the Body is missing or empty", "TagMissing")
    return envelope.find(f"{namespace}Header"), body[0]


def get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def find_elements(parent: Element | None, path: str) -> list[Element]:
    """Return the elements at a path of local names, because many programs confuse namespaces."""
    elements = [] if parent is None else [parent]
    for name in path.split("/"):
        elements = [child for item in elements for child in item if get_local_name(child) == name]
    return elements


def find_element(parent: Element | None, path: str) -> Element | None:
    return next(iter(find_elements(parent, path)), None)


def find_text(parent: Element | None, path: str) -> str:
    """Return the stripped text at `path`, or an empty string if there is no such element."""
    element = find_element(parent, path)
    return "" if element is None else (element.text or "").strip()


def parse_number(text: str | None) -> float | None:
    """Return the value of an xs:float, or None if it is missing, invalid or not finite."""
    match = _NUMBER.fullmatch((text or "").strip())
    return value if match and math.isfinite(value := float(match[0])) else None


def parse_duration(text: str) -> float | None:
    """Return the seconds of an xs:duration; None if it is invalid, negative or has months."""
    if not (match := _DURATION.fullmatch(text)) or text.endswith(("P", "T")):
        return None
    units = 86_400, 3600, 60, 1
    return sum(float(count or 0) * unit for count, unit in zip(match.groups(), units, strict=True))


def _format_value(value: object) -> str:
    if isinstance(value, Xml):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):  # some cameras do not parse exponents
        return f"{value:z.9f}".rstrip("0").removesuffix(".")
    text = _INVALID_CHARACTER.sub("\ufffd", str(value))
    return _MARKUP_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", text)
