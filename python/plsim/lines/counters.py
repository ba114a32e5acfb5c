"""Counts by line of source."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class LineCounters:
    """What the ops of one line did in one kernel. docs/lines.md defines each count."""

    kernel: str
    file: str
    line: int
    runs: int
    branches_taken: int
    branches_skipped: int
    vector_elements: int
    vector_padding: int
    matmul_flops: int
    matmul_padding: int
    bytes_loaded: int
    bytes_stored: int
    bytes_copied: int
    bank_conflicts: int
    immediate_waits: int


def by_line(rows: Iterable[Mapping[str, Any]]) -> list[LineCounters]:
    """The engine has a row for each stack of calls; they count for its innermost line."""
    totals: dict[tuple[str, str, int], collections.Counter[str]] = {}
    for row in rows:
        file, line = row["stack"][0]
        counts = {name: count for name, count in row.items() if isinstance(count, int)}
        totals.setdefault((row["kernel"], file, line), collections.Counter()).update(counts)
    return [
        LineCounters(kernel, file, line, **dict(counts))
        for (kernel, file, line), counts in sorted(totals.items())
    ]
