"""The on-disk schema of run.json and the encoding of run IDs, independent of Python names.

Keys and their order are frozen. A new key needs a default value on its dataclass field, so that
older files still load.
"""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 1

# A stop-and-go profile omits these from its run IDs, which are older than they are.
_STREAMING_ATTRIBUTES_BY_KEY = {
    "timing": "timing",
    "pan_acceleration": "pan_acceleration",
    "tilt_acceleration": "tilt_acceleration",
    "video_latency": "video_latency",
    "command_latency": "command_latency",
    "latency_jitter": "latency_jitter",
    "exposure_time": "exposure_time",
    "pose_resolution": "pose_resolution",
    "pose_time_offset": "pose_time_offset",
}
# For each JSON object: its keys, and the attribute that holds each value.
_ATTRIBUTES_BY_KEY: dict[str, dict[str, str]] = {
    "metadata": {
        "format": "format",
        "run": "run_id",
        "status": "status",
        "setup": "spec",
        "first_frame": "first_frame",
        "first_box": "first_box",
        "metrics": "metrics",
        "failure": "failure",
        "failed_at": "failed_at",
        "code": "code_digests",
        "versions": "versions",
        "renderer": "renderer",
        "tables_sha256": "table_digests",
        "switches": "switches",
    },
    "setup": {
        "scenario": "scenario",
        "sequence": "sequence",
        "attributes": "attributes",
        "tracker": "tracker",
        "controller": "controller",
        "settings": "settings",
        "origin": "source_spec",
        "name_in_origin": "name_in_source",
        "footage_fingerprint": "footage_fingerprint",
        "truth_fingerprint": "ground_truth_fingerprint",
        "last_frame": "last_frame",
        "drawn": "drawn_box",
        "note": "note",
        "plane": "flat_camera",
        "in_process": "in_process",
        "source_notes": "source_notes",
        "unranked_reason": "unranked_reason",
        "cache_key": "cache_key",
        "sweep_id": "sweep_id",
        "panorama": "panorama",
        "targets_fingerprint": "targets_fingerprint",
    },
    "component": {
        "label": "label",
        "target": "target",
        "arguments": "arguments",
        "object_digest": "object_digest",
        "source_file": "source_file",
        "input_files": "input_files",
        "state_digest": "state_digest",
        "constructor_digest": "constructor_digest",
    },
    "settings": {
        "profile": "profile",
        "fov": "fov",
        "width": "width",
        "height": "height",
        "comm_delay": "comm_delay",
        "processing_delay": "processing_delay",
        "centre_on_target": "centre_on_target",
        "antialias": "antialias",
        "seed": "seed",
    },
    "profile": {
        "name": "name",
        "pan_speed": "pan_speed",
        "tilt_speed": "tilt_speed",
        "axes_together": "axes_together",
        "pan_limits": "pan_limits",
        "tilt_limits": "tilt_limits",
        "fov_limits": "fov_limits",
        "widens_past_start": "widens_past_start",
        "zoom_time": "zoom_time",
        "settle_time": "settle_time",
        **_STREAMING_ATTRIBUTES_BY_KEY,
    },
    "origin": {
        "source": "source",
        "truth": "ground_truth",
        "fps": "fps",
        "projection": "projection",
        "hfov": "hfov",
        "stereo": "stereo",
        "orientation": "orientation",
        "coverage": "coverage",
        "lens_fov": "lens_fov",
        "mount": "mount",
        "lens_centre": "lens_centre",
        "lens_radius": "lens_radius",
    },
    "plane": {"pan": "pan", "tilt": "tilt", "fov": "fov", "width": "width", "height": "height"},
    "failure": {"message": "message", "traceback": "traceback", "bad_input": "is_input_error"},
}
# The keys whose value is a nested JSON object, and the kind of that object.
_NESTED_KINDS = {
    **{kind: kind for kind in ("setup", "settings", "profile", "origin", "plane", "failure")},
    "tracker": "component",
    "controller": "component",
}
# Versions up to 0.4.0 stored a built-in component's class path; later ones store its name.
_REGISTRY_NAMES_BY_CLASS_PATH = {
    "vptz.trackers.camshift:Camshift": "camshift",
    "vptz.trackers.stc.plain:Stc": "stc",
    "vptz.trackers.stc.adaptive:AuStc": "au-stc",
    "vptz.trackers.ct:Ct": "ct",
    "vptz.trackers.adapters.opencv:Mil": "mil",
    "vptz.trackers.pursuit.tracker:Pursuit": "pursuit",
    "vptz.trackers.adapters.opencv:OpenCv": "opencv",
    "vptz.trackers.adapters.got10k:Got10k": "got10k",
    "vptz.trackers.adapters.trax:Trax": "trax",
    "vptz.trackers.controllers.basic:Recenter": "recenter",
    "vptz.trackers.controllers.basic:Fixed": "fixed",
    "vptz.trackers.controllers.predictive:Predictive": "predictive",
    "vptz.trackers.controllers.zoom:Zoom": "zoom",
}


