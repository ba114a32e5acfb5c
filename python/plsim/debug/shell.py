"""Reads the debugger's commands, and carries out those that move."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from plsim.debug import describe
from plsim.debug.expressions import Condition, Expression
from plsim.debug.inspection import Inspector
from plsim.debug.session import Session, Stop
from plsim.debug.stops import VARIABLES, Breakpoint, CommandError, Watch, line_named
from plsim.trace.launches import TracedLaunch, Tracing

_YIELDING = ("pipeline", "summary", "save", "why", "counters")


@dataclasses.dataclass(frozen=True)
class Command:
    names: str  # the first is the full one
    arguments: str
    summary: str
    run: Callable[[str], Iterable[str]]


def _number(text: str, what: str) -> int:
    if not text.isdecimal():
        raise CommandError(f"expected {what}" + (f", not {text!r}" if text else ""))
    return int(text)


class Shell:
    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing
        self._session = Session(tracing.launches)
        self._inspector = Inspector(self._session)
        self._numbers = itertools.count(1)
        self._commands = self._declare()
        self.is_over = False

    def _declare(self) -> list[Command]:
        look, bind = self._inspector, functools.partial
        rows: list[tuple[str, str, str, Callable[[str], Iterable[str]]]] = [
            ("break b", "PLACE [if COND]", "stop at a line; alone, list them", self._break),
            (
                "tbreak",
                "PLACE [if COND]",
                "stop at a line once",
                bind(self._break, is_temporary=True),
            ),
            ("watch", "REF[INDEX]", "stop after each write to it", self._watch),
            ("delete clear", "[N ...]", "remove breakpoints or watches; alone, all", self._delete),
            ("continue c cont", "", "run to a breakpoint, watch or finding", bind(self._resume, 1)),
            ("reverse-continue rc", "", "continue backwards", bind(self._resume, -1)),
            ("run r restart", "", "continue from the very start", self._run),
            ("step s", "[N]", "go to this thread's next line", bind(self._step, 1, None)),
            ("next n", "[N]", "step, but over calls", bind(self._step, 1, 0)),
            ("until advance", "[LINE]", "go on to a later line, as out of a loop", self._until),
            ("finish fin return", "", "go on until this call returns", bind(self._step, 1, 1)),
            ("back rs reverse-step", "[N]", "go to its previous line", bind(self._step, -1, None)),
            ("goto", "N|+N|-N|end", "go to a step, as numbered in a report", self._goto),
            ("threads", "[all]", "list the threads, and what they wait for", look.threads),
            ("thread t", "[N]", "switch to a thread", self._thread),
            ("where bt w backtrace", "", "show the line, and the calls to it", look.where),
            ("up", "", "look at the line that made this call", bind(self._frame, 1)),
            ("down", "", "look into that call again", bind(self._frame, -1)),
            ("list l", "[PLACE|FIRST, LAST]", "show the source; again, more of it", look.source),
            ("refs args", "", "list this thread's refs", look.refs),
            ("locals", "", "list those, and the kernel's variables", look.variables),
            ("pipeline", "", "show the grid step, and those of the loops", look.loops),
            ("print p pp", "[/x|/u] EXPR", "show a ref or any value; ? is undefined", look.show),
            ("summary", "[array] EXPR", "show its range, NaNs and undefined", look.summary),
            ("save", "FILE.npy [array] EXPR", "write it for NumPy", look.save),
            ("array", "[/x|/u] REF[INDEX]", "show the array behind a block", look.array),
            ("values v", "[PLACE]", "show what a line computes", look.values),
            ("who", "[array] REF[I, J]", "say who last wrote an element", look.who),
            ("why", "[all] [array] REF[I, J]", "say how it came by its value", look.why),
            ("counters", "", "show what each line does in this launch", look.counters),
            ("semaphores sems", "[all]", "show semaphores and barriers", look.semaphores),
            ("copies", "[all]", "show the copies and wgmmas in flight", look.copies),
            ("findings", "", "show this launch's findings", look.findings),
            ("launches", "[all]", "list the launches", look.launches),
            ("launch", "N", "go to the start of a launch", self._launch),
            ("help h ?", "[COMMAND]", "show this list, or one command", self._help),
            ("quit q exit", "", "leave", self._quit),
        ]
        return [Command(*row) for row in rows]

    def greeting(self) -> Iterator[str]:
        yield from self._tracing.caveats(len(self._tracing.launches))
        yield from self._open(self._session.launch)

    def execute(self, line: str) -> Iterable[str]:
        """Yields what the command prints. Raises CommandError."""
        # gdb's `info threads` is `threads`.
        match = re.fullmatch(r"(?:info\s+)?([^\s/]*)\s*(.*)", line.strip(), re.DOTALL)
        assert match
        name, argument = re.sub("(break|watch)points", "break", match[1].lower()), match[2]
        command = self._named(name)
        if command.run != self._inspector.source:
            self._inspector.listed = None
        if argument and not command.arguments:
            raise CommandError(f"`{name}` takes no argument")
        if not self._session.launch.threads and command.names.split()[0] not in (
            *("launch", "launches", "continue", "findings", "help", "quit"),
        ):
            raise CommandError("no thread runs in this launch")
        return command.run(argument)

    def _named(self, name: str) -> Command:
        """As in gdb, the start of a name is enough if it is that of one command."""
        by_name = {each: command for command in self._commands for each in command.names.split()}
        begun = {by_name[x]: x for x in reversed(by_name) if name and x.startswith(name)}
        # A new command takes no abbreviation from an older one.
        begun = {key: x for key, x in begun.items() if x not in _YIELDING} or begun
        if name in by_name or len(begun) == 1:
            return by_name.get(name) or next(iter(begun))
        guesses = sorted(begun.values()) or difflib.get_close_matches(name, by_name, 1)
        hint = "".join(f" `{guess}`, or" for guess in guesses)
        raise CommandError(f"there is no command `{name}`; try{hint} `help`")

    def _open(self, launch: TracedLaunch) -> Iterator[str]:
        stops = self._session.open(launch)
        yield from self._introduce()
        yield from self._arrived(stops, launch)

    def _introduce(self) -> Iterator[str]:
        yield f"{describe.launch(self._session.launch)}, {self._session.end:,} steps"
        yield from self._session.launch.caveats()

    def _arrived(self, stops: list[Stop], earlier: TracedLaunch) -> Iterator[str]:
        session = self._session
        if session.launch is not earlier:
            yield from self._introduce()
        for stop in stops:
            yield describe.stop(session, stop)
            point = session.points.get(stop.number)
            if isinstance(point, Breakpoint) and point.is_temporary:
                del session.points[stop.number]
        if session.launch.threads:
            yield describe.position(session)

    def _add(self, point: Breakpoint | Watch) -> str:
        number = next(self._numbers)
        self._session.points[number] = point
        return self._listed(number)

    def _listed(self, number: int) -> str:
        point = self._session.points[number]
        return f"{type(point).__name__} {number} {point}"

    def _break(self, argument: str, *, is_temporary: bool = False) -> Iterator[str]:
        session = self._session
        if not argument:
            yield from map(self._listed, session.points) if session.points else ["There are none."]
            return
        where, condition, *_ = [*re.split(r"\s+if\s+|\s*,\s*", argument, maxsplit=1), ""]
        expression = Expression(condition or "True")
        kernels = {launch.record["digest"]: launch for launch in session.launches}
        at = line_named(where, session.stack[session.frame].file, list(kernels.values()))
        expression.check_names(session, at)
        holds = Condition(condition, at).holds if condition else None
        yield self._add(Breakpoint(at, condition, is_temporary, holds))

    def _watch(self, argument: str) -> Iterator[str]:
        yield self._add(self._inspector.watch(argument))

    def _delete(self, argument: str) -> Iterator[str]:
        points = self._session.points
        numbers = [_number(word, "a number from `break`") for word in argument.split()]
        for number in numbers or list(points):
            if number not in points:
                raise CommandError(f"there is no breakpoint or watch {number}")
            yield f"Deleted {self._listed(number).replace('B', 'b', 1).replace('W', 'w', 1)}"
            del points[number]

    def _resume(self, direction: int, _: str) -> Iterator[str]:
        earlier = self._session.launch
        return self._arrived(self._session.resume(direction), earlier)

    def _run(self, _: str) -> Iterator[str]:
        earlier = self._session.launch
        return self._arrived(self._session.resume(1, restarts=True), earlier)

    def _step(self, direction: int, levels_out: int | None, argument: str) -> Iterator[str]:
        session, stops = self._session, []
        for _ in range(_number(argument or "1", "a number of lines")):
            if direction > 0 and levels_out is None and session.frame:
                session.frame -= 1  # entering a call runs nothing
                continue
            depth = None if levels_out is None else len(session.stack) - session.frame - levels_out
            if depth == 0:
                raise CommandError("this line is in no call")
            before = session.position
            if (stops := session.step(direction, depth)) or session.position == before:
                break
        return self._arrived(stops, session.launch)

    def _until(self, argument: str) -> Iterator[str]:
        session = self._session
        following = session.stack[session.frame].line + 1
        line = _number(argument, "the number of a line") if argument else following
        return self._arrived(session.until(line), session.launch)

    def _frame(self, outwards: int, _: str) -> Iterator[str]:
        session = self._session
        if not 0 <= session.frame + outwards < len(session.stack):
            raise CommandError(f"this is the {'outermost' if outwards > 0 else 'innermost'} call")
        session.frame += outwards
        return self._arrived([], session.launch)

    def _goto(self, argument: str) -> Iterator[str]:
        session = self._session
        if argument == "end":
            target = session.end
        else:
            target = _number(argument.lstrip("+-"), "a step, +N, -N or end")
            if argument[0] in "+-":
                target = session.position + (target if argument[0] == "+" else -target)
        if not 0 <= target <= session.end:
            raise CommandError(f"the steps of this launch go from 0 to {session.end - 1}")
        session.go(target)
        return self._arrived([], session.launch)

    def _thread(self, argument: str) -> Iterator[str]:
        session = self._session
        number = _number(argument or str(session.thread), "a number from `threads`")
        if number >= len(session.launch.threads):
            raise CommandError(f"the threads go from 0 to {len(session.launch.threads) - 1}")
        session.thread, session.frame = number, 0
        return self._arrived([], session.launch)

    def _launch(self, argument: str) -> Iterator[str]:
        number = _number(argument, "a number from `launches`")
        for launch in self._session.launches:
            if launch.number == number:
                return self._open(launch)
        raise CommandError(f"there is no launch {number}; `launches` lists them")

    def _help(self, argument: str) -> Iterator[str]:
        commands = [self._named(argument.lower())] if argument else self._commands
        for command in commands:
            names = command.names.split()[: None if argument else 2]
            yield f"{', '.join(names) + ' ' + command.arguments:32} {command.summary}"
        arguments = " ".join(command.arguments for command in commands)
        if "PLACE" in arguments:
            yield "PLACE is [FILE:]LINE or [FILE:]FUNCTION."
        if re.search("COND|REF|EXPR", arguments):
            yield f"COND, EXPR and INDEX are Python, with the variables {', '.join(VARIABLES)}."
            yield "COND and EXPR also have refs, the kernel's variables, loops, $N and np."

    def _quit(self, _: str) -> Iterable[str]:
        self.is_over = True
        return ()
