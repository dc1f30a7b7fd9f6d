"""The `vptz check` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from vptz.app.cli import options
from vptz.core.errors import InputError
from vptz.core.text_format import format_as_options, sanitize_text

if TYPE_CHECKING:
    from vptz.app.conformance.validators import CheckResult
    from vptz.core.runtime.component_spec import ComponentSpec

EXIT_CASE_FAILED = 1


def check_tracker(
    tracker: Annotated[
        str,
        Argument(metavar="TRACKER", help="file.py:Class, or any tracker name, as for evaluate."),
    ],
    controller: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Controller to check with the tracker, in every case: recenter, fixed, "
            "predictive, zoom, pid, smooth or file.py:Class. To check it alone, use "
            "the tracker oracle.",
        ),
    ] = None,
    timeout: options.Timeout = 20.0,
    in_process: options.InProcess = False,
) -> None:
    """Test a tracker or a controller on edge cases.

    Prints each failure with its remedy. The exit status is 1 if a case fails.
    """
    from collections import Counter

    from vptz.app.conformance.cases import run_cases
    from vptz.app.conformance.runner import ConformanceRunner
    from vptz.core.rendering.renderer import Renderer
    from vptz.core.runtime.factory import RuntimeFactory
    from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs

    spec = _require_single_spec(parse_tracker_specs(tracker), tracker)
    controller_spec = None
    if controller:
        controller_spec = _require_single_spec(parse_controller_specs(controller), controller)
    counts: Counter[str] = Counter()
    printed_texts: set[str] = set()
    with RuntimeFactory(timeout, in_process) as runtime_factory, Renderer() as renderer:
        runner = ConformanceRunner(spec, controller_spec, runtime_factory, renderer)
        for name, result in run_cases(runner):
            counts[result.level] += 1
            _print_result(name, result, printed_texts)
    print(f"\n{counts['ok']} ok, {counts['advice']} with advice, {counts['FAIL']} failed.")
    if counts["FAIL"]:
        raise Exit(EXIT_CASE_FAILED)


def _require_single_spec(specs: list["ComponentSpec"], text: str) -> "ComponentSpec":
    if len(specs) > 1:
        raise InputError(f"{text} is a parameter grid; specify one, such as {specs[0].name}")
    return specs[0]


def _print_result(name: str, result: "CheckResult", printed_texts: set[str]) -> None:
    """One defect often fails several cases, so print each traceback and remedy only once."""
    import textwrap

    observation = sanitize_text(format_as_options(result.observation))
    print(f"{result.level:<8}{name:<35}{observation}".rstrip(), flush=True)
    remedy = result.remedy and textwrap.fill(f"Fix: {result.remedy}", 88)
    for text in (result.traceback.rstrip(), remedy):
        if text and text not in printed_texts:
            printed_texts.add(text)
            print(textwrap.indent(text, " " * 10), flush=True)
