"""The launches that a simulation has kept, and their steps."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import linecache
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from plsim import _core
from plsim.lines import LineCounters, by_line
from plsim.results import Finding

NONE = -1
# The line of what runs around the kernel's body, such as the block pipeline.
FRAME = 0


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()


class Span(NamedTuple):
    """Of an expression. Python counts columns in bytes."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    @property
    def start(self) -> SourceLine:
        return SourceLine(self.file, self.line)

    @property
    def text(self) -> str:
        """As far as it is on its first line."""
        end = self.end_column if self.end_line == self.line and self.end_column else None
        return self.start.text.encode()[self.column : end].decode(errors="replace")


class Link(NamedTuple):
    """What one op did to one element."""

    step: int
    who: str
    what: str
    source: Span

    @classmethod
    def of(cls, fields: Sequence[Any]) -> Link:
        step, who, what, source = fields
        return cls(step, who, what, Span(*source))


@dataclasses.dataclass(frozen=True)
class Lineage:
    """How an element came by its value; see sim/report/facts.h."""

    element: str
    value: str
    way: list[Link]
    births: list[Link]
    source: str
    remarks: list[Link]


class Step(NamedTuple):
    thread: int
    line: int
    grid: Sequence[int]
    lands: int  # the step that started the copy, or NONE if a thread moves
    resumes: bool


class Thread(NamedTuple):
    device: int
    name: str
    unit: int  # the TensorCore, SparseCore or GPU block
    warpgroup: int
    first_step: int
    last_step: int
    subcore: int = NONE  # of a vector subcore


class Found(NamedTuple):
    finding: Finding
    step: int  # NONE if another schedule than the traced one found it
    places: list[tuple[dict[str, Any], int]]  # each with its step


class TracedLaunch:
    """Its steps are worked out on first use, by running it again."""

    def __init__(self, recording: _core.Recording, number: int) -> None:
        self.recording = recording
        self.number = number
        self.chip = recording.chip
        [self.record] = json.loads(recording.record())
        self.name: str = self.record["name"]

    @property
    def has_problem(self) -> bool:
        return bool(self.record["findings"] or self.record["unsupported"])

    @functools.cached_property
    def outline(self) -> _core.Outline:
        return _core.Outline(self.recording)

    @functools.cached_property
    def threads(self) -> list[Thread]:
        return [Thread(*fields) for fields in self.outline.threads()]

    @functools.cached_property
    def stacks(self) -> list[list[SourceLine]]:
        """For each line that a step can be on, the calls that lead to it, innermost first."""
        unknown = [SourceLine("(unknown)", 0)]
        return [[SourceLine(*at) for at in stack] or unknown for stack in self.outline.lines()]

    @functools.cached_property
    def findings(self) -> list[Found]:
        pairs = zip(self.record["findings"], self.outline.findings(), strict=True)
        return [
            Found(Finding.from_json(data), step, list(zip(data["places"], steps, strict=True)))
            for data, (step, steps) in pairs
        ]

    def step(self, number: int) -> Step:
        return Step(*self.outline.step(number))

    def why(self, buffer: int, cell: int, step: int) -> Lineage:
        element, value, fields, flags, source, remarks = self.outline.why(buffer, cell, step)
        way = [Link.of(each) for each in fields]
        births = list(itertools.compress(way, flags))
        return Lineage(element, value, way, births, source, [Link.of(each) for each in remarks])

    def line_counters(self) -> list[LineCounters]:
        return by_line(json.loads(self.outline.counts()))

    def events(self, steps: int, picture_bytes: int = 0) -> dict[str, Any]:
        """What happened at each step, for at most `steps` of them."""
        events: dict[str, Any] = json.loads(self.outline.trace(steps, picture_bytes))
        return events

    def caveats(self, kept_steps: int | None = None) -> list[str]:
        """Why the steps that a viewer shows are not all of the launch."""
        total = self.outline.step_count
        notes = []
        if kept_steps is not None and kept_steps < total:
            notes.append(
                f"{total - kept_steps:,} of {total:,} steps are left out. Those shown are the "
                "start, the end and what is near a finding; plsim debug reaches the others."
            )
        if self.outline.is_cut_short:
            notes.append(f"Only the first {total:,} steps of a launch can be followed.")
        if self.record["unsupported"]:
            notes.append(f"plsim could not go on: {self.record['unsupported']}")
        return notes


@dataclasses.dataclass(frozen=True)
class Tracing:
    launches: list[TracedLaunch]
    total: int  # with those that there was no room for

    @classmethod
    def of(cls, recorders: Sequence[_core.Recorder]) -> Tracing:
        launches, total = [], 0
        for recorder in recorders:
            launches += [TracedLaunch(each, total + each.number) for each in recorder.recordings()]
            total += recorder.launches()
        return cls(launches, total)

    def chosen(self, count: int) -> list[TracedLaunch]:
        """Those with findings come first, and then one launch of each kernel."""
        first_of_kind = {}
        for launch in reversed(self.launches):
            first_of_kind[launch.record["digest"], launch.has_problem] = launch
        firsts = set(first_of_kind.values())
        ranked = sorted(self.launches, key=lambda x: (not x.has_problem, x not in firsts))
        return sorted(ranked[:count], key=lambda launch: launch.number)

    def shares(self, launches: Sequence[TracedLaunch], steps: int) -> dict[TracedLaunch, int]:
        """Shares out `steps`; what a short launch leaves goes to the longer ones."""
        shares = {}
        for index, launch in enumerate(sorted(launches, key=lambda x: x.outline.step_count)):
            shares[launch] = min(launch.outline.step_count, steps // (len(launches) - index))
            steps -= shares[launch]
        return shares

    def caveats(self, shown: int) -> list[str]:
        if shown == self.total:
            return []
        return [f"{self.total - shown:,} of {self.total:,} launches are left out."]
