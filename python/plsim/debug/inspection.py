"""The commands that look at the launch without moving in it. Each yields what it prints."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from plsim import _core
from plsim.debug import data, describe, expressions, variables, why
from plsim.debug.expressions import Expression
from plsim.debug.session import Session
from plsim.debug.stops import (
    VARIABLES,
    CommandError,
    Watch,
    Write,
    line_named,
    lines_in,
    steps_on,
)
from plsim.lines import table
from plsim.trace.launches import FRAME, NONE, SourceLine, Span

_MAX_ROWS = 40
_LISTED_AROUND = 5
_ROLES = {
    data.Role.PLAIN: "",
    data.Role.BLOCK: ", the current block",
    data.Role.OTHER_BLOCK: ", the pipeline's other block",
    data.Role.ARRAY: ", the whole array",
}


def _limited(rows: Sequence[str], argument: str, command: str, hidden: int = 0) -> Iterator[str]:
    if argument not in ("", "all"):
        raise CommandError(f"expected `{command}` or `{command} all`")
    shown = rows if argument else rows[:_MAX_ROWS]
    yield from shown
    if left_out := hidden + len(rows) - len(shown):
        yield f"`{command} all` shows {left_out} more"


def _about(ref: data.Ref) -> str:
    return f"{ref.type} in {ref.space}{_ROLES[data.Role(ref.role)]}" if ref.holds_data else ref.type


class Inspector:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._values: list[_core.Snapshot] = []
        self.listed: SourceLine | None = None  # the last line, if the last command was `list`

    def _here(self) -> SourceLine:
        return self._session.stack[self._session.frame]

    def where(self, _: str) -> Iterator[str]:
        session = self._session
        yield describe.position(session)
        for at in session.stack[session.frame + 1 :]:
            yield f"  called from {describe.quoted(at)}"

    def loops(self, _: str) -> Iterator[str]:
        session = self._session
        grid = session.launch.step(session.own_step).grid
        yield f"grid = {tuple(grid)}, loops = {tuple(session.cursor.loops(session.thread))}"

    def _span(self, argument: str) -> tuple[str, int, int]:
        here, launches = self._here(), [self._session.launch]
        if self.listed and not argument:
            return self.listed.file, self.listed.line + 1, self.listed.line + 1 + 2 * _LISTED_AROUND
        if match := re.fullmatch(r"(?:(.+):)?\s*(\d+)(?:\s*,\s*(\d+))?", argument):
            at = SourceLine(
                lines_in(match[1], launches)[0].file if match[1] else here.file, int(match[2])
            )
            if match[3]:
                return at.file, at.line, max(int(match[3]), at.line)
        else:
            at = here if argument in ("", ".") else line_named(argument, here.file, launches)
        return at.file, at.line - _LISTED_AROUND, at.line + _LISTED_AROUND

    def source(self, argument: str) -> Iterator[str]:
        file, first, last = self._span(argument)
        here, count = self._here(), len(linecache.getlines(file))
        if max(first, 1) > count:
            raise CommandError(f"{file} has {count} lines that can be read")
        for line in range(max(first, 1), min(last, count) + 1):
            self.listed = at = SourceLine(file, line)
            yield f"{line:4} {'->' if at == here else '  '} {at.text}".rstrip()

    def threads(self, argument: str) -> Iterator[str]:
        session, launch = self._session, self._session.launch
        live = dict(session.cursor.live())
        upcoming = launch.outline.upcoming(session.position)
        rows, is_few = [], len(launch.threads) <= _MAX_ROWS
        for number, thread in enumerate(launch.threads):
            if not (is_few or argument or number in live):
                continue
            step = thread.last_step if upcoming[number] == NONE else upcoming[number]
            if number not in live:
                state = "has finished" if upcoming[number] == NONE else "has not started"
            elif launch.step(step).line == FRAME:
                state = f"outside the body {live[number]}"
            else:
                state = f"at {describe.line_of(launch, step)} {live[number]}"
            mark = "*" if number == session.thread else " "
            rows.append(f"{mark} {describe.who(launch, step)} {state}".rstrip())
        yield from _limited(rows, argument, "threads", len(launch.threads) - len(rows))

    def refs(self, _: str) -> Iterator[str]:
        for ref in data.refs(self._session):
            yield f"#{ref.buffer:<3} {ref.name}: {_about(ref)}"

    def show(self, argument: str, *, whole_array: bool = False) -> Iterator[str]:
        form = ""
        if argument.startswith("/"):
            form, _, argument = argument[1:].partition(" ")
            if form not in data.FORMATS:
                raise CommandError("the formats are /x for the bits and /u for unsigned")
        session = self._session
        if not whole_array and not self._is_ref(argument):
            yield from self._evaluated(argument.strip(), form)
            return
        ref, part = data.ref_named(session, argument, whole_array=whole_array)
        if not ref.exists:
            raise CommandError(f"`{ref.name}` is not allocated at this step")
        yield f"{ref.name}: {_about(ref)}"
        if snapshot := self._session.cursor.read(ref.buffer):
            yield data.shown(snapshot, part, form)
            return
        cells = set(part.cells().flat)
        for buffer, cell, _, name, state, _ in self._session.cursor.gates():
            if buffer == ref.buffer and cell in cells:
                yield f"{name}: {state}"

    def _is_ref(self, text: str) -> bool:
        """Whether it is a ref's name, with at most an index that needs no data."""
        for ref in data.refs(self._session):
            if match := re.fullmatch(rf"\s*{re.escape(ref.name)}\s*(\[.*])?\s*", text):
                names = re.findall(r"(?<![\w$])[A-Za-z_$]\w*", match[1] or "")
                return set(names) <= {*VARIABLES, "None"}
        return text.strip().startswith("#")

    def _evaluated(self, text: str, form: str) -> Iterator[str]:
        session = self._session
        match = re.fullmatch(r"(\$|locals\.)?(\w+)\s*(?:\[([^\[\]A-Za-z]+)])?", text)
        is_local = match and match[2] in variables.bindings_at(self._here())
        if match and (match[1] == "$" or (is_local and (match[1] or match[2] not in VARIABLES))):
            is_numbered = match[1] == "$"
            value = (
                data.numbered(self._values, match[2])
                if is_numbered
                else variables.value_of(session, match[2])
            )
            yield data.shown(value, data.selection(session, value.shape, match[3] or "..."), form)
            return
        if form or not text:
            raise CommandError("expected the name of a ref, and perhaps an index: x_ref[0, :4]")
        yield str(Expression(text).value(session, self._values)).replace("--", "?")
        if is_local:
            yield f"The kernel's own `{text}` is `locals.{text}`."

    def _value_of(self, text: str) -> object:
        session = self._session
        if not text.startswith("array "):
            return Expression(text).value(session, self._values)
        ref, part = data.ref_named(session, text.removeprefix("array "), whole_array=True)
        if (contents := session.cursor.read(ref.buffer)) is None:
            raise CommandError(f"`{ref.name}` holds no data at this step")
        return data.array_of(contents).ravel()[part.cells()]

    def summary(self, argument: str) -> Iterator[str]:
        yield expressions.summary(self._value_of(argument))

    def save(self, argument: str) -> Iterator[str]:
        match = re.fullmatch(r"(?i)(.+?\.npy['\"]?)\s+(.+)", argument)
        if not match:
            raise CommandError("expected a file and a value, as in `save x.npy x_ref`")
        path = Path(match[1].strip("'\"")).expanduser()
        yield expressions.save(path, self._value_of(match[2]))

    def variables(self, _: str) -> Iterator[str]:
        session = self._session
        yield from self.refs("")
        bindings = variables.bindings_at(self._here())
        session.latest([x.value for each in bindings.values() for x in each if x.value])
        for name in bindings:
            with contextlib.suppress(CommandError):
                value = variables.value_of(session, name)
                everything = data.selection(session, value.shape, "...")
                shown = data.shown(value, everything, brief=True)
                yield f"{name}: {value.element}{value.shape or ''} = {shown}"

    def why(self, argument: str) -> Iterator[str]:
        found = why.lineage(self._session, argument.removeprefix("all "))
        return why.told(found, is_whole=argument.startswith("all "))

    def counters(self, _: str) -> Iterator[str]:
        return table.tables(self._session.launch.line_counters())

    def array(self, argument: str) -> Iterator[str]:
        return self.show(argument, whole_array=True)

    def values(self, argument: str) -> Iterator[str]:
        session, launch = self._session, self._session.launch
        every_line = range(len(launch.stacks))
        step = launch.outline.find(session.own_step, -1, session.thread, every_line)
        at = self._here()
        if argument:
            at = line_named(argument, at.file, [launch])
            lines = [number for number, stack in enumerate(launch.stacks) if at in stack]
            step = launch.outline.find(step, -1, session.thread, lines)
            if step == NONE:
                later = next(steps_on(launch, at, session.position, 1, session.thread), None)
                hint = "" if later is None else f"; it comes to it at step {later}"
                raise CommandError(f"this thread has computed nothing on {at} so far{hint}")
        if at in launch.stacks[launch.step(step).line]:
            step = session.end_of_call(step, at)
        computed = launch.outline.values_at(step)
        verb = "computes" if step >= session.position else "computed"
        yield f"Step {step}, {describe.line_of(launch, step)}, {verb}" + (
            ":" if computed else " no value."
        )
        for op, type_name, value, span in computed:
            self._values.append(value)
            source = Span(*span).text
            everything = data.selection(session, value.shape, "...")
            yield f"${len(self._values)} = {source}  ({op}: {type_name})".replace("=   ", "= ", 1)
            yield f"     {data.shown(value, everything, brief=True)}"

    def semaphores(self, argument: str) -> Iterator[str]:
        gates = sorted(
            self._session.cursor.gates(), key=lambda gate: (gate[2], re.sub(r"\[.*]", "", gate[3]))
        )
        rows = [
            f"device {device}: {name}: {state}"
            for _, _, device, name, state, is_idle in gates
            if argument or not is_idle
        ]
        if not rows:
            yield "No semaphore or barrier holds anything or is waited on."
        yield from _limited(rows, argument, "semaphores", len(gates) - len(rows))

    def copies(self, argument: str) -> Iterator[str]:
        launch = self._session.launch
        rows = [
            f"{text}, started at step {step} on {describe.line_of(launch, step)}"
            for step, text in self._session.cursor.flights()
        ]
        yield from _limited(rows or ["Nothing is in flight."], argument, "copies")

    def writes(self, argument: str) -> tuple[str, list[Write]]:
        """The element's full name, and every write to it in the launch."""
        whole_array = argument.startswith("array ")
        text = argument.removeprefix("array ")
        ref, part = data.ref_named(self._session, text, whole_array=whole_array)
        found = self._session.launch.outline.writes_to(ref.buffer, part.only_cell())
        index = f"[{', '.join(str(each[0]) for each in part.ranges)}]" if ref.shape else ""
        device = self._session.launch.threads[self._session.thread].device
        return f"{ref.name}{index} on device {device}", [Write(*fields) for fields in found]

    def watch(self, argument: str) -> Watch:
        session = self._session
        text = argument.removeprefix("array ")
        ref, part = data.ref_named(session, text, whole_array=text != argument)
        if not ref.holds_data or part.cells().size == 1:
            element, writes = self.writes(argument)
            return Watch(element, session.launch, writes)
        # The pipeline takes turns with its blocks.
        others = [
            x for x in data.refs(session) if x.name == ref.name and x.role == data.Role.OTHER_BLOCK
        ]
        cells = part.cells().ravel().tolist()
        writes = sorted(
            Write(*fields)
            for each in [ref, *(others if ref.role == data.Role.BLOCK else ())]
            for fields in session.launch.outline.writes_to_any(each.buffer, cells)
        )
        device = session.launch.threads[session.thread].device
        return Watch(f"{text} on device {device}", session.launch, writes, ref.shape)

    def who(self, argument: str) -> Iterator[str]:
        session = self._session
        element, writes = self.writes(argument)
        past = [write for write in writes if write.step < session.position]
        if past:
            last = past[-1]
            yield f"{element} was set to {last.after} {describe.writer(session.launch, last)}"
        else:
            yield f"Nothing has written {element} in this launch so far."
        for write in writes[len(past) :][:1]:
            yield f"Next it is set to {write.after} {describe.writer(session.launch, write)}"

    def findings(self, _: str) -> Iterator[str]:
        yield from map(describe.finding, self._session.launch.findings)
        if not self._session.launch.findings:
            yield "This launch has no findings."

    def launches(self, argument: str) -> Iterator[str]:
        rows = [
            f"{'*' if launch is self._session.launch else ' '} {describe.launch(launch)}"
            for launch in self._session.launches
        ]
        yield from _limited(rows, argument, "launches")
