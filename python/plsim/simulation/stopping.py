"""Lets Ctrl-C, alarms and asyncio stop a simulation.

Python runs signal handlers only between its own instructions, and both XLA and the engine can keep
a thread for hours. So that work goes to a helper thread, while the caller waits in Python.
"""

from __future__ import annotations

import contextvars
import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from plsim import _core

T = TypeVar("T")

_LOOK_SECONDS = 0.05

_idle_helpers: list[queue.SimpleQueue[Job[Any]]] = []
os.register_at_fork(after_in_child=_idle_helpers.clear)


class Job(Generic[T]):
    """Work on a daemon thread, so that a program can end while XLA is still busy."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        self._context = contextvars.copy_context()
        self._error: BaseException | None = None
        self._running = threading.Lock()
        self._running.acquire()
        self.is_done = False

    def start(self) -> None:
        try:
            inbox = _idle_helpers.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_help, args=(inbox,), name="plsim", daemon=True).start()
        inbox.put(self)

    def _run(self, inbox: queue.SimpleQueue[Job[Any]]) -> None:
        try:
            self._result = self._context.run(self._work)  # type: ignore[arg-type]
        except BaseException as error:
            self._error = error
        self._work = None
        self.is_done = True
        _idle_helpers.append(inbox)
        self._running.release()

    def wait(self, seconds: float = _LOOK_SECONDS) -> bool:
        if not self.is_done and self._running.acquire(timeout=seconds):
            self._running.release()
        return self.is_done

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._result


def _help(inbox: queue.SimpleQueue[Job[Any]]) -> None:
    while True:
        inbox.get()._run(inbox)


class CtrlC:
    """Raises KeyboardInterrupt for a Ctrl-C since it was made, where Python itself would not."""

    def __init__(self) -> None:
        self._seen = _core.ctrl_c_count()
        self.check()

    def check(self) -> None:
        handler = signal.getsignal(signal.SIGINT)
        is_default = handler is signal.default_int_handler
        owner = getattr(getattr(handler, "func", handler), "__module__", None) or ""
        if not (is_default or owner.startswith("asyncio.")):  # the program has its own plans
            return
        _core.watch_for_ctrl_c()
        if is_default and threading.current_thread() is threading.main_thread():
            self._seen = _core.ctrl_c_count()
        elif _core.ctrl_c_count() != self._seen:
            raise KeyboardInterrupt

    def wait_for(self, job: Job[Any]) -> None:
        while not job.wait():
            self.check()


def interruptibly(work: Callable[[], T], cancel: Callable[[], None]) -> T:
    """Returns `work()`. If the wait for it ends in an exception, `cancel` must end the work."""
    job, ctrl_c = Job(work), CtrlC()
    try:
        job.start()
        ctrl_c.wait_for(job)
    except BaseException:
        cancel()
        raise
    return job.result()


def asks_to_stop(error: BaseException | None) -> bool:
    """Whether it comes from Ctrl-C or another signal, and so is not the program's own outcome."""
    if error is None or isinstance(error, KeyboardInterrupt):
        return error is not None
    # A signal handler is the function that gets its caller's frame as an argument.
    for frame, _ in traceback.walk_tb(error.__traceback__):
        values = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[:3]]
        values += [each for value in values if type(value) is tuple for each in value[:3]]
        if frame.f_back is not None and any(value is frame.f_back for value in values):
            return True
    return False