def migrate_document(document: Any) -> Any:
    """Update the component records of a run.json from version 0.4.0 or earlier, in place."""
    for role in ("tracker", "controller"):
        component = document["setup"][role]
        if "source_file" not in component:
            target = component["target"]
            component["target"] = _REGISTRY_NAMES_BY_CLASS_PATH.get(target, target)
            class_path = dict(component["arguments"]).get("target", target)  # may have an adapter
            if file := _find_module_file(str(class_path).rpartition(":")[0], document["code"]):
                component |= {"source_file": file, "input_files": {file: document["code"][file]}}
    return document


def _find_module_file(module: str, files: Mapping[str, str]) -> str | None:
    """Return the one of `files` that is `module`, or defines its top-level package."""
    if module.endswith(".py") or module.startswith("vptz."):
        return module if module in files else None
    package = module.partition(".")[0]
    suffixes = f"/{package}.py", f"/{package}/__init__.py"
    return next((file for file in files if str(file).replace("\\", "/").endswith(suffixes)), None)


def serialize_object(value: object, kind: str = "metadata") -> dict[str, Any]:
    """Convert a dataclass instance to the JSON object of the given `kind`."""
    document = {}
    for key, attribute in _ATTRIBUTES_BY_KEY[kind].items():
        member = getattr(value, attribute)
        is_nested = key in _NESTED_KINDS and member is not None
        document[key] = serialize_object(member, _NESTED_KINDS[key]) if is_nested else member
    return document


def map_keys_to_attributes(document: Any, kind: str = "metadata") -> Any:
    """Replace the keys of a JSON object by attribute names. Validation is left to the caller."""
    if not isinstance(document, dict):
        return document
    attributes = {}
    for key, attribute in _ATTRIBUTES_BY_KEY[kind].items():
        if key in document:
            member = document[key]
            is_nested = key in _NESTED_KINDS
            attributes[attribute] = (
                map_keys_to_attributes(member, _NESTED_KINDS[key]) if is_nested else member
            )
    return attributes


def compute_run_id(
    names: tuple[str, str, str, str], settings: object, drawn: Any, note: str
) -> str:
    """Return a run's ID, which is a valid directory name on every platform.

    `names` are those of the scenario, the sequence, the tracker and the controller.
    """
    fields = serialize_object(settings, "settings")
    profile = fields.pop("profile")
    if profile["timing"] == "stop-and-go":
        profile = {key: profile[key] for key in profile if key not in _STREAMING_ATTRIBUTES_BY_KEY}
    profile_text = _encode_fields("Profile", profile)
    settings_text = _encode_fields("Settings", fields).replace("(", f"(profile={profile_text}, ", 1)
    text = f"({names!a}, {settings_text}, {drawn!a}, {note!a})"
    digest = hashlib.sha256(text.encode()).hexdigest()
    return "_".join([*map(_make_slug, names[:3]), digest[:10]])


def _encode_fields(tag: str, fields: Mapping[str, Any]) -> str:
    return f"{tag}({', '.join(f'{key}={value!a}' for key, value in fields.items())})"


def _make_slug(name: str) -> str:
    name = re.sub(r"^[^(]*\.py:", "", name)  # the class name is sufficient
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", ascii_name))[:28].strip("-") or "x"
