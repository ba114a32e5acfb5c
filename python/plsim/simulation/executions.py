"""The programs that XLA runs inside one block."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from plsim import _core
from plsim.errors import Unsupported
from plsim.simulation.stopping import CtrlC, Job

T = TypeVar("T")

FORK_REFUSAL = (
    "a process that was forked inside plsim.simulate cannot simulate kernels; "
    'start the process with "spawn", and open a block in it'
)
_GRACE_SECONDS = 0.5


class Executions:
    """Sees each one to its end, whichever thread starts it and whatever becomes of its results."""

    def __init__(self, machine: _core.Machine) -> None:
        self._machine = machine
        self._ctrl_c = CtrlC()
        self._running: dict[Job[Any], Callable[[], bool]] = {}
        self._process = os.getpid()
        self._child_has_launched = mmap.mmap(-1, 1)  # which a forked process shares
        self.interruption: BaseException | None = None  # of the wait for one of them
        self.after_each: Callable[[], None] = lambda: None

    @property
    def are_inherited(self) -> bool:
        return os.getpid() != self._process

    @property
    def child_has_launched(self) -> bool:
        return self._child_has_launched[0] != 0

    def before_launch(self) -> None:
        if self.are_inherited:
            self._child_has_launched[0] = 1
            raise Unsupported(FORK_REFUSAL)

    @contextlib.contextmanager
    def seeking(self, nans: bool, infinities: bool) -> Iterator[None]:
        self._machine.add_seekers(nans, infinities)
        try:
            yield
        finally:
            self._machine.add_seekers(-nans, -infinities)

    def attend(self, work: Callable[[], T], has_collectives: Callable[[], bool]) -> T:
        self.before_launch()
        job = Job(work)
        try:
            self._ctrl_c.check()
            job.start()
            self._running[job] = has_collectives
            self._ctrl_c.wait_for(job)
        except BaseException as error:
            self.interruption = error
            self.stop()
            raise
        del self._running[job]
        self._machine.settle()
        self.after_each()
        return job.result()

    def wait(self) -> None:
        """For those that are running now."""
        for job in list(self._running):
            self._ctrl_c.wait_for(job)

    def wait_undisturbed(self) -> None:
        for job in list(self._running):
            while not job.wait():
                pass

    def stop(self) -> None:
        if self._machine.is_cancelled:
            return
        self._machine.cancel()
        running = dict(self._running)
        # If only some devices failed, the others would wait for them in XLA's collectives.
        if not any(has_collectives() for has_collectives in running.values()):
            self._machine.let_launches_fail()
        for job in running:
            job.wait(_GRACE_SECONDS / len(running))

    @property
    def have_ended(self) -> bool:
        return all(job.is_done for job in list(self._running))
