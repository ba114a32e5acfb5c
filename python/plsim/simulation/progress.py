"""A line on the terminal that says how far a long simulation is."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from plsim import _core

_QUIET_SECONDS = 2.0
_LOOK_SECONDS = 0.25


def _follow(machine: _core.Machine, ended: threading.Event) -> None:
    """The line is there only while the engine runs, to keep out of the user's own output."""
    line = Live(
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    busy_since = time.monotonic()
    while not ended.wait(_LOOK_SECONDS):
        kernel, launches, steps, ops = machine.activity()
        if not kernel:
            busy_since = time.monotonic()
            line.stop()
        elif (seconds := time.monotonic() - busy_since) > _QUIET_SECONDS:
            where = f"launch {launches + 1:,}, `{_core.printable(kernel)}`"
            line.update(Text(f"plsim: {where}: {steps:,} grid steps, {ops:,} ops, {seconds:.0f} s"))
            line.start()
            line.refresh()
    line.stop()


@contextlib.contextmanager
def shown(machine: _core.Machine) -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    ended = threading.Event()
    follower = threading.Thread(target=_follow, args=(machine, ended), daemon=True)
    follower.start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
