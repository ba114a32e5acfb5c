"""What the `plsim` command shows on standard error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from plsim import _core
from plsim.results import Fidelity, Finding, Launch

_COLOURS = {"error": "bold red", "warning": "bold yellow"}


def _write(text: Text) -> None:
    # Printing the text itself would expand its tabs, and move source lines away from their carets.
    console = Console(stderr=True)
    console.print(Segments([*text.render(console, end=""), Segment.line()]), crop=False)


def show_finding(finding: Finding) -> None:
    colour = _COLOURS[finding.severity]
    text = Text(finding.text)
    text.highlight_regex(r"\A.*", "bold")
    text.highlight_regex(r"\A\w+\[[\w-]+\]", colour)
    text.highlight_regex(r"(?m)^ +\| +\^+.*", colour)
    text.highlight_regex(r"(?m)^ *(-->|\d* \||= \w+:)", "bold blue")
    _write(text)


def show_line(message: str, *, is_good: bool = False) -> None:
    message = _core.printable(message) if _core.is_compiled else message
    _write(Text.assemble(("plsim:", "bold green" if is_good else "bold red"), " ", message))


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def summary(
    chip: str, launches: Sequence[Launch], findings: Sequence[Finding], settings: Mapping[str, Any]
) -> str:
    if not launches:
        return f"no kernel was launched on {chip}"
    errors = sum(finding.severity == "error" for finding in findings)
    searched = (
        all(x.exhaustive for x in launches) if isinstance(settings.get("schedules"), str) else None
    )
    fidelity = Fidelity(tuple(note for launch in launches for note in launch.fidelity.notes))
    totals = _core.totals_text(
        errors=errors,
        warnings=len(findings) - errors,
        schedules=sum(launch.schedules for launch in launches),
        is_checked=settings.get("check", True),
        search_has_finished=searched,
        fidelity=fidelity.label,
    )
    return f"{counted(len(launches), 'launch', 'launches')} on {chip}: {totals}"
