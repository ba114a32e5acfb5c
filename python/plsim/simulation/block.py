"""The `simulate` block."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import json
import os
import threading
import warnings
from collections.abc import Sequence
from types import TracebackType
from typing import Any, ClassVar, NamedTuple, Self

from plsim import _core, version
from plsim.errors import InternalError, KernelError, KernelWarning, Unsupported
from plsim.lines import LineCounters, by_line, coverage
from plsim.results import Finding, Launch, distinct
from plsim.simulation import progress, stopping
from plsim.simulation.executions import FORK_REFUSAL, Executions
from plsim.trace import Report, Tracing


class Insight(NamedTuple):
    """The settings that only look on, and so are no part of a golden file."""

    debug_nans: bool = False
    debug_infs: bool = False
    counters: bool = False
    coverage: bool = True


_NO_INSIGHT = Insight()


class Simulation(contextlib.ContextDecorator):
    """A machine that lasts for one `with` block. `simulate` makes one."""

    # JAX's devices are shared by the whole process, and so is what they pretend to be.
    _open: ClassVar[list[Simulation]] = []
    _owner: ClassVar[threading.RLock] = threading.RLock()
    _launches_in_process: ClassVar[int] = 0
    # Of a block that was stopped while XLA went on: it keeps its machine until XLA has ended.
    _leftovers: ClassVar[stopping.Job[None] | None] = None
    # The block that this process was forked in, once XLA had threads, for which it would now wait.
    _forked_from: ClassVar[Simulation | None] = None

    def __init__(
        self,
        chip: _core.Chip,
        settings: dict[str, Any],
        trace: bool = False,
        outer_math: str = "chip",
        insight: Insight = _NO_INSIGHT,
    ) -> None:
        self._insight = insight
        self._chip = chip
        self._outer_math = outer_math
        self._trace = trace
        self._recorders: list[_core.Recorder] = []
        self._settings = settings
        self._renew_machine()

    def _renew_machine(self) -> None:
        self._coverage = coverage.running() if self._insight.coverage else None
        counts_ops = self._insight.counters or self._coverage is not None
        self._machine = _core.Machine(self._chip, **self._settings, counts_ops=counts_ops)
        self._machine.add_seekers(self._insight.debug_nans, self._insight.debug_infs)
        self._executions = Executions(self._machine)
        self._distinct: list[Launch] = []  # launches that did the same are one object
        self._ir_by_digest: dict[str, str] = {}
        self._counted = 0
        self._reading = threading.RLock()

    @property
    def chip(self) -> str:
        return self._chip.name

    @property
    def launches(self) -> list[Launch]:
        """The launches so far, in the order of the program, with devices taking turns."""
        order = self._order()
        return [self._distinct[index] for index in order]

    @property
    def findings(self) -> list[Finding]:
        """Errors and warnings of all launches, with repeats merged."""
        return distinct(
            dataclasses.replace(finding, count=finding.count * times)
            for index, times in collections.Counter(self._order()).items()
            for finding in self._distinct[index].findings
        )

    @property
    def line_counters(self) -> list[LineCounters]:
        """What each line of the kernels has done so far. It needs `counters=True`."""
        if not self._insight.counters:
            raise ValueError("lines are counted only with simulate(..., counters=True)")
        if self in self._open:
            self._collect()
        return by_line(self._counts())

    def _counts(self) -> Any:
        return json.loads(self._machine.counts().decode(errors="replace"))

    def cancel(self) -> None:
        """Ends the running launches and skips all later ones. Any thread may call it."""
        self._executions.stop()

    def tracing(self) -> Tracing:
        """The launches so far, with those of blocks inside this one, ready to be run again."""
        if not self._trace:
            raise ValueError("launches are kept only with simulate(..., trace=True)")
        if self in self._open:
            self._collect()
        return Tracing.of(self._recorders)

    def report(self, *, why: str | Sequence[str] = ()) -> Report:
        """A page that shows what the launches did, and `why` elements have their values."""
        from plsim.debug import answers

        tracing = self.tracing()
        return Report.of(tracing, answers(tracing, [why] if isinstance(why, str) else why))

    def debug(self, *commands: str) -> None:
        """Runs the debugger on the launches so far: these commands, or else those typed."""
        from plsim.debug import converse

        converse(self.tracing(), commands or None)

    def _keep_launches(self) -> None:
        self._recorders = []
        if tracers := [block for block in (*self._open, self) if block._trace]:
            recorder = self._machine.keep_launches()
            for block in tracers:
                block._recorders.append(recorder)

    def _recreate_cm(self) -> Self:
        return copy.copy(self)  # each call of a decorated function gets a machine of its own

    def _await_turn(self) -> None:
        """Blocks take turns. One that stays idle may be waiting for this very thread."""

        def activity() -> list[object]:
            return [(block._machine, block._machine.activity()) for block in self._open]

        before = activity()
        while not self._owner.acquire(timeout=self._settings["patience"]):
            now = activity()
            if now == before:
                raise ValueError(
                    "another thread is inside plsim.simulate, and has launched nothing for "
                    f"{self._settings['patience']:g} s; threads that run together share one block"
                )
            before = now

    def __enter__(self) -> Self:
        version.warn_of_newer_jax()  # first, since it may be why the front end cannot be imported
        from plsim import _jax

        if self._forked_from is not None:
            self._forked_from._executions.before_launch()  # which refuses
        self._await_turn()
        with contextlib.ExitStack() as stack:
            stack.callback(self._owner.release)
            if self in self._open:
                raise ValueError("this simulation is open already; call plsim.simulate again")
            if self._open:
                self._open[-1]._collect()
            self._renew_machine()
            self._await_leftovers()
            self._keep_launches()
            stack.enter_context(_jax.simulating(self._chip, self._outer_math, self._executions))
            self._open.append(self)
            stack.callback(self._close)
            _core.set_machine(self._machine)
            stack.enter_context(progress.shown(self._machine))
            self._cleanup = stack.pop_all()
        return self

    def _await_leftovers(self) -> None:
        if Simulation._leftovers is not None:
            stopping.CtrlC().wait_for(Simulation._leftovers)
            Simulation._leftovers = None

    def _close(self) -> None:
        self._open.remove(self)
        if self._coverage is not None:
            self._coverage.add(self._counts())
        outer = self._open[-1]._machine if self._open else None
        if self._executions.have_ended or not self._machine.is_cancelled:
            return _core.set_machine(outer)

        def hand_back() -> None:
            self._executions.wait_undisturbed()
            _core.set_machine(self._open[-1]._machine if self._open else None)

        for block in self._open:  # whose launches would go to this machine, and be skipped
            block.cancel()
        Simulation._leftovers = stopping.Job(hand_back)
        Simulation._leftovers.start()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._cleanup:
            if self._executions.are_inherited:  # its parent reports what it has found
                return
            if error is not None and (
                error is self._executions.interruption or stopping.asks_to_stop(error)
            ):
                return self._stop(error)
            try:
                if not self._machine.is_cancelled:
                    self._executions.wait()
                self._collect()
            except BaseException as interruption:
                self._stop(interruption)
                raise
        self._conclude(error)

    def _stop(self, interruption: BaseException) -> None:
        self.cancel()
        if findings := self.findings:
            interruption.add_note("plsim was stopped. Until then, it had found:")
        for finding in findings:
            interruption.add_note(finding.text)

    def _order(self) -> memoryview:
        """For each launch, its index among the distinct ones."""
        if self in self._open:
            self._collect()
        order = memoryview(self._machine.order()).cast("I")
        self._read_records()
        return order

    def _read_records(self) -> None:
        with self._reading:
            text = self._machine.records(len(self._distinct)).decode(errors="replace")
            for record in json.loads(text):
                if (digest := record["digest"]) not in self._ir_by_digest:
                    self._ir_by_digest[digest] = self._machine.kernel_ir(len(self._distinct))
                self._distinct.append(Launch.from_json(record, self._ir_by_digest[digest]))

    def _collect(self) -> None:
        from plsim import _jax

        if self._machine.is_cancelled:
            _jax.forget_failures()
        elif not self._executions.are_inherited:
            _jax.wait_for_launches()
        with self._reading:
            count = self._machine.settle()
            Simulation._launches_in_process += count - self._counted
            self._counted = count

    def _conclude(self, pending: BaseException | None) -> None:
        """Raises what the launches found. It outranks `pending`, which it may well have caused."""
        findings = self.findings
        failure = self._failure([finding for finding in findings if finding.severity == "error"])
        for finding in findings:
            if finding.severity == "warning":
                warnings.warn(KernelWarning(finding), stacklevel=3)
        if failure is not None:
            # XLA's error says only that plsim stopped the kernel.
            raise failure from (None if "plsim stopped a kernel" in str(pending) else pending)

    def _failure(self, errors: list[Finding]) -> Exception | None:
        if errors:
            return KernelError(errors)
        try:
            self._machine.raise_refusal()
        except (ValueError, Unsupported, InternalError) as refusal:
            return refusal.with_traceback(None)
        return Unsupported(FORK_REFUSAL) if self._executions.child_has_launched else None


def _after_fork() -> None:
    if Simulation._open:
        from plsim import _jax

        Simulation._forked_from = Simulation._open[-1] if _jax.has_started() else None
    Simulation._leftovers = None
    if not Simulation._owner.acquire(blocking=False):  # its owner is not in this process
        Simulation._owner = threading.RLock()
    else:
        Simulation._owner.release()


os.register_at_fork(after_in_child=_after_fork)
