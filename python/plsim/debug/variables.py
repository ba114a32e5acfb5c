"""Finds the kernel's Python variables, by the expressions that its source assigns to them."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator
from typing import NamedTuple

from plsim import _core
from plsim.debug.session import Session
from plsim.debug.stops import CommandError
from plsim.trace.launches import SourceLine, Span


class _Binding(NamedTuple):
    name: str
    line: int
    value: Span | None  # none for a parameter, a loop's variable or a part of a tuple


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # as a golden file's parts of a module may be
        return ast.Module([], [])


def _tree(file: str) -> ast.Module:
    return _parsed("".join(linecache.getlines(file)))


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _span(file: str, node: ast.expr | ast.stmt) -> Span:
    return Span(file, node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)


def _assigned(file: str, target: ast.expr, value: ast.expr | ast.stmt | None) -> Iterator[_Binding]:
    if isinstance(target, ast.Name):
        is_plain = value and not isinstance(value, ast.Tuple | ast.Lambda)
        yield _Binding(target.id, target.lineno, _span(file, value) if value and is_plain else None)
    elif isinstance(target, ast.Tuple | ast.List):
        parts = value.elts if isinstance(value, ast.Tuple) else []
        for index, part in enumerate(target.elts):
            yield from _assigned(
                file, part, parts[index] if len(parts) == len(target.elts) else None
            )


def _bindings_in(file: str, node: ast.AST) -> Iterator[_Binding]:
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef() | ast.Lambda():
                continue
            case ast.arg():
                yield _Binding(child.arg, child.lineno, None)
            case ast.Assign():
                for target in child.targets:
                    yield from _assigned(file, target, child.value)
            case ast.AnnAssign() | ast.NamedExpr():
                yield from _assigned(file, child.target, child.value)
            case ast.AugAssign():
                yield from _assigned(file, child.target, child)
            case ast.For():
                yield from _assigned(file, child.target, None)
        yield from _bindings_in(file, child)


def bindings_at(at: SourceLine) -> dict[str, list[_Binding]]:
    """Those that may have run before this line, of the functions around it."""
    around = [x for x in ast.walk(_tree(at.file)) if isinstance(x, ast.stmt) and _holds(x, at.line)]
    loops = [node for node in around if isinstance(node, ast.For | ast.While)]
    found: dict[str, list[_Binding]] = {}
    for function in (node for node in around if isinstance(node, ast.FunctionDef)):
        own: dict[str, list[_Binding]] = {}
        for binding in _bindings_in(at.file, function):
            if _comes_before(binding, at, loops):
                own.setdefault(binding.name, []).append(binding)
        found |= own
    return found


def _comes_before(binding: _Binding, at: SourceLine, loops: list[ast.For | ast.While]) -> bool:
    end = binding.value.end_line if binding.value else binding.line
    return end < at.line or any(_holds(loop, binding.line) for loop in loops)


def _is_returned(call: Span) -> bool:
    ends = {
        (node.end_lineno, node.end_col_offset)
        for node in ast.walk(_tree(call.file))
        if isinstance(node, ast.Return) and not isinstance(node.value, ast.Tuple)
    }
    return (call.end_line, call.end_column) in ends


def value_of(session: Session, name: str) -> _core.Snapshot:
    at = session.stack[session.frame]
    bindings = bindings_at(at)[name]
    known = [binding for binding in bindings if binding.value]
    latest = session.latest([binding.value for binding in known if binding.value])
    computed = [(x[0], x[1], x[2], binding) for x, binding in zip(latest, known, strict=True) if x]
    if not computed:
        raise CommandError(
            f"no op has computed `{name}` here; a parameter, a copy or an unused value has none. "
            "`loops` has the steps of the loops"
        )
    _, value, calls, binding = max(computed, key=lambda each: each[0])
    seen = [each[3] for each in computed]
    end = at.line if binding.line < at.line else float("inf")
    unseen = [x.line for x in bindings if binding.line < x.line < end and x not in seen]
    if unseen or value is None or not all(_is_returned(Span(*call)) for call in calls):
        line = unseen[-1] if unseen else binding.line
        raise CommandError(f"line {line} sets `{name}` in a way that no one op shows; try `values`")
    return value
