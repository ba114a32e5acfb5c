"""The report: one page that holds its data, its style and its code."""

from __future__ import annotations

import base64
import dataclasses
import gzip
import hashlib
import html
import json
import linecache
import os
import string
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from plsim.files import write_file
from plsim.lines import table
from plsim.trace.launches import Found, Lineage, Link, SourceLine, TracedLaunch, Tracing

MAX_LAUNCHES = 16
MAX_STEPS = 20_000
MAX_LINKS = 200
MAX_PICTURE_BYTES = 12_000_000

_SCRIPTS = ("dom.js", "memory.js", "timeline.js", "panels.js", "main.js")
_CONTEXT_LINES = 2


def _sources(launch: TracedLaunch) -> dict[str, Any]:
    """Of each file, the stretch that the kernel's lines span."""
    places = [place for found in launch.findings for place, _ in found.places if place["stack"]]
    used: dict[str, list[int]] = {}
    for at in [
        *(at for stack in launch.stacks for at in stack),
        *(SourceLine(place["stack"][0]["file"], place["stack"][0]["line"]) for place in places),
    ]:
        used.setdefault(at.file, []).append(at.line)
    sources = {}
    for file, lines in used.items():
        first = max(min(lines) - _CONTEXT_LINES, 1)
        stretch = linecache.getlines(file)[first - 1 : max(lines) + _CONTEXT_LINES]
        text = [line.rstrip() for line in stretch]
        sources[file] = {"name": os.path.basename(file), "first": first, "lines": text}
    return sources


def _finding(found: Found) -> dict[str, Any]:
    fields = ("kind", "severity", "message", "notes", "help", "count", "schedule")
    return {
        **{name: getattr(found.finding, name) for name in fields},
        "step": found.step,
        "places": [{**place, "step": step} for place, step in found.places],
    }


def _link(link: Link, *, is_marked: bool) -> dict[str, Any]:
    code = link.source.text.strip() if link.source.end_column else ""
    return {
        "step": link.step,
        "at": str(link.source.start),
        "code": code,
        "what": link.what,
        "marked": is_marked,
    }


def _lineage(found: Lineage) -> dict[str, Any]:
    kept = {*found.way[: MAX_LINKS // 2], *found.way[-MAX_LINKS // 2 :], *found.births}
    way = [_link(link, is_marked=link in found.births) for link in found.way if link in kept]
    return {
        "title": f"{found.element} is {found.value}",
        "way": way,
        "left_out": len(found.way) - len(way),
        "source": found.source,
        "remarks": [_link(link, is_marked=True) for link in found.remarks],
    }


def _work(launch: TracedLaunch) -> dict[str, dict[int, dict[str, str]]]:
    by_file: dict[str, dict[int, dict[str, str]]] = {}
    for line in launch.line_counters():
        cells = {heading: text for heading, text in table.cells(line).items() if text}
        by_file.setdefault(line.file, {})[line.line] = cells
    return by_file


def _launch(
    launch: TracedLaunch, steps: int, picture_bytes: int, lineages: Sequence[Lineage]
) -> dict[str, Any]:
    data = launch.events(steps, picture_bytes)
    caveats = launch.caveats(len(data["steps"]))
    if count := data.pop("without_marks"):
        caveats.append(f"{count:,} accesses have no picture, to keep the page small.")
    if count := data.pop("without_values"):
        caveats.append(f"{count:,} pictures have no values, to keep the page small.")
    return {
        **data,
        "number": launch.number,
        "name": launch.name,
        "chip": launch.chip,
        "devices": launch.record["devices"],
        "counters": launch.record["counters"],
        "total": launch.outline.step_count,
        "threads": [{"device": each.device, "name": each.name} for each in launch.threads],
        "stacks": launch.stacks,
        "sources": _sources(launch),
        "findings": [_finding(found) for found in launch.findings],
        "lineages": [_lineage(each) for each in lineages],
        "work": _work(launch),
        "caveats": caveats,
    }


def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")


@dataclasses.dataclass(frozen=True)
class Report:
    """What the launches of a simulation did. As a cell's value, it shows in a notebook."""

    html: str = dataclasses.field(repr=False)
    left_out: tuple[str, ...]

    @classmethod
    def of(
        cls, tracing: Tracing, answers: Mapping[TracedLaunch, Sequence[Lineage]] | None = None
    ) -> Report:
        answers = answers or {}
        chosen = sorted({*tracing.chosen(MAX_LAUNCHES), *answers}, key=lambda x: x.number)
        shares = tracing.shares(chosen, MAX_STEPS)
        launches = [
            _launch(x, shares[x], MAX_PICTURE_BYTES // len(chosen), answers.get(x, ()))
            for x in chosen
        ]
        caveats = tracing.caveats(len(chosen))
        data = json.dumps({"launches": launches, "caveats": caveats}, separators=(",", ":"))
        script = "\n".join(map(_asset, _SCRIPTS))
        page = string.Template(_asset("page.html")).substitute(
            style=_asset("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            # In base64, no name and no source line can end the element that holds it.
            data=base64.b64encode(gzip.compress(data.encode(), 4, mtime=0)).decode(),
        )
        each = (f"Launch {x['number']}: {caveat}" for x in launches for caveat in x["caveats"])
        return cls(page, (*caveats, *each))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(Path(path), self.html.encode())

    def _repr_html_(self) -> str:
        return (
            '<iframe title="plsim report" sandbox="allow-scripts" '
            'style="width: 100%; height: 800px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )
