"""Counts by line, as they are shown."""

from __future__ import annotations

import itertools
import linecache
import os
from collections.abc import Iterator, Sequence

from plsim.lines.counters import LineCounters

_CODE_WIDTH = 56


def _short(count: int, unit: str = "") -> str:
    power = min((len(str(count)) - 1) // 3, 5)
    figure = f"{count / 1000**power:.3g}" if count < 999.5 * 1000**power else "1000"
    return f"{figure}{' kMGTP'[power].strip()}{unit}" if count else ""


def _share(padding: int, useful: int) -> str:
    return f"{padding / (padding + useful):.0%}" if padding else ""


def _remark(line: LineCounters) -> str:
    if not line.runs:
        return "never ran"
    if bool(line.branches_taken) != bool(line.branches_skipped):
        return "always true" if line.branches_taken else "never true"
    return ""


def cells(line: LineCounters) -> dict[str, str]:
    """By heading; empty for zero."""
    return {
        "matrix FLOPs": _short(line.matmul_flops),
        "matrix padding": _share(line.matmul_padding, line.matmul_flops),
        "vector elements": _short(line.vector_elements),
        "vector padding": _share(line.vector_padding, line.vector_elements),
        "bytes loaded": _short(line.bytes_loaded),
        "bytes stored": _short(line.bytes_stored),
        "bytes copied": _short(line.bytes_copied),
        "bank conflicts": _short(line.bank_conflicts),
        "waits at once": _short(line.immediate_waits),
        "": _remark(line),
    }


def _table(lines: Sequence[LineCounters]) -> Iterator[str]:
    shown = [(line, row) for line in lines if any((row := cells(line)).values())]
    headings = [name for name in cells(lines[0]) if any(row[name] for _, row in shown)]
    tops, bottoms = ([x.partition(" ")[part] for x in headings] for part in (0, 2))
    rows = [[*tops, ""], [*bottoms, ""]]
    for line, row in shown:
        code = linecache.getline(line.file, line.line).strip()
        code = code if len(code) <= _CODE_WIDTH else code[: _CODE_WIDTH - 3] + "..."
        rows.append([*map(row.get, headings, headings), f"{line.line:4}  {code}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    for *counts, source in rows if shown else ():
        yield "  ".join([*map(str.rjust, counts, widths), source]).rstrip()


def tables(lines: Sequence[LineCounters]) -> Iterator[str]:
    """One for each kernel and file."""
    for (kernel, file), group in itertools.groupby(lines, lambda x: (x.kernel, x.file)):
        if rows := list(_table(list(group))):
            yield "\n".join([f"`{kernel}` in {os.path.basename(file)}", *rows])
