"""What a simulation reports. The engine decides all of it; these classes only hold it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

Json = Mapping[str, Any]

LABELS = ("exact", "recorded", "bounded", "assumed")


@dataclasses.dataclass(frozen=True)
class Location:
    """A line of the user's source, and what happened there."""

    file: str
    line: int
    what: str = ""
    who: str = ""
    callers: tuple[Location, ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @classmethod
    def from_stack(cls, stack: list[Json], what: str = "", who: str = "") -> Location:
        innermost, *callers = stack
        outer = tuple(cls(frame["file"], frame["line"]) for frame in callers)
        return cls(innermost["file"], innermost["line"], what, who, outer)


@dataclasses.dataclass(frozen=True)
class Finding:
    """One bug, with its repeats merged. `text` is the whole message."""

    kind: str
    severity: str
    kernel: str
    message: str
    locations: tuple[Location, ...]
    notes: tuple[str, ...]
    help: str
    count: int
    schedule: str
    text: str = dataclasses.field(repr=False)
    buffer: str = ""

    def __str__(self) -> str:
        return self.text

    @classmethod
    def from_json(cls, data: Json) -> Finding:
        fields = {**data, "notes": tuple(data["notes"])}
        places = [place for place in fields.pop("places") if place["stack"]]
        return cls(locations=tuple(Location.from_stack(**place) for place in places), **fields)


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Merges what several launches or devices found of one kind, at the same lines and buffer."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        lines = frozenset((place.file, place.line) for place in finding.locations)
        key = (finding.kind, finding.severity, finding.kernel, finding.buffer, lines)
        first = merged.setdefault(key, finding)
        if first is not finding:
            merged[key] = dataclasses.replace(first, count=first.count + finding.count)
    return list(merged.values())


@dataclasses.dataclass(frozen=True)
class Counters:
    """What the first schedule of a launch did, summed over its devices."""

    ops: int
    grid_steps: int
    loads: int
    stores: int
    copies: int
    bytes_copied: int
    remote_bytes: int
    matmul_flops: int
    signals: int
    waits: int
    # These two are by memory space, such as "hbm" or "smem"; the peaks are of one core or block.
    bytes_read: Mapping[str, int] = dataclasses.field(hash=False)
    bytes_written: Mapping[str, int] = dataclasses.field(hash=False)
    peak_vmem_bytes: int
    peak_smem_bytes: int


@dataclasses.dataclass(frozen=True)
class FidelityNote:
    """An op that ran, and whose bits no specification fixes."""

    op: str
    label: str
    evidence: str
    location: Location | None

    def __str__(self) -> str:
        return f"{self.label}: {self.op} at {self.location or 'an unknown line'}: {self.evidence}"

    @classmethod
    def from_json(cls, data: Json) -> FidelityNote:
        location = Location.from_stack(data["stack"]) if data["stack"] else None
        return cls(data["op"], data["label"], data["evidence"], location)


@dataclasses.dataclass(frozen=True)
class Fidelity:
    """How far the outputs of a launch can be taken for the chip's."""

    notes: tuple[FidelityNote, ...]

    @property
    def label(self) -> str:
        """The weakest label among the ops that ran."""
        return max((note.label for note in self.notes), key=LABELS.index, default="exact")

    @property
    def bit_exact(self) -> bool:
        return self.label in ("exact", "recorded")

    def __str__(self) -> str:
        claim = "bit-exact" if self.bit_exact else "not bit-exact"
        return "\n  ".join([f"{self.label} ({claim})", *map(str, self.notes)])


@dataclasses.dataclass(frozen=True)
class Launch:
    """One run of a kernel, on one device or on all that communicate in it."""

    name: str
    devices: tuple[int, ...]
    counters: Counters
    findings: tuple[Finding, ...]
    fidelity: Fidelity
    printed: str
    schedules: int
    exhaustive: bool
    ir: str = dataclasses.field(repr=False)
    leaves_undefined: bool = False  # in an output that the program does not use whole

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @classmethod
    def from_json(cls, data: Json, ir: str) -> Launch:
        return cls(
            name=data["name"],
            devices=tuple(data["devices"]),
            counters=Counters(**data["counters"]),
            findings=tuple(map(Finding.from_json, data["findings"])),
            fidelity=Fidelity(tuple(map(FidelityNote.from_json, data["fidelity"]))),
            printed=data["printed"],
            schedules=data["schedules"],
            exhaustive=data["exhaustive"],
            ir=ir,
            leaves_undefined=data["leaves_undefined"],
        )
