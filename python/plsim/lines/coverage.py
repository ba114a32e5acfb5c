"""Takes the lines of kernels that were traced, and never ran, out of coverage.py's data."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def running() -> Correction | None:
    """That of the measurement which is under way, if there is one."""
    measuring = getattr(sys.modules.get("coverage"), "Coverage", None)
    if (measurement := measuring and measuring.current()) is None:
        return None
    if not isinstance(measurement.save, Correction):
        measurement.save = Correction(measurement)
    correction: Correction = measurement.save
    return correction


class Correction:
    """It stands in for the measurement's `save`, since only then is it known what never ran."""

    def __init__(self, measurement: Any) -> None:
        self._measurement = measurement
        self._save = measurement.save
        self._traced: dict[str, set[int]] = {}
        self._ran: dict[str, set[int]] = {}

    def add(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in rows:
            for file, line in row["stack"]:
                (self._ran if row["runs"] else self._traced).setdefault(file, set()).add(line)

    def __call__(self) -> None:
        data = self._measurement.get_data()
        measured = {os.path.realpath(name): name for name in data.measured_files()}
        for file, traced in self._traced.items():
            if name := measured.get(os.path.realpath(file)):
                source = "".join(linecache.getlines(file))
                _remove(data, name, idle_lines(source, traced, self._ran.get(file, set())))
        self._save()


def _remove(data: Any, file: str, lines: set[int]) -> None:
    """The format has no removal but that of a whole file."""
    if not lines:
        return
    read, write = (data.arcs, data.add_arcs) if data.has_arcs() else (data.lines, data.add_lines)
    by_context = {}
    for context in data.measured_contexts():
        data.set_query_contexts([rf"^{re.escape(context)}\Z"])
        by_context[context] = read(file) or []
    data.set_query_contexts(None)
    data.purge_files([file])
    for context, entries in by_context.items():
        data.set_context(context)
        ends = (entry if isinstance(entry, tuple) else (entry,) for entry in entries)
        write({file: [x for x, at in zip(entries, ends, strict=True) if lines.isdisjoint(at)]})


def _span(statement: ast.stmt) -> set[int]:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return set(range(first, (statement.end_lineno or first) + 1))


def _own_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, _Function | ast.expr):
            yield from _own_statements(child)


def idle_lines(source: str, traced: set[int], ran: set[int]) -> set[int]:
    """The statements that did not run, given the lines of the ops that did not and that did."""
    idle: set[int] = set()
    for function in ast.walk(ast.parse(source)):
        if not isinstance(function, _Function):
            continue
        body = set().union(*map(_span, function.body))
        for statement in _own_statements(function):
            inner = getattr(statement, "body", [])
            lines = _span(statement)
            # A lambda's op says nothing of the statement that defines it.
            has_lambda = any(isinstance(node, ast.Lambda) for node in ast.walk(statement))
            head = lines.difference(*map(_span, [*inner, *getattr(statement, "orelse", [])]))
            if traced.isdisjoint(head) or not ran.isdisjoint(lines) or (has_lambda and not inner):
                continue
            # If no op of a function ran, neither did the plain Python in it.
            idle |= body if ran.isdisjoint(body) else lines
    return idle
