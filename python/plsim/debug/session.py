"""Where the debugger stands, and how it moves."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from plsim import _core
from plsim.debug.stops import Breakpoint, Watch, Write
from plsim.trace.launches import FRAME, NONE, Found, SourceLine, Span, TracedLaunch


@dataclasses.dataclass(frozen=True)
class Stop:
    """A reason to stand at a position. One of its last three fields is set."""

    position: int
    number: int = 0  # of the breakpoint or watch
    write: Write | None = None
    found: Found | None = None


class Session:
    """Position N is just before step N; the number of steps is the end of the launch."""

    def __init__(self, launches: Sequence[TracedLaunch]) -> None:
        self.launches = launches
        self.points: dict[int, Breakpoint | Watch] = {}
        self.launch = launches[0]
        self.position = self.thread = 0
        self.frame = 0  # how many calls lie between the line that is shown and the next step
        self._cursor: _core.Cursor | None = None
        self._expressions: list[Span] = []  # whose values the cursor notes

    @property
    def end(self) -> int:
        return self.launch.outline.step_count

    @property
    def cursor(self) -> _core.Cursor:
        """The machine at this position. Only a command that looks at data pays for the replay."""
        self._cursor = self._cursor or _core.Cursor(self.launch.outline, self._expressions)
        self._cursor.seek(self.position)
        return self._cursor

    def latest(
        self, expressions: Sequence[Span]
    ) -> list[tuple[int, _core.Snapshot | None, list[Any]] | None]:
        """For each, when the thread last computed it, the value, and the calls within it."""
        if new := [each for each in expressions if each not in self._expressions]:
            self._expressions, self._cursor = self._expressions + new, None
        return [self.cursor.latest(self.thread, self._expressions.index(x)) for x in expressions]

    @property
    def own_step(self) -> int:
        """The next step of the current thread, or its last if none is left."""
        if self.position < self.end:
            step = self.launch.step(self.position)
            if step.thread == self.thread and step.lands == NONE:
                return self.position
        upcoming = self.launch.outline.upcoming(self.position)[self.thread]
        return self.launch.threads[self.thread].last_step if upcoming == NONE else upcoming

    @property
    def stack(self) -> list[SourceLine]:
        return self.launch.stacks[self.launch.step(self.own_step).line]

    def open(self, launch: TracedLaunch) -> list[Stop]:
        """Goes to the first line of the kernel's body."""
        self._switch(launch)
        self.go(max(self._find(0, 1, NONE), 0))
        return [Stop(self.position, found=x) for x in launch.findings if x.step <= self.position]

    def go(self, position: int, *, keeps_thread: bool = False) -> None:
        self.position, self.frame = position, 0
        if position < self.end and not keeps_thread:
            self.thread = self.launch.step(position).thread

    def resume(self, direction: int, *, restarts: bool = False) -> list[Stop]:
        """Runs to the next stop in any launch, or else to the last end or the first start."""
        launches = self.launches[0 if restarts else self.launches.index(self.launch) :: direction]
        for launch in launches:
            if launch is self.launch and not restarts:
                start = self.position + direction
            elif self.points or launch.has_problem:
                start = 0 if direction > 0 else launch.outline.step_count
            else:
                continue
            if stops := self._nearest(launch, start, direction, NONE):
                return self._arrive(launch, stops)
        self._switch(launches[-1])
        self.go(self.end if direction > 0 else 0)
        return []

    def step(self, direction: int, depth: int | None = None) -> list[Stop]:
        """Moves the current thread by a line, past the calls that go deeper than `depth`."""
        here = self.own_step
        is_over = direction < 0 and here < self.position
        outer = self.stack[-depth:] if depth else None
        target = self._find(here if is_over else here + direction, direction, self.thread)
        while outer and target != NONE and self._is_within(target, len(outer), outer):
            target = self._find(target + direction, direction, self.thread)
        return self._move(target, direction, depth)

    def until(self, line: int) -> list[Stop]:
        """Moves the current thread to `line` or past it, or else out of the current call."""
        here, *callers = self.stack[self.frame :]
        depth = len(callers) + 1

        def is_goal(stack: Sequence[SourceLine]) -> bool:
            if len(stack) < depth or stack[len(stack) - len(callers) :] != callers:
                return True
            return stack[-depth].file == here.file and stack[-depth].line >= line

        goals = [i for i, stack in enumerate(self.launch.stacks) if i != FRAME and is_goal(stack)]
        target = self.launch.outline.find(self.own_step + 1, 1, self.thread, goals)
        reached = (
            self.stack if target == NONE else self.launch.stacks[self.launch.step(target).line]
        )
        while depth > 1 and reached[1 - depth :] != callers[1 - depth :]:
            depth -= 1
        return self._move(target, 1, depth)

    def end_of_call(self, number: int, at: SourceLine) -> int:
        """The last step of the call that `at` makes, of which `number` is a step."""
        stack = self.launch.stacks[self.launch.step(number).line]
        outer = stack[stack.index(at) :]
        while stack != outer and (later := self._find(number + 1, 1, self.thread)) != NONE:
            stack = self.launch.stacks[self.launch.step(later).line]
            if stack[-len(outer) :] != outer:
                break
            number = later
        return number

    def _move(self, target: int, direction: int, depth: int | None) -> list[Stop]:
        has_line = target != NONE
        if not has_line:
            last = self.launch.threads[self.thread].last_step
            target = max(last + 1, self.position) if direction > 0 else self.position
        stops = self._nearest(self.launch, self.position + direction, direction, self.thread)
        if stops and (target - stops[0].position) * direction >= 0:
            return self._arrive(self.launch, stops)
        self.go(target, keeps_thread=True)
        if depth and has_line:
            self.frame = max(len(self.launch.stacks[self.launch.step(target).line]) - depth, 0)
        return []

    def _is_within(self, number: int, depth: int, outer: Sequence[object]) -> bool:
        """Whether a step is part of the same visit to the line `outer`."""
        line = self.launch.step(number).line
        stack = self.launch.stacks[line]
        return stack[-depth:] == outer and (
            len(stack) > depth or line != self.launch.step(self.own_step).line
        )

    def _find(self, start: int, direction: int, thread: int) -> int:
        body = range(FRAME + 1, len(self.launch.stacks))
        return self.launch.outline.find(start, direction, thread, body)

    def _switch(self, launch: TracedLaunch) -> None:
        if launch is not self.launch:
            self.launch, self._cursor, self.thread = launch, None, 0

    def _arrive(self, launch: TracedLaunch, stops: list[Stop]) -> list[Stop]:
        self._switch(launch)
        stop = stops[0]
        self.go(stop.position)
        if stop.write:
            self.thread = launch.step(stop.write.step).thread
        elif stop.found and stop.position == self.end:
            steps = [step for _, step in stop.found.places if step != NONE]
            self.thread = launch.step(steps[0]).thread if steps else self.thread
        elif isinstance(point := self.points.get(stop.number), Breakpoint):
            self.frame = launch.stacks[launch.step(stop.position).line].index(point.at)
        return stops

    def _nearest(self, launch: TracedLaunch, start: int, direction: int, thread: int) -> list[Stop]:
        stops = [
            stop
            for stop in self._candidates(launch, start, direction, thread)
            if (stop.position - start) * direction >= 0
        ]
        nearest = min((stop.position * direction for stop in stops), default=0)
        return [stop for stop in stops if stop.position * direction == nearest]

    def _candidates(
        self, launch: TracedLaunch, start: int, direction: int, thread: int
    ) -> Iterator[Stop]:
        yield from (Stop(x.step, found=x) for x in launch.findings if x.step != NONE)
        for number, point in self.points.items():
            if isinstance(point, Breakpoint):
                if (hit := next(point.hits(launch, start, direction, thread), None)) is not None:
                    yield Stop(hit, number)
            elif point.launch is launch:
                # A watch stops once the write has been made or undone.
                yield from (Stop(x.step + (direction > 0), number, x) for x in point.writes)
