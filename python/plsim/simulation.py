"""The `simulate` block."""

from __future__ import annotations

import contextlib
import copy
import json
import operator
import signal
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar, Literal, Self

from plsim import _core, progress, version, warn_rules
from plsim.errors import KernelError, KernelWarning, Unsupported
from plsim.results import Finding, Launch, distinct
from plsim.trace import Report, Tracing

_ALL_SCHEDULES = 0


class Simulation(contextlib.ContextDecorator):
    """A machine that lasts for one `with` block. `simulate` makes one."""

    # JAX's devices are shared by the whole process, and so is what they pretend to be.
    _open: ClassVar[list[Simulation]] = []
    _owner: ClassVar[threading.RLock] = threading.RLock()
    _launches_in_process: ClassVar[int] = 0

    def __init__(
        self,
        chip: _core.Chip,
        settings: dict[str, Any],
        trace: bool = False,
        outer_math: str = "chip",
    ) -> None:
        self._chip = chip
        self._outer_math = outer_math
        self._trace = trace
        self._recorders: list[_core.Recorder] = []
        self._settings = settings
        self._machine = _core.Machine(chip, **settings)
        self._records: list[dict[str, Any]] = []
        self._launches: list[Launch] = []

    @property
    def chip(self) -> str:
        return self._chip.name

    @property
    def launches(self) -> list[Launch]:
        """The launches so far, in the order in which they ended."""
        if self in self._open:
            self._collect()
        return list(self._launches)

    @property
    def findings(self) -> list[Finding]:
        """Errors and warnings of all launches, with repeats merged."""
        return distinct(finding for launch in self.launches for finding in launch.findings)

    def tracing(self) -> Tracing:
        """The launches so far, with those of blocks inside this one, ready to be run again."""
        if not self._trace:
            raise ValueError("launches are kept only with simulate(..., trace=True)")
        if self in self._open:
            self._collect()
        return Tracing.of(self._recorders)

    def report(self) -> Report:
        """A page that shows what the launches did. It needs `trace=True`."""
        return Report.of(self.tracing())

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

        self._await_turn()
        with contextlib.ExitStack() as stack:
            stack.callback(self._owner.release)
            if self in self._open:
                raise ValueError("this simulation is open already; call plsim.simulate again")
            if self._open:
                self._open[-1]._collect()
            self._machine = _core.Machine(self._chip, **self._settings)
            self._records, self._launches = [], []
            self._keep_launches()
            stack.enter_context(_jax.simulating(self._chip, self._outer_math))
            self._open.append(self)
            stack.callback(self._close)
            _core.set_machine(self._machine)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                _core.watch_for_interrupts()
            stack.enter_context(progress.shown(self._machine))
            self._cleanup = stack.pop_all()
        return self

    def _close(self) -> None:
        self._open.remove(self)
        _core.set_machine(self._open[-1]._machine if self._open else None)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._cleanup:
            if isinstance(error, KeyboardInterrupt):
                self._machine.cancel()
            self._collect()
        if not isinstance(error, KeyboardInterrupt):
            self._conclude(error)

    def _collect(self) -> None:
        from plsim import _jax

        try:
            _jax.wait_for_launches()
        except KeyboardInterrupt:
            self._machine.cancel()
            raise
        text, order = self._machine.take_launches()
        records = json.loads(text.decode(errors="replace"))
        launches = [Launch.from_json(each, _jax.kernel_ir(each["digest"])) for each in records]
        self._records += [records[index] for index in order]
        self._launches += [launches[index] for index in order]
        Simulation._launches_in_process += len(order)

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
        replay = self._settings["replay"]
        if errors:
            return KernelError(errors)
        for record in self._records:
            if record["bad_input"]:
                return ValueError(record["bad_input"])
            if record["unsupported"]:
                return Unsupported(record["unsupported"])
        if replay is not None and not any(record["replayed"] for record in self._records):
            return ValueError(f"the schedule {replay} fits no launch in this block")
        return None


def _whole_number(name: str, value: Any, lowest: int, alternative: str = "") -> int:
    with contextlib.suppress(TypeError):
        if lowest <= (number := operator.index(value)) < 2**63:
            return number
    raise ValueError(f"{name} must be {alternative}a whole number from {lowest} on, not {value!r}")


def simulate(
    chip: str,
    *,
    seed: int = 0,
    schedules: int | Literal["all"] = 1,
    warn: str | Iterable[str] = (),
    strict: bool = False,
    check: bool = True,
    policy: str = "random",
    replay: str | None = None,
    patience: float = 60.0,
    trace: bool = False,
    max_steps: int = 100_000_000,
    outer_math: Literal["chip", "cpu"] = "chip",
) -> Simulation:
    """Simulates every Pallas kernel that is launched inside a `with` block or decorated function.

    Args:
      chip: "tpu-v4", "tpu-v5e", "tpu-v5p", "tpu-v6e", "tpu-7x", "h100", "h200" or "b200".
      seed: fixes every choice that the hardware leaves open.
      schedules: how many schedules to try for each launch, or "all".
      warn: findings to report as warnings: "KIND", "KIND:kernel=NAME" or "KIND:file=PATH".
      strict: follow the PTX that JAX emits rather than its docs, and assume no order of DMAs.
      check: if false, report only deadlocks, failed assertions and out-of-bounds accesses.
      policy: of the first schedule: "random", "priority", "earliest", "latest" or "lockstep".
      replay: the `schedule` of a finding, to run the kernel under exactly that schedule.
      patience: seconds that a device waits for the others to launch a kernel that communicates.
      trace: keep each launch's inputs, so that `report()` can show what it did.
      max_steps: a loop that takes more steps than this is reported as a deadlock.
      outer_math: whose matrix products and elementary functions the code outside kernels gets.

    Raises:
      KernelError: by the end of the block, if a kernel has a bug.
      Unsupported: if plsim cannot simulate a kernel.
      ValueError: for bad arguments.
    """
    if not isinstance(chip, str):
        raise ValueError(f'chip must be a name, as in simulate("tpu-v5e"), not {chip!r}')
    if not 0 < patience < 1e6:
        raise ValueError(f"patience must be a number of seconds below a million, not {patience!r}")
    arithmetic = str(outer_math).strip().lower()
    if arithmetic not in ("chip", "cpu"):
        raise ValueError(f'outer_math must be "chip" or "cpu", not {outer_math!r}')
    exhaustive = isinstance(schedules, str) and schedules.strip().lower() == "all"
    count = _ALL_SCHEDULES if exhaustive else _whole_number("schedules", schedules, 1, '"all" or ')
    settings = {
        "seed": _whole_number("seed", seed, 0),
        "policy": str(policy),
        "schedules": count,
        "replay": None if replay is None else str(replay),
        "warn": warn_rules.parse_rules(warn) + warn_rules.project_rules(Path.cwd()),
        "strict": bool(strict),
        "check": bool(check),
        "patience": float(patience),
        "max_steps": _whole_number("max_steps", max_steps, 1),
    }
    return Simulation(_core.chip_named(chip), settings, bool(trace), arithmetic)
