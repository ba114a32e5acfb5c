"""Breakpoints and watches: which steps of a launch they stop at."""

from __future__ import annotations

import dataclasses
import linecache
import os
import re
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from plsim.trace.launches import FRAME, NONE, SourceLine, TracedLaunch

VARIABLES = ("device", "grid", "core", "subcore", "block", "warpgroup", "thread", "step")


class CommandError(Exception):
    """A command cannot be carried out. The message says why."""


class _Grid(tuple[int, ...]):
    """So that `grid == 3` means what it says on a grid with one dimension."""

    def __eq__(self, other: object) -> bool:
        return tuple(self) == ((other,) if isinstance(other, int) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def variables_at(launch: TracedLaunch, number: int) -> dict[str, Any]:
    step = launch.step(number)
    thread = launch.threads[step.thread]
    place = thread.device, _Grid(step.grid), thread.unit, thread.subcore, thread.unit
    return dict(zip(VARIABLES, (*place, thread.warpgroup, step.thread, number), strict=True))


def compiled(expression: str, *more_names: str) -> CodeType:
    try:
        code = compile(expression, "<command>", "eval")
    except SyntaxError as error:
        raise CommandError(f"not a Python expression: {error.msg}") from None
    if unknown := [name for name in code.co_names if name not in (*VARIABLES, *more_names)]:
        raise CommandError(f"`{unknown[0]}` is not known here; there are {', '.join(VARIABLES)}")
    return code


def evaluated(code: CodeType, variables: dict[str, Any]) -> Any:
    try:
        return eval(code, {"__builtins__": {}, **variables})
    except Exception as error:
        raise CommandError(f"{type(error).__name__}: {error}") from None


def lines_in(file: str | None, launches: Sequence[TracedLaunch]) -> list[SourceLine]:
    """The lines with code, in order: those of the file whose path ends so, or else all."""
    known = sorted({at for launch in launches for stack in launch.stacks for at in stack})
    if file is None:
        return known
    file = os.path.normpath(file)
    paths = file, os.path.abspath(file)
    known = [at for at in known if at.file in paths or at.file.endswith(os.sep + file)]
    if not known:
        raise CommandError(f"no kernel has code in {file}")
    return known


def _is_in_function(at: SourceLine, name: str) -> bool:
    """This goes by indentation, since a golden file has only parts of a module."""
    indent = len(at.text) - len(at.text.lstrip())
    for text in reversed(linecache.getlines(at.file)[: at.line - 1]):
        if (start := re.match(r"(\s*)(?:def (\w+)|[^\s#)])", text)) and len(start[1]) < indent:
            if start[2] == name:
                return True
            indent = len(start[1])
    return False


def line_named(text: str, default_file: str, launches: Sequence[TracedLaunch]) -> SourceLine:
    """The first line with code from `[FILE:]LINE` on, or in `[FILE:]FUNCTION`."""
    match = re.fullmatch(r"(?:(.+):)?\s*(\w+)", text.strip())
    if not match:
        raise CommandError(f"expected [FILE:]LINE or [FILE:]FUNCTION, not {text!r}")
    if not match[2].isdecimal():
        for at in lines_in(match[1], launches):
            if _is_in_function(at, match[2]):
                return at
        raise CommandError(f"no kernel has code in a function `{match[2]}`")
    file, line = match[1] or default_file, int(match[2])
    known = lines_in(file, launches)
    first, last = min(at.line for at in known), max(at.line for at in known)
    if not first <= line <= last:
        name = os.path.basename(file)
        raise CommandError(f"kernels have code in {name} only from line {first} to line {last}")
    return min((at for at in known if at.line >= line), key=lambda at: at.line)


def steps_on(
    launch: TracedLaunch, at: SourceLine, start: int, direction: int, thread: int = NONE
) -> Iterator[int]:
    """Where a thread comes to `at`. Going on inside a call that `at` made is not coming to it."""
    lines = [index for index, stack in enumerate(launch.stacks) if at in stack]
    every_line = range(len(launch.stacks))
    while (number := launch.outline.find(start, direction, thread, lines)) != NONE:
        step = launch.step(number)
        before = launch.outline.find(number - 1, -1, step.thread, every_line)
        earlier = [] if before == NONE else launch.stacks[launch.step(before).line]
        is_innermost = at == launch.stacks[step.line][0]
        if at not in earlier or (is_innermost and at == earlier[0] and step.line != FRAME):
            yield number
        start = number + direction


@dataclasses.dataclass(frozen=True)
class Breakpoint:
    at: SourceLine
    condition: str = ""
    is_temporary: bool = False
    holds: Callable[[TracedLaunch, int, int], bool] | None = None  # by step and direction

    def __str__(self) -> str:
        condition = f" if {self.condition}" if self.condition else ""
        return f"at {self.at}{condition}{', once' if self.is_temporary else ''}"

    def hits(self, launch: TracedLaunch, start: int, direction: int, thread: int) -> Iterator[int]:
        for number in steps_on(launch, self.at, start, direction, thread):
            try:
                holds = self.holds is None or self.holds(launch, number, direction)
            except CommandError as error:
                raise CommandError(f"the breakpoint {self} fails: {error}") from None
            if holds:
                yield number


class Write(NamedTuple):
    step: int
    carrier: str  # empty if a thread wrote it itself
    before: str  # of the first element that it reaches
    after: str
    cell: int = 0
    elements: int = 1


@dataclasses.dataclass(frozen=True)
class Watch:
    element: str
    launch: TracedLaunch
    writes: list[Write]
    shape: Sequence[int] = ()  # of the ref, if it is on several elements

    def __str__(self) -> str:
        return f"on {self.element}"
